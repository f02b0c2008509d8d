"""cProfile's figures, which need no torch. A clock that only the test moves makes them exact."""

import cProfile
import functools
import pstats
import sys
import threading

import pytest

import skelly
from skelly.base.profiling import profile


@pytest.fixture
def spend(monkeypatch):
    """Return a function whose call takes so many seconds on the profiler's clock."""
    clock = [0.0]
    now = functools.partial(clock.__getitem__, 0)
    monkeypatch.setattr(cProfile, "Profile", functools.partial(cProfile.Profile, now))

    def spend(seconds):
        clock[0] += seconds

    return spend


def figures(path):
    """Return each function's calls, own time and cumulative time."""
    return {name: row[1:4] for (_, _, name), row in pstats.Stats(str(path)).stats.items()}


def test_a_thread_that_returns_and_calls_meanwhile_changes_no_figure(spend):
    parked, go, done = threading.Event(), threading.Event(), threading.Event()

    def beside(depth):
        if depth:
            return beside(depth - 1)
        parked.set()
        return go.wait()

    def elsewhere():
        beside(30)
        beside(0)
        done.set()

    def step():
        spend(1)
        go.set()
        done.wait()
        spend(1)

    @skelly.experiment
    def train():
        step()
        step()

    threading.Thread(target=elsewhere, daemon=True).start()
    parked.wait()
    skelly.execute(train, argv=["--profile", "cprofile"])
    found = figures(skelly.Project("proj").trial("last").dir / "run.prof")
    assert (found["train"], found["step"], found["spend"]) == ((1, 0, 4), (2, 0, 4), (4, 4, 4))
    assert "beside" not in found


def test_generators_exceptions_and_builtins_are_counted(spend):
    def batches():
        spend(1)
        yield
        spend(2)
        raise KeyError

    with profile(path="out.prof"), pytest.raises(KeyError):
        sorted([4], key=spend)
        list(batches())
    found = figures("out.prof")
    assert found["batches"] == (2, 0, 3)
    assert found["<built-in method builtins.sorted>"][2] == 4


def test_a_profile_inside_another_leaves_both_right(spend):
    def before():
        spend(1)

    def whole():
        before()
        with profile(path="inner.prof"):
            spend(2)
        spend(4)

    with profile(path="outer.prof"):
        whole()
    inner, outer = figures("inner.prof"), figures("outer.prof")
    assert inner["spend"] == (1, 2, 2)
    assert "before" not in inner
    assert (outer["whole"], outer["spend"]) == ((1, 0, 7), (3, 7, 7))


@pytest.mark.skipif(sys.version_info < (3, 12), reason="each thread can have a profiler")
def test_beside_another_profiler_the_block_runs_with_a_warning(capsys, tmp_path):
    with cProfile.Profile(), profile(path="out.prof"):
        (tmp_path / "ran").touch()
    assert [file.name for file in tmp_path.iterdir()] == ["ran"]
    assert "not profiled" in capsys.readouterr().err
