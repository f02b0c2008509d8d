"""MNIST and Fashion-MNIST, from wherever their four files lie under the data folder."""

from __future__ import annotations

import http.client
import tempfile
from pathlib import Path

from skelly.datasets.downloads import downloading
from skelly.datasets.idx import read_idx
from skelly.datasets.sources import Images
from skelly.errors import SkellyError

_FILES = [
    f"{part}-{kind}-ubyte" for part in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")
]
# Both sets use the same file names. Their first training labels tell them apart.
_FIRST_LABELS = {
    "MNIST": [5, 0, 4, 1, 9, 2, 1, 3, 1, 4],
    "FashionMNIST": [9, 0, 0, 3, 0, 2, 7, 2, 5, 5],
}
_PLAIN_FOLDERS = {"MNIST": "mnist", "FashionMNIST": "fashion-mnist"}


def load(title: str, dataroot: Path) -> tuple[Images, Images]:
    """Return the set that torchvision calls `title`, downloading it only if no folder holds it."""
    raw = dataroot / title / "raw"
    folders = [raw, dataroot / title, dataroot / _PLAIN_FOLDERS[title], dataroot]
    paths = next((found for found in map(_present, folders) if len(found) == len(_FILES)), None)
    if paths is None:
        for folder in folders[1:]:
            if found := _present(folder):
                missing = ", ".join(f"{name}.gz" for name in _FILES if name not in found)
                raise SkellyError(
                    f"{folder} holds part of {title}. Add {missing} to it.", kind="bad_file"
                )
        _download(title, dataroot, raw)
        paths = _present(raw)

    train, test = (_part(*(paths[name] for name in names)) for names in (_FILES[:2], _FILES[2:]))
    for other, labels in _FIRST_LABELS.items():
        if other != title and train[1][: len(labels)].tolist() == labels:
            raise SkellyError(
                f"{paths[_FILES[0]].parent} holds {other}, not {title}. Give another dataroot.",
                kind="bad_file",
            )
    return train, test


def _present(folder: Path) -> dict[str, Path]:
    return {
        name: folder / spelling
        for name in _FILES
        for spelling in (f"{name}.gz", name.replace("-idx", ".idx"), name)
        if (folder / spelling).is_file()
    }


def _part(images_path: Path, labels_path: Path) -> Images:
    images, labels = read_idx(images_path, dimensions=3), read_idx(labels_path, dimensions=1)
    if len(images) != len(labels):
        raise SkellyError(
            f"{images_path} has {len(images)} images, but {labels_path} has {len(labels)} labels.",
            kind="bad_file",
        )
    return images[:, None], labels


def _download(title: str, dataroot: Path, raw: Path) -> None:
    from torchvision import datasets

    source = getattr(datasets, title)
    names = ", ".join(name for name, _ in source.resources)
    with downloading(
        dataroot, f"{title} is not in {dataroot}", f"{names} from {source.mirrors[0]}"
    ):
        raw.mkdir(parents=True, exist_ok=True)
        for name, md5 in source.resources:
            if name.removesuffix(".gz") not in _present(raw):
                _fetch([mirror + name for mirror in source.mirrors], md5, raw / name)


def _fetch(urls: list[str], md5: str, path: Path) -> None:
    """Write aside and then move, so that no process ever finds half a file."""
    from torchvision.datasets.utils import download_url

    with tempfile.TemporaryDirectory(dir=path.parent) as aside:
        for url in urls:
            try:
                download_url(url, aside, path.name, md5)
            except (OSError, RuntimeError, http.client.HTTPException):
                if url == urls[-1]:
                    raise
            else:
                Path(aside, path.name).replace(path)
                return
