import gzip
import struct
from pathlib import Path

import pytest
import torch
from PIL import Image

from skelly import SkellyError
from skelly.datasets import build_dataset, catalog, num_classes


def test_packed_files_are_read_in_place_and_their_faults_are_named():
    for part in ("train", "t10k"):
        images = struct.pack(">4I", 0x803, 2, 8, 8) + bytes(range(128))
        Path(f"{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(images))
        Path(f"{part}-labels-idx1-ubyte").write_bytes(struct.pack(">2I2B", 0x801, 2, 7, 3))
    [(_, target)] = build_dataset("FashionMNIST", ".")[1]
    assert target.tolist() == [7, 3]
    Path("t10k-images-idx3-ubyte.gz").write_bytes(gzip.compress(images)[:-9])
    with pytest.raises(SkellyError, match=r"ubyte\.gz is damaged"):
        build_dataset("fashion_mnist", ".")
    Path("t10k-images-idx3-ubyte.gz").unlink()
    with pytest.raises(SkellyError, match="Add t10k-images"):
        build_dataset("mnist", ".")


def test_a_folder_gives_the_same_batches_held_or_streamed(monkeypatch):
    for number in range(10):
        Path(f"pets/{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.new("L", (9 + number, 8), 20 * number).save(f"pets/{number % 2}/{number}.PNG")
    assert num_classes("folder", dataroot="pets") == 2
    [held] = build_dataset("folder", "pets", seed=1, channels_last=True)[0]
    assert held[0].shape == (8, 3, 8, 8)
    assert held[0].is_contiguous(memory_format=torch.channels_last)
    monkeypatch.setattr(catalog, "_MOST_BYTES_HELD", 0)
    [streamed] = build_dataset("folder", "pets", seed=1)[0]
    torch.testing.assert_close(held, streamed)


def test_the_ranks_slices_join_into_the_batches_of_one_process(monkeypatch):
    def batches(rank, world_size):
        monkeypatch.setattr(catalog, "rank_and_world_size", lambda: (rank, world_size))
        loaders = build_dataset("fake:8x9", batch_size=50, seed=1, distributed=True)
        return [inputs for loader in loaders for inputs, _ in loader]

    monkeypatch.setattr(catalog, "_first_rank_first", lambda load, seed: (load(), seed))
    slices = zip(*(batches(rank, 3) for rank in range(3)), strict=True)
    torch.testing.assert_close([torch.cat(parts) for parts in slices], batches(0, 1))
