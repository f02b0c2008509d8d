from pathlib import Path

import pytest
from matplotlib.figure import Figure
from PIL import Image

import skelly


def test_files_folders_images_and_figures_are_copied_and_listed():
    Path("notes.txt").write_text("one")
    Path("folder/deep").mkdir(parents=True)
    Path("folder/deep/a").write_text("a")
    with skelly.trial("proj"):
        notes = skelly.artifact("notes.txt")
        skelly.artifact("folder/")
        folder = skelly.artifact("folder")
        image = skelly.artifact(Image.new("RGB", (3, 2)), "samples/lr-0.5")
        figure = skelly.artifact(Figure(), name="curve.svg")
    Path("notes.txt").write_text("two")
    assert notes.read_text() == "one"
    assert (folder / "deep/a").read_text() == "a"
    with Image.open(image) as opened:
        assert (image.name, opened.size) == ("lr-0.5.png", (3, 2))
    assert "<svg" in figure.read_text()
    listed = skelly.Project("proj").trial("last").artifacts
    assert [path.name for path in listed] == ["curve.svg", "folder", "notes.txt", "samples"]


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        ("missing", None, "does not exist"),
        ("file", "../trial.json", "does not stay inside"),
        ("file", "/tmp/x", "does not stay inside"),
        (".", "all", "contains the trial"),
        (Image.new("L", (1, 1)), None, "needs a name"),
        (Image.new("L", (1, 1)), "a.unknown", "Cannot save"),
        ({"a": 1}, "a", "is a path, a PIL image"),
    ],
)
def test_bad_artifacts_are_explained(source, name, message):
    Path("file").touch()
    with skelly.trial("proj"), pytest.raises(skelly.SkellyError, match=message):
        skelly.artifact(source, name)
    assert skelly.Project("proj").trial("last").artifacts == []
