import functools
import hashlib
import http.server
import pickle
import tarfile
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from torchvision.datasets import CIFAR10

from skelly import SkellyError
from skelly.datasets import build_dataset

PIXELS = np.random.default_rng(0).integers(256, size=(4, 3072), dtype=np.uint8)


def md5(path):
    return hashlib.md5(path.read_bytes()).hexdigest()


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """A four-image archive in CIFAR-10's format, served on loopback in place of the real one."""
    folder = tmp_path / "served" / CIFAR10.base_folder
    folder.mkdir(parents=True)
    batch = folder / "batch"
    batch.write_bytes(pickle.dumps({"data": PIXELS, "labels": [3, 1, 4, 9], "label_names": []}))
    path = folder.parent / CIFAR10.filename
    with tarfile.open(path, "w:gz") as tar:
        tar.add(folder, folder.name)
    monkeypatch.setattr(CIFAR10, "tgz_md5", md5(path))
    monkeypatch.setattr(CIFAR10, "train_list", [["batch", md5(batch)]])
    monkeypatch.setattr(CIFAR10, "test_list", [["batch", md5(batch)]])
    monkeypatch.setattr(CIFAR10, "meta", {**CIFAR10.meta, "filename": "batch", "md5": md5(batch)})

    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder.parent)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(CIFAR10, "url", f"http://127.0.0.1:{server.server_port}/{path.name}")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield path
        server.shutdown()


def test_cifar10_is_downloaded_once_and_only_its_training_images_are_augmented(archive):
    build_dataset("cifar10", dataroot="data")
    archive.unlink()
    Path("data", archive.name).unlink()
    [(augmented, labels)], [(inputs, target)] = build_dataset("cifar10", dataroot="data", seed=1)

    pixels = torch.from_numpy(PIXELS).reshape(4, 3, 32, 32).float()
    deviation, mean = torch.std_mean(pixels, (0, 2, 3), correction=0, keepdim=True)
    torch.testing.assert_close(inputs, (pixels - mean) / deviation)
    assert target.tolist() == [3, 1, 4, 9]
    assert not torch.equal(augmented[labels.argsort()], inputs[target.argsort()])


@pytest.mark.parametrize("spoil", [Path.unlink, lambda path: path.write_text("<html>Log in")])
def test_a_failed_download_says_what_to_put_where(archive, spoil):
    spoil(archive)
    with pytest.raises(SkellyError, match=r"(?s)not in data .*Put http://127.*tar.gz in that"):
        build_dataset("cifar10", dataroot="data")
