"""Annotations that name what only a type checker imports. Python 3.14 needs no quotes for them."""

import sys
from pathlib import Path

import pytest

import skelly

SOURCE = """
    import dataclasses, functools, typing
    import skelly

    if typing.TYPE_CHECKING:
        from torch import Tensor, nn

    @dataclasses.dataclass
    class Base:
        mask: Tensor | None = None
        decay: float = 0

    @dataclasses.dataclass(slots=True)
    class Optim(Base):
        late: Late | None = None
        head: nn.Module = None

    @dataclasses.dataclass
    class Late:
        depth: int = 1

    def logged(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            return function(*args, **kwargs)
        return wrapper

    @skelly.experiment
    @logged
    def train(optim: Optim, rate: float = 1, weights: list[Tensor] = (), **more: Tensor) -> Tensor:
        return optim.decay, optim.late, rate

    def with_args(args: Tensor) -> nn.Module:
        return args.seed
"""


@pytest.fixture(params=["postponed", "lazy"])
def module(request, script, monkeypatch):
    if request.param == "lazy" and sys.version_info < (3, 14):
        pytest.skip("annotations are lazy from Python 3.14")
    first = "    from __future__ import annotations" if request.param == "postponed" else ""
    monkeypatch.syspath_prepend(script(first + SOURCE, "annotated.py").parent)
    yield __import__("annotated")
    del sys.modules["annotated"]


def test_the_other_annotations_still_type_the_flags(module):
    found = skelly.execute(module.train, ["--rate", "0.5", "--decay", "0.1", "--late.depth", "3"])
    assert found == (0.1, module.Late(3), 0.5)


def test_a_call_is_made_and_resumed(module):
    assert module.train(module.Optim(decay=2), rate=3) == (2, None, 3)
    assert module.train(resume="last") == (2, None, 3)


def test_a_function_that_takes_args_runs(module):
    assert skelly.execute(module.with_args, ["--seed", "4"]) == 4


def test_signatures_are_read_in_one_place():
    files = Path(skelly.__file__).parent.rglob("*.py")
    calls = ("inspect.signature(", "get_annotations(", "getfullargspec(")
    readers = [f.name for f in files if any(c in f.read_text(encoding="utf-8") for c in calls)]
    assert readers == ["signatures.py"]
