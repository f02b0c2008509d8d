"""Parameter objects that keep settings out of sight, cannot be read, or are costly to read."""

import gc
import shelve
import weakref
from collections.abc import Mapping

import attrs
import pytest

import skelly
from skelly.base.params import flatten_params, hides_settings


def stored(value):
    return flatten_params({"p": value})


class Holder:
    def __init__(self, held, lr=1):
        self.held, self.lr = held, lr


@attrs.define
class Declared:
    held: object


class Penalty:
    def __init__(self, lam):
        self.lambda_ = lam

    def fit(self, x):
        self.mean_ = x


class Keywords:
    def __init__(self, **given):
        self.__dict__.update(given)


class Builder:
    def __init__(self, size=3):
        self.size, self._steps, self._calls = size, [], 0

    def then(self, step):
        self._steps.append(step)
        return self

    def __call__(self):
        self._calls += 1

    def describe(self):
        return f"{self._steps}, called {self._calls} times"

    def __repr__(self):
        return self.describe()


class Forwarding:
    def __init__(self):
        self._values = {}

    def __getattr__(self, name):
        return self.__dict__["_values"].get(name)

    def set(self, lr):
        self._values["lr"] = lr
        return self


@pytest.mark.parametrize(
    "make",
    [
        Penalty,
        lambda x: Keywords(lambda_=x),
        lambda x: Builder().then(x),
        lambda x: Forwarding().set(x),
    ],
)
def test_settings_that_are_named_like_state_are_told_apart(make):
    assert stored(make(1)) == stored(make(1)) != stored(make(2))


def test_their_running_state_still_does_not_count():
    penalty, builder = Penalty(1), Builder()
    penalty.fit(3)
    builder()
    assert stored([penalty, builder]) == stored([Penalty(1), Builder()])


class Unlisted(list):
    def __iter__(self):
        raise KeyError("missing")


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: [x], Holder, Declared])
def test_what_cannot_be_read_does_not_stop_a_trial(tmp_path, wrap):
    with shelve.open(str(tmp_path / "shelf")) as closed:
        pass
    values = {"shelf": closed, "proxy": weakref.proxy(Holder(1)), "list": Unlisted()}
    with skelly.trial(tmp_path / "project", {name: wrap(v) for name, v in values.items()}):
        pass
    assert all(hides_settings("", stored(wrap(value))) for value in values.values())


def test_the_settings_beside_an_unreadable_one_are_kept():
    assert stored(Holder(Unlisted([7]), lr=2)).items() >= {("p.lr", 2), ("p.held", "[7] (in part)")}


@pytest.mark.parametrize(
    "make",
    [
        lambda x: [x] * 120_000,
        lambda x: {"k" * 994: x},
        lambda x: {"a.b": x, "a": {"b": 0}},
        lambda x: {1: 0, "1": x},
    ],
)
def test_a_declared_object_that_cannot_be_taken_apart_is_hashed(make):
    first, second = (stored(Declared(make(x)))["p"] for x in (1, 2))
    assert first.startswith("<Declared object> #")
    assert first != second


def test_a_local_class_is_not_kept_alive():
    class Local(Holder): ...

    stored(Local(1))
    reference = weakref.ref(Local)
    del Local
    gc.collect()
    assert reference() is None


def test_a_large_lazy_mapping_is_only_sampled():
    loaded = []

    class Store(Mapping):
        def __len__(self):
            return 20_000

        def __iter__(self):
            return iter(range(20_000))

        def __getitem__(self, key):
            loaded.append(key)

    assert hides_settings("", stored(Holder(Store())))
    assert len(loaded) <= 16
