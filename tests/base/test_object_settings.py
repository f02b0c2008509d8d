"""What counts as an object's setting, and what does not: its state and its credentials."""

import dataclasses
import functools
import time
import uuid
from pathlib import Path

import attrs
import numpy as np
import pandas as pd
import pydantic
import pytest

import skelly
from skelly.base import secrets
from skelly.base.params import fingerprints, flatten_params, hides_settings


class Scaler:
    def use(self, x):
        self.mean_ = x


class Tokenizer:
    def __init__(self, lower=True):
        self.lower, self._cache = lower, {}
        self.seen = []
        self._calls = 0

    def use(self, x):
        self._cache[x] = x
        self._calls += 1
        self.seen.append(x)


class Stamped:
    def __init__(self, root="runs"):
        self.root = root
        self.t0 = time.perf_counter()
        name = uuid.uuid4().hex
        self.folder = f"{root}/{name}"
        self.log = self.folder + "/log"

    def use(self, x): ...


class Meter:
    def __init__(self):
        self.reset()

    def reset(self):
        self.total = 0

    def use(self, x):
        self.total += x


class Learner:
    def __init__(self, size=3):
        self.weights = np.random.rand(size)
        self.shape = (size,)

    def use(self, x):
        self.weights[0] = x


@pytest.mark.parametrize("kind", [Scaler, Tokenizer, Stamped, Meter, Learner])
def test_running_state_is_no_setting(kind):
    used = kind()
    used.use(0.5)
    assert flatten_params({"x": used}) == flatten_params({"x": kind()})
    assert flatten_params({"x": used.use}) == flatten_params({"x": kind().use})


def test_a_trial_with_a_timer_resumes():
    with pytest.raises(KeyError), skelly.trial("proj", {"x": Stamped()}, resume="auto") as first:
        raise KeyError
    with skelly.trial("proj", {"x": Stamped()}, resume="auto") as second:
        assert second.id == first.id


def counted(function):
    calls, cache = 0, {}

    @functools.wraps(function)
    def wrapper(x):
        nonlocal calls
        calls += 1
        cache[x] = function(x)

    return wrapper


def test_a_wrapper_s_state_is_no_setting():
    used = counted(abs)
    used(1)
    assert flatten_params({"x": used}) == flatten_params({"x": counted(abs)})


class Blend:
    def __init__(self, shares):
        self.shares = np.array(shares)

    def predict(self, x): ...


class Renamed:
    def __init__(self, shares):
        self._w = np.array(shares)

    def predict(self, x): ...


class Edited:
    def __init__(self, lr=0.1):
        self.lr, self.batch = lr, 32

    def set_batch(self, size):
        self.batch = size
        return self


class Decaying:
    def __init__(self, lr):
        self.lr = lr

    def step(self):
        self.lr /= 2


class Terse(Decaying):
    def __repr__(self):
        return "Terse()"


class Private(pydantic.BaseModel):
    _scale: int = 0
    _made: float = pydantic.PrivateAttr(default_factory=time.perf_counter)


class Quiet(pydantic.BaseModel):
    depth: int = pydantic.Field(repr=False)


def private(value):
    model = Private()
    model._scale = value
    return model


def scaled(factor):
    @functools.wraps(private)
    def wrapper(x):
        return factor * private(x)

    return wrapper


