"""Image files in a folder for each class."""

from __future__ import annotations

import contextlib
import statistics
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from skelly.datasets.lazy import LazyImages
from skelly.datasets.splits import hold_out
from skelly.errors import SkellyError

_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
_TEST_FOLDERS = ("test", "val", "valid", "validation")
_TEST_FRACTION = 0.2
_LARGEST_DEFAULT_SIDE = 224
_FILES_MEASURED = 32

_Sample = tuple[Path, int]


class _ImageFiles(LazyImages):
    def __init__(self, samples: list[_Sample], size: tuple[int, int]) -> None:
        super().__init__(torch.tensor([label for _, label in samples]), (3, *size))
        self._paths = [path for path, _ in samples]

    def read(self, index: int) -> Tensor:
        with _opened(self._paths[index]) as stored:
            image = ImageOps.exif_transpose(stored)
            if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white.
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            fitted = ImageOps.fit(image.convert("RGB"), (self.shape[2], self.shape[1]))
        return torch.from_numpy(np.array(fitted)).permute(2, 0, 1)


def count_classes(dataroot: Path) -> int:
    return len(_class_names(_layout(dataroot)[0]))


def load(size: tuple[int, int] | None, dataroot: Path) -> tuple[LazyImages, LazyImages]:
    """Return the training and test images, scaled and centre-cropped to `size`."""
    train_folder, test_folder = _layout(dataroot)
    classes = _class_names(train_folder)
    train = _samples(train_folder, classes)
    if test_folder:
        test = _samples(test_folder, classes)
    elif round(len(train) * _TEST_FRACTION) == 0:
        raise SkellyError(
            f"{train_folder} has {len(train)} images, too few to hold any out.", kind="bad_file"
        )
    else:
        parts = hold_out(len(train), _TEST_FRACTION)
        train, test = ([train[index] for index in part.tolist()] for part in parts)
    size = size or _usual_size(train)
    return _ImageFiles(train, size), _ImageFiles(test, size)


def _layout(dataroot: Path) -> tuple[Path, Path | None]:
    folders = {folder.name.casefold(): folder for folder in _subfolders(dataroot)}
    if "train" not in folders:
        return dataroot, None
    # A test folder often comes without labels. Then the validation folder serves.
    held = [folders[name] for name in _TEST_FOLDERS if name in folders]
    labelled = next((folder for folder in held if _subfolders(folder)), None)
    if labelled is None and len(folders) > len(held) + 1 and not _subfolders(folders["train"]):
        return dataroot, None  # Here "train" is a class, beside "bus" and "car".
    return folders["train"], labelled


def _subfolders(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if _visible(path.name) and path.is_dir())
    except OSError as error:
        raise SkellyError(
            f"Cannot read images from {folder}: {error.strerror}. Give their folder as dataroot.",
            kind="io",
        ) from error


def _visible(name: str) -> bool:
    return not name.startswith((".", "__"))  # .ipynb_checkpoints, ._photo.jpg, __MACOSX


def _class_names(folder: Path) -> list[str]:
    names = [path.name for path in _subfolders(folder)]
    if len(names) < 2:
        raise SkellyError(
            f"{folder} must hold a folder of images for each of two or more classes, "
            f"such as cat/ and dog/. It has {len(names)}.",
            kind="bad_file",
        )
    return names


def _samples(folder: Path, classes: list[str]) -> list[_Sample]:
    samples: list[_Sample] = []
    for home in _subfolders(folder):
        if home.name not in classes:
            raise SkellyError(
                f"{home} is a class that the training folder does not have.", kind="bad_file"
            )
        paths = sorted(
            path
            for path in home.rglob("*")
            if path.suffix.lower() in _SUFFIXES and all(map(_visible, path.relative_to(home).parts))
        )
        if not paths:
            raise SkellyError(
                f"{home} has no images ({', '.join(_SUFFIXES)}). Fill or remove it.",
                kind="bad_file",
            )
        label = classes.index(home.name)
        samples += [(path, label) for path in paths]
    return samples


def _usual_size(samples: list[_Sample]) -> tuple[int, int]:
    sides = []
    for path, _ in samples[:: max(1, len(samples) // _FILES_MEASURED)]:
        with _opened(path) as image:
            sides.append(min(image.size))
    side = min(statistics.median_low(sides), _LARGEST_DEFAULT_SIDE)
    return side, side


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            yield image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise SkellyError(
            f"Cannot read the image {path}: {error}. Replace or remove it.", kind="bad_file"
        ) from error
