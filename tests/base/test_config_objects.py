"""Objects as parameters: different settings differ, and equal ones are equal in any process."""

import collections
import functools
import json
import threading
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import attrs
import numpy as np
import pandas as pd
import pydantic
import pydantic.v1
import pytest
import scipy.sparse

import skelly
from skelly.base.params import fingerprints, flatten_params


class Model(pydantic.BaseModel):
    depth: int = 18


class OldModel(pydantic.v1.BaseModel):
    depth: int = 18


class Pair(NamedTuple):
    depth: int = 18


@attrs.define
class Attrs:
    depth: int = 18


class Plain:
    def __init__(self, depth=18):
        self.depth = depth


class Slotted:
    __slots__ = ("depth", "unset")

    def __init__(self, depth=18):
        self.depth = depth


class Guarded:
    def __init__(self, depth=18):
        self._depth = depth

    @property
    def depth(self):
        return self._depth

    def __repr__(self):
        return f"Guarded({self.depth})"


class Inherited:
    depth = 18

    def __init__(self, **changes):
        vars(self).update(changes)


KINDS = [Model, Pair, Attrs, Plain, Slotted, Guarded, Inherited, OldModel]


@pytest.mark.parametrize("kind", KINDS)
def test_a_config_object_is_taken_apart_wherever_it_is(kind):
    assert flatten_params(kind()) == {"depth": 18}
    name = kind.__name__
    assert flatten_params({"net": kind(depth=3), "stages": [kind(depth=4)]}) == {
        "net.__class__": name,
        "net.depth": 3,
        "stages": [{"__class__": name, "depth": 4}],
    }


def test_a_class_is_left_out_where_a_name_or_an_annotation_tells_it():
    class Config(pydantic.BaseModel, extra="allow"):
        net: Model = Model()
        pairs: list[Pair] = [Pair()]
        either: Model | Pair = Model()

    class Outer(NamedTuple):
        net: Pair

    assert flatten_params({"cfg": Config(more=1), "model": Model(), "outer": Outer(Pair())}) == {
        "cfg.net.depth": 18,
        "cfg.pairs": [{"depth": 18}],
        "cfg.either.__class__": "Model",
        "cfg.either.depth": 18,
        "cfg.more": 1,
        "model.depth": 18,
        "outer.net.depth": 18,
    }


def test_a_class_of_constants_is_a_config():
    class CFG:
        lr = 0.1

    assert flatten_params(CFG) == {"lr": 0.1}
    assert flatten_params({"cfg": CFG}) == {"cfg.lr": 0.1}


def test_a_config_that_answers_for_any_attribute_still_resumes():
    class Bag:
        def __init__(self, **values):
            self.values = values

        def __getattr__(self, name):
            return self.values[name]

    for lr in (1, 2, 1):
        with skelly.trial("proj", {"bag": Bag(lr=lr)}, resume="auto") as trial:
            assert trial.params == {"bag.values.lr": lr}
    assert trial.already_completed


def test_values_that_are_their_text_keep_it():
    values = [Decimal("0.5"), Fraction(1, 2), pd.NA, pd.Timestamp("2020-01-02"), range(3), np.mean]
    texts = ["0.5", "1/2", "<NA>", "2020-01-02 00:00:00", "range(0, 3)", "numpy.mean"]
    assert flatten_params({"values": values}) == {"values": texts}
    partial = functools.partial(Plain, depth=3)
    assert flatten_params({"make": partial}) == {"make": str(partial)}


