import math
import statistics
import sys
from pathlib import Path

import pytest

import skelly
from skelly.errors import SkellyError, UsageError
from skelly.folder.project_dir import ProjectDir
from skelly.folder.trial_dir import TrialDir
from skelly.sweep.options import Options
from skelly.sweep.search import Search
from skelly.sweep.space import Range, Space

PROJECT = Path("proj")
X = {"x": Range("uniform", [0, 1])}
TPE = {"search": "tpe", "metric": "loss", "jobs": 1}


def search_of(grid=None, ranges=None, identity="a", **options):
    return Search(
        Space(grid or {}, ranges or {}, identity), Options(**options), ProjectDir(PROJECT)
    )


def values_of(search):
    return [p.values for batch in iter(lambda: search.propose(7), []) for p in batch]


def record(point, **row):
    with skelly.trial(PROJECT, point.values):
        skelly.metric(**row)
        trial_dir = TrialDir(skelly.trial_dir())
    with trial_dir.updating() as stored:
        stored.launch.sweep = point.note
    return trial_dir


def drive(search, loss, done=None):
    """Run each point that is not in `done`, as the driver would."""
    done = {} if done is None else done
    tried = []
    while points := search.propose(1):
        (point,) = points
        key = repr(point.values)
        if key not in done:
            done[key] = record(point, loss=loss(**point.values))
        search.finished(point, done[key], "completed")
        tried.append(point.values)
    return tried


def test_a_grid_is_every_combination_with_every_seed():
    search = search_of({"a": [1, 2], "b.c": [[1], None]}, seeds=2)
    assert search.total == 8
    assert values_of(search) == [
        {"a": a, "b.c": b, "seed": seed} for a in (1, 2) for b in ([1], None) for seed in (1, 2)
    ]


