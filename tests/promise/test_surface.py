"""Whatever a release made public is still there. A failure is mended in skelly, never here."""

import json

import pytest

from . import surface
from .compatibility import breaks
from .freeze import RELEASES

NEEDS_TORCH = {"kit", "loggers", "registries", "classifier_json_keys"}
FROZEN = {
    path.parent.name: json.loads(path.read_text("utf-8"))
    for path in sorted(RELEASES.glob("*/surface.json"))
}


def test_the_first_release_is_frozen_whole():
    assert list(FROZEN["0.1.0"]) == [part.__name__ for part in surface.PARTS]
    assert all(FROZEN["0.1.0"].values())


@pytest.mark.parametrize(
    ("version", "part"),
    [
        pytest.param(version, part, marks=[pytest.mark.system] if part == "loggers" else [])
        for version, parts in FROZEN.items()
        for part in parts
    ],
)
def test_the_surface_is_still_there(version, part):
    if part in NEEDS_TORCH:
        pytest.importorskip("torch")
    released = FROZEN[version][part]
    found = list(breaks(part, released, getattr(surface, part)(list(released))))
    assert not found, "\n".join([f"This breaks programs written for skelly {version}:", *found])