def changed(array, value):
    array[tuple(size // 2 for size in array.shape)] = value
    return array


def closure(value):
    def schedule(step):
        return step * value

    return schedule


def holding(value):
    holder = Plain(value)
    holder.lock, holder.myself = threading.Lock(), holder
    return holder


MAKERS = {
    "class": lambda v: type(f"Kind{v}", (Plain,), {})(),
    "array": lambda v: changed(np.zeros((700, 700)), v),
    "strided array": lambda v: changed(np.zeros((2, 600_000)).T, v),
    "long rows": lambda v: changed(np.zeros((2, 600_000)), v),
    "text array": lambda v: changed(np.full(2000, "a", dtype=object), str(v)),
    "sparse matrix": lambda v: scipy.sparse.csr_matrix(changed(np.zeros((9, 9)), v)),
    "frame": lambda v: pd.DataFrame({"x": changed(np.zeros(500), v), "name": "a"}),
    "series": lambda v: pd.Series(changed(np.zeros(5000), v)),
    "long list": lambda v: Plain([(f"{i}.png", v * (i == 777)) for i in range(150_000)]),
    "lambda's code": lambda v: (lambda x: x + 1) if v == 1 else (lambda x: x - 1),
    "lambda's default": lambda v: lambda x, scale=v: x * scale,
    "lambda's global": lambda v: eval("lambda x: x * scale", {"scale": v}),
    "closure": closure,
    "method": lambda v: Guarded(v).__repr__,
    "partial's object": lambda v: functools.partial(print, Plain(v)),
    "partial's lambda": lambda v: functools.partial(closure(v), 1),
    "cycle and lock": holding,
    "untyped tuple": lambda v: collections.namedtuple("Size", "wide high")(v, 1),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_different_settings_differ_and_equal_ones_do_not(make, capsys):
    one, again, two = (flatten_params({"x": make(value)}) for value in (1, 1, 2))
    assert one == again
    assert one != two
    assert len(json.dumps(one)) < 1000
    assert capsys.readouterr().err == ""


def test_equal_settings_are_the_same_work_in_another_process(script, python):
    path = script("""
        import argparse, functools, os, sys, numpy, skelly

        class Linear:
            def __init__(self):
                self.weights = numpy.random.rand(50)
            def predict(self, x): ...

        class Config:
            def __init__(self):
                self.names, self.rng = {"a", "b", "c", "d"}, numpy.random.default_rng()

        args = argparse.Namespace(warmup=int(sys.argv[1]), pid=os.getpid())
        params = {
            "linear": Linear(), "config": Config(), "data": numpy.arange(5000),
            "schedule": lambda step: step / args.warmup if step in {"x", "y", "z"} else 1,
            "make": functools.partial(print, Linear(), Config()),
        }
        for args.warmup in map(int, sys.argv[1:]):
            with skelly.trial("proj", params, resume="auto") as trial:
                print(trial.already_completed)
    """)
    assert python(path, 5, env={"PYTHONHASHSEED": "1"}).stdout.split() == ["False"]
    assert python(path, 5, 6, env={"PYTHONHASHSEED": "2"}).stdout.split() == ["True", "False"]


def test_different_objects_are_not_averaged_as_seeds():
    for seed, depth in enumerate((3, 3, 4)):
        with skelly.trial("proj", {"net": Plain(depth)}, seed=seed):
            skelly.metric(loss=depth)
    summary = skelly.Project("proj").summary("loss")
    assert list(zip(summary["net.depth"], summary["n"], strict=True)) == [(3, 2), (4, 1)]


def test_what_is_too_large_to_read_is_sampled_with_a_warning(capsys, monkeypatch):
    monkeypatch.setattr(fingerprints, "MAX_ELEMENTS", 2**21)
    monkeypatch.setattr(fingerprints, "MAX_VALUES", 2000)
    endless = np.broadcast_to(np.zeros(1, dtype=np.uint8), (10**6, 10**6))
    assert "(1000000, 1000000)> #" in flatten_params({"x": endless})["x"]
    assert "ndarray is too large to compare" in capsys.readouterr().err
    tangle = Plain()
    for _ in range(30):
        tangle = Plain([tangle] * 9)
    assert flatten_params({"x": tangle})["x"].startswith("<Plain object> #")


def test_an_object_that_cannot_be_read_costs_a_warning(capsys):
    class Closed:
        shape = (5000,)

        def __array__(self, *args, **kwargs):
            raise OSError

    assert flatten_params({"x": Closed()}) == {"x": "<Closed of shape (5000,)> (in part)"}
    assert "Closed cannot be read" in capsys.readouterr().err


def test_secrets_inside_objects_are_masked_and_do_not_stop_a_resume():
    class Login(pydantic.BaseModel):
        phrase: pydantic.SecretStr
        api_key: str

    @skelly.experiment(project="proj")
    def train(login=Login(phrase="open-sesame", api_key="hunter-11"), data=None):  # noqa: B008
        return login.api_key

    def data(password):
        holder = Plain(list(range(1000)))
        holder.password = password
        return holder

    train(data=data("first-22"))
    assert train(data=data("second-33"), resume="last") == "hunter-11"
    (stored,) = (path.read_text() for path in Path("proj").rglob("trial.json"))
    assert [word for word in ("sesame", "hunter", "first-22", "second-33") if word in stored] == []