def test_only_sampling_and_pruning_need_optuna(monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    assert values_of(search_of({"a": [1]})) == [{"a": 1}]
    for options in ({"ranges": X}, {"prune": "median", "metric": "loss"}):
        with pytest.raises(SkellyError, match="pip install optuna"):
            search_of(**options)


def test_each_sample_meets_every_cell_and_seed():
    search = search_of({"opt": ["sgd", "lars"]}, X, samples=3, seeds=2)
    points = values_of(search)
    drawn = {point["x"] for point in points}
    assert search.total == len(points) == 12
    assert {tuple(point.values()) for point in points} == {
        (opt, x, seed) for opt in ("sgd", "lars") for x in drawn for seed in (1, 2)
    }


def test_samples_follow_their_ranges(capfd):
    choices = [None, {"a": 1}, [2]]
    ranges = {
        "lr": Range("loguniform", [1e-6, 1]),
        "n": Range("randint", [1, 3]),
        "c": Range("choice", choices),
    }
    points = values_of(search_of(ranges=ranges, samples=200))
    assert statistics.median(math.log10(p["lr"]) for p in points) == pytest.approx(-3, abs=0.7)
    assert {repr(p["n"]) for p in points} == {"1", "2", "3"}
    assert {repr(p["c"]) for p in points} == set(map(repr, choices))
    assert capfd.readouterr() == ("", "")


def test_random_samples_are_the_same_in_every_run_and_extend():
    first = values_of(search_of(ranges=X))
    assert len(first) == 20
    assert values_of(search_of(ranges=X, samples=30))[:20] == first


def test_a_killed_search_gets_its_unstarted_points_back():
    points = search_of(ranges=X, samples=5).propose(5)
    record(points[3], loss=1)
    expected = [points[number].values for number in (3, 0, 1, 2, 4)]
    assert values_of(search_of(ranges=X, samples=5)) == expected


@pytest.mark.parametrize("options", [{"samples": 50}, {"samples": 60, **TPE}])
def test_a_small_space_is_tried_once_through(options, capsys):
    search = search_of(ranges={"n": Range("randint", [1, 14])}, **options)
    assert search.total == 14
    assert sorted(point["n"] for point in drive(search, lambda n: n)) == list(range(1, 15))
    assert "hold only 14" in capsys.readouterr().err


def test_a_range_with_too_few_numbers_is_refused():
    with pytest.raises(UsageError, match="too narrow"):
        values_of(search_of(ranges={"x": Range("uniform", [1.0, math.nextafter(1.0, 2)])}))


@pytest.mark.parametrize(("mode", "sign"), [("min", 1), ("max", -1)])
def test_tpe_closes_in_on_each_cells_optimum(mode, sign):
    search = search_of({"goal": [0.15, 0.85]}, X, samples=25, mode=mode, **TPE)
    late = drive(search, lambda goal, x: sign * abs(x - goal))[-20:]
    assert statistics.median(abs(point["x"] - point["goal"]) for point in late) < 0.12


def test_tpe_follows_the_mean_of_the_seeds():
    def tried(identity, loss, **options):
        search = search_of(ranges=X, samples=16, identity=identity, **TPE, **options)
        return list(dict.fromkeys(point["x"] for point in drive(search, loss)))

    by_seeds = tried("a", lambda x, seed: (x - seed + 1) ** 2, seeds=2)
    assert by_seeds == tried("b", lambda x: (x**2 + (x - 1) ** 2) / 2)
    assert by_seeds != tried("c", lambda x: x**2)


@pytest.mark.parametrize("fails", [False, True])
def test_tpe_leaves_values_that_diverge_or_fail(fails):
    search, tried = search_of(ranges=X, samples=30, **TPE), []
    while points := search.propose(1):
        tried.append(x := points[0].values["x"])
        if fails and x > 0.5:
            search.finished(points[0], TrialDir("never-started"), "failed")
        else:
            trial_dir = record(points[0], loss=math.nan if x > 0.5 else abs(x - 0.2))
            search.finished(points[0], trial_dir, "completed")
    assert sum(x > 0.5 for x in tried[10:]) <= 4


def test_a_restarted_tpe_search_goes_on_from_the_project():
    done = {}
    first = drive(search_of(ranges=X, samples=15, **TPE), lambda x: abs(x - 0.2), done)
    (PROJECT / "trials" / "damaged").mkdir()
    second = drive(search_of(ranges=X, samples=25, **TPE), lambda x: abs(x - 0.2), done)
    assert second[:15] == first
    assert len(done) == 25
    assert statistics.median(abs(point["x"] - 0.2) for point in second[15:]) < 0.12
    assert first[-1] not in values_of(search_of(ranges=X, samples=25, identity="b"))


def test_tpe_holds_points_back_from_a_cluster_unless_told_how_many():
    options = {"ranges": X, "samples": 60, "search": "tpe", "metric": "loss"}
    search = search_of(**options)
    points = search.propose(1000)
    assert (len(points), search.propose(1000)) == (15, [])
    search.finished(points[0], record(points[0], loss=1), "completed")
    assert len(search.propose(1000)) == 1
    assert len(values_of(search_of(**options, jobs=60))) == 60
    assert len(values_of(search_of(**options, dry_run=True))) == 60


def test_a_metric_that_is_never_logged_ends_the_search():
    search = search_of({"a": [1, 2]}, prune="median", metric="val_ac", mode="max")
    (point,) = search.propose(1)
    with pytest.raises(SkellyError, match=r"'val_ac'.*'val_acc'") as raised:
        search.finished(point, record(point, val_acc=0.5), "completed")
    assert raised.value.kind == "unknown_name"


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"samples": 3}, "conflict", "--samples needs a range"),
        (TPE, "conflict", "--search tpe needs a range"),
        ({"ranges": X, "search": "tpe"}, "invalid", "--search tpe needs a metric"),
        ({"prune": "median"}, "invalid", "--prune needs a metric"),
        ({"prune": "median", "metric": "score"}, "no_direction", "'score'"),
        ({"grid": {"seed": [1, 2]}, "seeds": 2}, "conflict", "--seeds"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, kind, message):
    with pytest.raises(UsageError, match=message) as raised:
        search_of(**options)
    assert raised.value.kind == kind
