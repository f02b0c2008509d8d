import math

import pytest

from skelly.folder.journal import encode_row
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import Attempt, Record
from skelly.folder.trial_dir import TrialDir
from skelly.index import cursor
from skelly.sweep.objective import CostCurve, Objective
from skelly.sweep.options import Options
from skelly.sweep.search import Search
from skelly.sweep.space import Range, Space

pytestmark = pytest.mark.parametrize("rule", ["median", "halving"])


def log(trial_dir, losses, journal="metrics.jsonl"):
    if not trial_dir.exists():
        trial_dir.path.mkdir()
        trial_dir.write(Record.new(Attempt.new(1, None)))
    with open(trial_dir.path / journal, "ab") as file:
        file.writelines(encode_row(n, 1.0, {"loss": loss}) for n, loss in enumerate(losses))
    return trial_dir


def falling(floor, length=20, sign=1):
    return [sign * (floor + 1 / (step + 1)) for step in range(length)]


def search_of(rule, space=None, **options):
    space = space or Space({"n": list(range(20))}, {}, "a")
    return Search(space, Options(prune=rule, metric="loss", **options), ProjectDir("proj"))


def after(rule, curves, **options):
    """Return a search that has only been told of finished trials, as after a restart."""
    search = search_of(rule, **options)
    for number, losses in enumerate(curves):
        search.finished(*search.propose(1), log(TrialDir(f"done{number}"), losses), "completed")
    return search


def stopped_after(search, losses, batch=1):
    """Log a new trial's losses; return how many it took to be stopped, or None."""
    (point,) = search.propose(1)
    trial_dir = TrialDir(f"trial{point.values['n']}")
    assert not search.should_stop(point, trial_dir)
    for start in range(0, len(losses), batch):
        if search.should_stop(point, log(trial_dir, losses[start : start + batch])):
            return start + batch
    return None


@pytest.mark.parametrize(("mode", "sign"), [("min", 1), ("max", -1)])
def test_only_the_trial_that_is_behind_stops(rule, mode, sign):
    search = after(rule, [falling(floor, sign=sign) for floor in (1, 2, 3)], mode=mode)
    assert stopped_after(search, falling(9, sign=sign)) == 2
    assert stopped_after(search, falling(0, sign=sign)) is None


def test_halving_is_stricter_than_the_median(rule):
    search = after(rule, [falling(floor) for floor in (1, 2, 3)])
    assert stopped_after(search, falling(1.5)) == {"median": None, "halving": 2}[rule]


def test_nothing_stops_before_a_trial_has_completed(rule):
    search = search_of(rule)
    assert [stopped_after(search, falling(floor)) for floor in range(5)] == [None] * 5


def test_a_trial_that_is_nearly_done_finishes(rule):
    assert stopped_after(after(rule, [falling(1)] * 3), falling(9, 19), batch=19) is None


def test_a_diverged_trial_stops(rule):
    search = after(rule, [falling(1)] * 3)
    assert stopped_after(search, [math.nan] * 20) == 2
    assert stopped_after(search, [math.inf] * 20) == 2
    assert stopped_after(search, [1.4] + [math.nan] * 19) in (3, 6)


def test_nan_that_every_trial_starts_with_stops_none(rule):
    search = after(rule, [[math.nan] * 5 + falling(1)] * 3)
    assert stopped_after(search, [math.nan] * 5 + falling(0)) is None


def test_logging_every_step_parses_each_row_once(rule, monkeypatch):
    search = after(rule, [falling(1, 10_000)] * 3)
    parsed, parse = [], cursor.parse_lines
    monkeypatch.setattr(cursor, "parse_lines", lambda lines: parsed.extend(lines) or parse(lines))
    count = stopped_after(search, falling(2, 10_000), batch=50)
    assert 1000 <= count <= 1200
    assert len(parsed) == count
    curve = CostCurve(Objective("loss", "min"))
    curve.update(TrialDir("done0"), closed=True)
    assert curve.count == 10_000
    assert len(curve.marks) < 100


def test_a_resumed_trial_is_judged_by_the_rows_that_still_count(rule):
    search = after(rule, [falling(1)] * 3)
    (point,) = search.propose(1)
    trial_dir = log(TrialDir("resumed"), [1.5, 0, 0, 0])
    assert not search.should_stop(point, trial_dir)
    with trial_dir.updating() as record:
        kept = {"lines": {"metrics.jsonl": 1}, "checkpoints": []}
        record.add_attempt(Attempt.new(2, None))
        record.latest.kept = kept
    assert search.should_stop(point, log(trial_dir, [9] * 7, "metrics.2.jsonl"))


def test_with_ranges_a_cell_is_compared_only_with_itself(rule):
    search = search_of(rule, Space({"floor": [1, 9]}, {"x": Range("uniform", [0, 1])}, "a"))
    for number, point in enumerate(search.propose(12)):
        trial_dir = log(TrialDir(f"done{number}"), falling(point.values["floor"]))
        search.finished(point, trial_dir, "completed")
    easy, hard = search.propose(2)
    trial_dir = log(TrialDir("running"), falling(8, 5))
    assert search.should_stop(easy, trial_dir)
    assert not search.should_stop(hard, trial_dir)
