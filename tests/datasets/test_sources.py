import functools
import gzip
import hashlib
import http.server
import pickle
import struct
import tarfile
import threading
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import torch
from torchvision.datasets import CIFAR10, CIFAR100, MNIST, SVHN

from skelly import SkellyError
from skelly.datasets import build_dataset

PIXELS = np.random.default_rng(0).integers(256, size=(4, 3072), dtype=np.uint8)


def md5(path):
    return hashlib.md5(path.read_bytes()).hexdigest()


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The loopback URL of the folder `served`."""
    (tmp_path / "served").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture
def archive(tmp_path, monkeypatch, served):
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

    monkeypatch.setattr(CIFAR10, "url", served + path.name)
    return path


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


def assert_normalised(inputs, pixels):
    pixels = torch.from_numpy(pixels).float()
    deviation, mean = torch.std_mean(pixels, dim=(0, 2, 3), keepdim=True)
    torch.testing.assert_close(inputs, (pixels - mean) / deviation, atol=0.01, rtol=0.01)


def test_cifar100_gives_its_fine_labels(monkeypatch, served):
    batch = Path("data/cifar-100-python/batch")
    batch.parent.mkdir(parents=True)
    labels = {"fine_labels": [99, 0, 42, 7], "coarse_labels": [19, 0, 8, 1], "fine_label_names": []}
    batch.write_bytes(pickle.dumps({"data": PIXELS, **labels}))
    monkeypatch.setattr(CIFAR100, "url", served + "absent")
    monkeypatch.setattr(CIFAR100, "train_list", [["batch", md5(batch)]])
    monkeypatch.setattr(CIFAR100, "test_list", [["batch", md5(batch)]])
    monkeypatch.setattr(CIFAR100, "meta", {**CIFAR100.meta, "filename": "batch", "md5": md5(batch)})
    [(inputs, target)] = build_dataset("CIFAR-100", "data")[1]
    assert target.tolist() == [99, 0, 42, 7]
    assert_normalised(inputs, PIXELS.reshape(4, 3, 32, 32))


def test_svhn_is_turned_channels_first_and_its_ten_is_zero(monkeypatch, served):
    pixels = PIXELS.reshape(4, 3, 32, 32)
    for split, labels in {"train": [1, 2, 3, 10], "test": [10, 9, 1, 5]}.items():
        path = Path(f"served/{split}_32x32.mat")
        scipy.io.savemat(path, {"X": pixels.transpose(2, 3, 1, 0), "y": np.uint8(labels)[:, None]})
        monkeypatch.setitem(SVHN.split_list, split, [served + path.name, path.name, md5(path)])
    train, [(inputs, target)] = build_dataset("svhn", "data")
    assert target.tolist() == [0, 9, 1, 5] and target.dtype == torch.int64
    assert_normalised(inputs, pixels)
    assert sorted(next(iter(train))[1].tolist()) == [0, 1, 2, 3]

    path.unlink()
    Path("data", path.name).write_bytes(b"cut short")
    with pytest.raises(SkellyError, match="SVHN in data is incomplete or damaged"):
        build_dataset("svhn", "data")


@pytest.fixture
def mnist_files(monkeypatch, served):
    """Two-image files in MNIST's format, behind a first mirror that does not have them."""
    files = [Path("served", name) for name, _ in MNIST.resources]
    images = struct.pack(">4I", 0x803, 2, 8, 8) + bytes(range(128))
    labels = struct.pack(">2I2B", 0x801, 2, 7, 3)
    for path in files:
        path.write_bytes(gzip.compress(images if "images" in path.name else labels))
    monkeypatch.setattr(MNIST, "mirrors", [served + "gone/", served])
    monkeypatch.setattr(MNIST, "resources", [(path.name, md5(path)) for path in files])
    return files


def test_mnist_is_downloaded_once_from_a_mirror_that_works(mnist_files):
    build_dataset("mnist", "data")
    for path in mnist_files:
        path.unlink()
    [(inputs, target)] = build_dataset("mnist", "data")[1]
    assert inputs.shape == (2, 3, 8, 8) and target.tolist() == [7, 3]


def test_a_spoilt_mnist_download_is_not_kept_and_the_next_goes_on(mnist_files):
    *good, last = mnist_files
    intact = last.read_bytes()
    last.write_bytes(intact[:-1])
    with pytest.raises(SkellyError, match="MNIST is not in data and could not be downloaded"):
        build_dataset("mnist", "data")
    assert {path.name for path in Path("data/MNIST/raw").iterdir()} == {path.name for path in good}
    last.write_bytes(intact)
    for path in good:
        path.unlink()
    [(_, target)] = build_dataset("mnist", "data")[1]
    assert target.tolist() == [7, 3]