MAKERS = {
    "predictor": lambda v: Blend([v, 3 - v]),
    "large predictor": lambda v: Blend([v] * 2000),
    "renamed argument": lambda v: Renamed([v, 3 - v]),
    "setter": lambda v: Edited().set_batch(v),
    "argument that changes": Decaying,
    "short text": lambda v: Terse(f"mode {v}"),
    "private attribute": private,
    "hidden number": lambda v: Quiet(depth=v),
    "decorator": scaled,
    "labels": lambda v: pd.Series([1, 5], ["cat", "dog"][:: 3 - 2 * v]),
    "long labels": lambda v: pd.Series(0, range(v, 2000 + v)),
    "column order": lambda v: pd.DataFrame({"a": [1], "b": ["x"], "c": [2]}).iloc[:, :: 3 - 2 * v],
    "text cell": lambda v: pd.DataFrame({"n": 0, "text": ["a"] * 3000 + [None, str(v)]}),
    "infinite record": lambda v: Decaying([{"x": np.inf * (3 - 2 * v)}] * 2000),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_different_settings_differ_for_certain(make):
    one, again, two = (flatten_params({"x": make(value)}) for value in (1, 1, 2))
    assert one == again != two
    assert not hides_settings("x", one)


def test_what_may_be_state_or_a_setting_is_not_skipped_in_silence(capsys):
    for x in (1, 2):
        (meter := Meter()).use(x)
        with skelly.trial("proj", {"meter": meter}, resume="auto"):
            pass
    assert "does not record meter in full" in capsys.readouterr().err


def test_an_object_that_is_all_the_parameters_keeps_what_its_methods_set():
    (meter := Meter()).use(2)
    assert flatten_params(meter) == {"total": 2}


@dataclasses.dataclass
class Adam:
    lr: float = 0.1


@dataclasses.dataclass
class SGD:
    lr: float = 0.1


def extended():
    adam = Adam()
    adam.decay = 0.5
    return adam


def test_a_dataclass_that_differs_outside_its_fields_is_not_skipped_in_silence(capsys):
    for make, is_done in ((Adam, False), (Adam, True), (SGD, False), (extended, True)):
        with skelly.trial("proj", {"opt": make()}, resume="auto") as trial:
            assert (trial.params, trial.already_completed) == ({"opt.lr": 0.1}, is_done)
        assert ("does not record opt in full" in capsys.readouterr().err) == (make is extended)


def test_a_call_runs_again_for_another_dataclass(capsys):
    @skelly.experiment(project="proj")
    def train(opt):
        return type(opt)

    assert [train(kind(), resume="auto") for kind in (Adam, Adam, SGD)] == [Adam, None, SGD]
    assert "reports average them" in capsys.readouterr().err


def test_a_sweep_runs_again_for_another_dataclass(script, cli):
    for kind, count in (("Adam", 1), ("Adam", 1), ("SGD", 2)):
        path = script(f"""
            import dataclasses, skelly

            @dataclasses.dataclass
            class {kind}:
                decay: float = 0.0

            @skelly.experiment
            def train(lr=0.1, opt={kind}()):
                skelly.metric(loss=lr)
        """)
        done = cli("sweep", path, "--grid", "lr=0.5")
        assert (done.returncode, len(list(Path("proj/trials").iterdir()))) == (0, count)


@dataclasses.dataclass
class Account:
    phrase: str = dataclasses.field(repr=False)


def clients(word):
    class Judge:
        def __init__(self):
            self.model = "large"
            self.auth, self.pwd, self._key = ("alice", word), word, word
            self.headers = {"Cookie": f"session={word}"}
            self.dsn = f"host=db user=al password={word} dbname=x"
            self.odbc = f"Server=db;Uid=al;Pwd={word};"
            self.account = Account(word)

    class Renaming:
        def __init__(self, api_key):
            self.k = api_key

    class Redacting:
        def __init__(self, cred):
            self._cred, self.headers = cred, {"X-Auth-Header": cred}
            self.model, self.note = "large", "unshown"

        def __repr__(self):
            return f"Redacting({self.model})"

    class Db(pydantic.BaseModel):
        shown_nowhere: str = pydantic.Field(word, repr=False)
        dumped_nowhere: str = pydantic.Field(word, exclude=True)

    @attrs.define
    class Store:
        entry: str = attrs.field(default=word, repr=False)

    # As an installed client, which keeps whatever it is given.
    session = type("Pool", (), {"__module__": "numpy"})()
    session.who = ("carol", word)
    others = [Renaming(word), Store(), session]
    return {"judge": Judge(), "db": Db(), "redacting": Redacting(word), "others": others}


def test_credentials_in_objects_are_neither_stored_nor_hashed():
    for word in ("Hail2024stone", "Sleet-of-May"):
        with skelly.trial("proj", clients(word)):
            pass
    one, two = (skelly.Project("proj").trial(each.name) for each in Path("proj/trials").iterdir())
    assert one.params == two.params
    assert one.params["judge.model"] == one.params["redacting.model"] == "large"
    assert one.params["redacting.note"].startswith("<hidden> #")
    assert hides_settings("db", one.params["db.shown_nowhere"])


def test_a_hidden_field_can_be_marked_as_a_setting(monkeypatch):
    monkeypatch.setattr(secrets, "_marked", {})
    skelly.mark_secret("depth", False)
    assert flatten_params({"quiet": Quiet(depth=3)}) == {"quiet.depth": 3}


@pytest.mark.parametrize(
    "make",
    [
        lambda: pd.DataFrame(np.zeros((2, 5000))),
        lambda: Decaying([{"text": f"row {i}", "path": Path("a")} for i in range(5000)]),
        lambda: Decaying({f"word {i}": i for i in range(5000)}),
    ],
)
def test_data_is_read_in_bulk(make, monkeypatch):
    monkeypatch.setattr(fingerprints, "MAX_VALUES", 50)
    assert not hides_settings("x", flatten_params({"x": make()}))
    assert fingerprints.identifying_text(make())[-13] == "#"


def test_a_masked_number_is_missing():
    given = {"one": np.ma.masked, "many": np.ma.array([1, 2], mask=[0, 1])}
    assert flatten_params(given) == {"one": None, "many": [1, None]}
