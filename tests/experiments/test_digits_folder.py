from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits


def test_each_digit_is_written_once_under_its_own_class(experiment):
    assert experiment("digits_folder.py", "images --digits 3 7") == 0
    bundled, nearest, sizes = load_digits(), [], set()
    for path in Path("images").glob("*/*/*.jpg"):
        with Image.open(path) as image:
            sizes.add(image.size)
            levels = np.asarray(image.convert("L").resize((8, 8), Image.Resampling.NEAREST)) / 16
        nearest.append(np.square(bundled.images - levels).sum((1, 2)).argmin())
        assert bundled.target[nearest[-1]] == int(path.parent.name)
    assert sorted(nearest) == np.flatnonzero(np.isin(bundled.target, [3, 7])).tolist()
    assert len(list(Path("images/val").glob("*/*"))) == 73
    assert len(sizes) == 3


def test_a_folder_with_other_classes_is_left_alone(experiment, capsys):
    Path("photos/train/cat").mkdir(parents=True)
    assert experiment("digits_folder.py", "photos") == 2
    assert "train/cat" in capsys.readouterr().err
    assert not Path("photos/train/0").exists()
