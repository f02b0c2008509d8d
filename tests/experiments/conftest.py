from pathlib import Path

import pytest


@pytest.fixture
def experiment():
    """Run a script of experiments/ in this process, and return its exit status."""
    from ..docs.shell import status_of  # It imports torch, which a conftest cannot count on.

    return lambda script, flags="": status_of(["python", f"experiments/{script}", *flags.split()])


@pytest.fixture
def images(experiment):
    """The scripts' default image folder, with three digits: 84 images to train and 21 to score."""
    assert experiment("digits_folder.py", "--digits 0 1 2") == 0
    for path in Path("data/digits").glob("*/*/*.jpg"):
        if int(path.stem) >= 35:
            path.unlink()
    return Path("data/digits")
