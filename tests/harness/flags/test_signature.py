from __future__ import annotations

import dataclasses
import enum
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Optional

import pytest

import skelly
from skelly.errors import SkellyError, UsageError

if TYPE_CHECKING:
    from numbers import Real


class Schedule(enum.Enum):
    COSINE = "cos"
    STEP = "stairs"


@dataclasses.dataclass
class Optim:
    lr: float = 0.1
    betas: tuple[float, float] = (0.9, 0.99)


@dataclasses.dataclass(frozen=True)
class Settings:
    arch: str
    seed: int = 3
    optim: Optim = dataclasses.field(default_factory=Optim)

    def __post_init__(self):
        if not self.arch:
            raise ValueError("arch is empty")


@skelly.experiment
def train(
    epochs: int = 5,
    lr: Annotated[float, "rate"] = 1,
    note: str = "100%",
    use_amp: bool = True,
    out: Path = Path("out"),
    width: Literal[32, 64, "auto"] = 32,
    schedule: Schedule = Schedule.STEP,
    layers: list[int] = (),
    names: Sequence[str] | None = None,
    pair: tuple[str, int] = ("a", 1),
    clip: Optional[float] = 1.0,  # noqa: UP045
    norm: str | None = "batch",
    size: int | str = 1,
    extra: dict[str, float] | None = None,
    decay: Real = 0.5,
    plain=2,
    unknown=None,
    activation: Callable[[float], float] = abs,
):
    """Train it.

    Not for the help.
    """


@skelly.experiment
def configured(settings: Settings, *, verbose: bool = False):
    return settings


@pytest.mark.parametrize(
    ("line", "config", "expected"),
    [
        ("--epochs 7", "epochs: 7", 7),
        ("--lr -1e-3", "lr: -1e-3", -0.001),
        ("--note 012", "note: 012", "012"),
        ("--use-amp", "use_amp: true", True),
        ("--no-use-amp", "use_amp: no", False),
        ("--use_amp false", "no_use_amp: true", False),
        ("--out a/b", "out: a/b", Path("a/b")),
        ("--width 64", "width: 64", 64),
        ("--schedule cosine", "schedule: cos", Schedule.COSINE),
        ("--layers 1 -2", "layers: [1, -2]", [1, -2]),
        ("--names a 1", "names: [a, 1]", ["a", "1"]),
        ("--names None", "names: null", None),
        ("--pair 1 2", "pair: [1, 2]", ("1", 2)),
        ("--clip none", "clip: null", None),
        ("--norm none", "norm: none", "none"),
        ("--norm None", "norm: ~", None),
        ("--size 3", "size: 3", 3),
        ("--size big", "size: big", "big"),
        ("""--extra '{"a": 1.5}'""", "extra: {a: 1.5}", {"a": 1.5}),
        ("--decay 1", "decay: 1", 1.0),
        ("--plain 3", "plain: 3", 3),
        ("--unknown .5", "unknown: .5", 0.5),
        ("--unknown 007", "unknown: 007", "007"),
    ],
)
def test_each_kind_of_annotation(plan, line, config, expected):
    name = line.split()[0].removeprefix("--").removeprefix("no-").replace("-", "_")
    assert repr(plan(None, line, function=train).params[name]) == repr(expected)
    assert repr(plan(None, "", config, function=train).params[name]) == repr(expected)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--epochs 1.5", "invalid int value: '1.5'"),
        ("--use_amp maybe", "true or false"),
        ("--width 48", "invalid choice: '48'"),
        ("--pair a b", "--pair: invalid literal"),
        ("--activation abs", "unknown flag"),
    ],
)
def test_bad_values(plan, line, message):
    with pytest.raises(UsageError, match=message):
        plan(None, line, function=train)


def test_help(plan, capsys):
    with pytest.raises(SystemExit):
        plan(None, "--help", function=train)
    shown = capsys.readouterr().out
    assert all(text in shown for text in ("Train it.", "default: 100%", "{COSINE,STEP}"))
    assert "Not for" not in shown


def test_a_dataclass_gives_its_fields(plan):
    found = plan(None, "--arch mlp --optim.lr 2", "optim: {betas: [0, 1]}", function=configured)
    assert found.call() == Settings("mlp", optim=Optim(2.0, (0.0, 1.0)))
    assert list(found.params) == ["arch", "seed", "optim", "verbose"]
    assert found.seed == 3


@pytest.mark.parametrize(("line", "message"), [("", "required: --arch"), ("--arch ''", "is empty")])
def test_a_dataclass_may_refuse(plan, line, message):
    with pytest.raises(UsageError, match=message):
        plan(None, line, function=configured)


def test_a_required_boolean(plan):
    @skelly.experiment
    def needs(flag: bool, /):
        return flag

    assert plan(None, "--no-flag", function=needs).call() is False
    assert plan(None, "", "flag: true", function=needs).call() is True
    with pytest.raises(UsageError, match="required"):
        plan(function=needs)


def test_signatures_that_cannot_be_a_command_line(plan):
    def needs_code(loss: Callable[[], float]): ...
    def clashes(settings: Settings, arch: str): ...

    with pytest.raises(SkellyError, match="Give it a default"):
        plan(function=skelly.experiment(needs_code))
    with pytest.raises(SkellyError, match="both be --arch"):
        plan(function=skelly.experiment(clashes))
