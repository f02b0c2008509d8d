import argparse
import dataclasses
import enum
import types
from pathlib import Path

import numpy as np
import pytest

import skelly
from skelly.base.params import flatten_params


class Colour(enum.Enum):
    RED = 1


@dataclasses.dataclass
class Model:
    depth: int = 18
    widths: tuple = (1, 2)


def test_containers_of_any_kind_flatten_with_dots():
    params = argparse.Namespace(model=Model(), more=types.MappingProxyType({"a": {1: None}}))
    assert flatten_params(params) == {"model.depth": 18, "model.widths": [1, 2], "more.a.1": None}


def test_parameters_keep_their_types_on_disk():
    params = {"lr": 1e-3, "code": "007", "n": 7, "on": True, "l": [1, "a", {"k": 2.0}], "e": {}}
    params |= {"clip": float("inf"), "wide": 2**80}
    with skelly.trial("proj", params):
        skelly.metric(loss=1)
    project = skelly.Project("proj")
    assert repr(project.trial("last").params) == repr(project.best("loss").params) == repr(params)


def test_leaves_that_json_cannot_hold_become_readable_text():
    class Broken:
        def __str__(self):
            raise RuntimeError

    cycle = []
    cycle.append(cycle)
    flat = flatten_params(
        {
            "path": Path("a/b"),
            "colour": Colour.RED,
            "class": argparse.Namespace,
            "object": object(),
            "broken": Broken(),
            "cycle": cycle,
            "name": "caf\udce9",
            "scalar": np.float32(0.5),
            "weights": np.array([1, 2]),
            "image": np.zeros((100, 100)),
        }
    )
    assert flat.pop("image").startswith("<ndarray of shape (100, 100)> #")
    assert flat == {
        "path": "a/b",
        "colour": "RED",
        "class": "argparse.Namespace",
        "object": "<object object>",
        "broken": "<Broken>",
        "cycle": ["<list nested too deeply>"],
        "name": "caf\\udce9",
        "scalar": 0.5,
        "weights": [1, 2],
    }


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ([1, 2], "must be a dict"),
        ({"a.b": 1, "a": {"b": 2}}, "both named 'a.b'"),
        ({"x" * 1001: 1}, "the limit is 1,000"),
        ({"data": [[0] * 1000] * 1000}, "more than 100,000 values"),
    ],
)
def test_bad_parameters_leave_no_trial(params, message):
    with pytest.raises(skelly.SkellyError, match=message), skelly.trial("proj", params):
        pass
    assert not Path("proj").exists()
