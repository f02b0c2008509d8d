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


def write_images(*names):
    for number, name in enumerate(names):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), (20 * number,) * 3).save(name)


@pytest.mark.parametrize(("train", "held"), [("train", "val"), ("Train", "Validation")])
def test_train_and_val_folders_share_their_class_numbers(train, held):
    write_images(*(f"pets/{train}/{name}/{n}.png" for name in ("cat", "dog") for n in range(2)))
    write_images(f"pets/{held}/dog/0.png", "pets/test/unlabelled.png")
    assert num_classes("folder", "pets") == 2
    [(_, trained)], [(_, tested)] = build_dataset("folder", "pets")
    assert sorted(trained.tolist()) == [0, 0, 1, 1]
    assert tested.tolist() == [1]

    write_images(f"pets/{held}/fox/0.png")
    with pytest.raises(SkellyError, match="fox is a class that the training folder does not have"):
        build_dataset("folder", "pets")


def test_train_can_be_a_class():
    write_images(*(f"traffic/{name}/{n}.png" for name in ("bus", "train") for n in range(3)))
    assert num_classes("folder", "traffic") == 2


OWN_DATA = """
    import torch
    from torch.utils.data import TensorDataset

    def pairs(dataroot):
        images = torch.arange(96, dtype=torch.uint8).reshape(6, 1, 4, 4)
        labels = torch.tensor([0, 1, 2, 0, 1, len(dataroot.name)], dtype=torch.int32)
        return (images[:4], labels[:4]), (images[4:], labels[4:])

    def datasets(dataroot):
        return [TensorDataset(images.float(), labels.long()) for images, labels in pairs(dataroot)]

    def one_part(dataroot):
        return datasets(dataroot)[0]

    def mixed(dataroot):
        return datasets(dataroot)[0], pairs(dataroot)[1]

    def no_argument():
        pass
"""


@pytest.mark.parametrize(("function", "channels"), [("pairs", 3), ("datasets", 1)])
def test_a_function_is_a_data_set(script, function, channels):
    script(OWN_DATA, "own_data.py")
    assert num_classes(f"own_data:{function}", "four") == 5
    train, [(inputs, target)] = build_dataset(f"own_data:{function}", "four", 2, 2)
    assert len(list(train)) == 2
    assert inputs.shape == (2, channels, 4, 4) and inputs.dtype == torch.float32
    assert target.tolist() == [1, 4] and target.dtype == torch.int64


@pytest.mark.parametrize(
    ("function", "message"),
    [
        ("one_part", r"must return \(train, test\)"),
        ("mixed", "both parts"),
        ("no_argument", "must take one argument"),
        ("pears", "Did you mean 'pairs'"),
    ],
)
def test_a_wrong_function_is_explained(script, function, message):
    script(OWN_DATA, "own_data.py")
    with pytest.raises(SkellyError, match=message):
        build_dataset(f"own_data:{function}")
