"""Write scikit-learn's handwritten digits as JPEG files, in a folder for each split and class."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

SIDES = (32, 40, 48)  # Unequal, as in most image folders.


def write(folder, digits):
    """Put every fifth image of each digit in `val`, and the others in `train`."""
    bundled = load_digits()
    for digit in digits:
        for index, levels in enumerate(bundled.images[bundled.target == digit]):
            home = folder / ("train" if index % 5 else "val") / str(digit)
            home.mkdir(parents=True, exist_ok=True)
            image = Image.fromarray(np.uint8(levels * 255 / 16)).convert("RGB")
            side = SIDES[index % len(SIDES)]
            image.resize((side, side)).save(home / f"{index:03}.jpg", quality=95)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, nargs="?", default=Path("data/digits"), help="default: %(default)s")
    add("--digits", type=int, nargs="+", choices=range(10), default=range(10), help="default: all")
    args = parser.parse_args()

    wanted = {f"{split}/{digit}" for split in ("train", "val") for digit in args.digits}
    found = {path.relative_to(args.folder).as_posix() for path in args.folder.glob("*/*")}
    if others := found - wanted:
        parser.error(f"{args.folder} already holds {min(others)}. Name another folder.")
    try:
        write(args.folder, args.digits)
    except OSError as error:
        parser.error(f"Cannot write to {args.folder}: {error.strerror}. Name another folder.")
    train, val = (len(list(args.folder.glob(f"{split}/*/*.jpg"))) for split in ("train", "val"))
    print(f"{args.folder} has {train} training and {val} validation images.")


if __name__ == "__main__":
    main()
