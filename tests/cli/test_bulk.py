import gc
import os
from collections import Counter

import pytest

import skelly
from skelly.folder.trial_dir import TrialDir
from skelly.index import cursor, index


@pytest.fixture
def count(monkeypatch):
    """Count a function's calls by the name of the trial or file that it is given."""

    def watch(module, name):
        calls, original = Counter(), getattr(module, name)

        def counting(path, *args, **options):
            calls[os.path.basename(path)] += 1
            return original(path, *args, **options)

        monkeypatch.setattr(module, name, counting)
        return calls

    return watch


@pytest.mark.parametrize(
    "words", ["ls", "index", "report", "report --by lr,seed", "report --format json --where lr>9"]
)
def test_unchanged_trials_get_one_look_and_are_not_read(command, record, count, words):
    ids = [record([0.5], {"lr": 1, "seed": seed}).id for seed in range(3)]
    looks, journals = count(index, "stamp_of"), count(cursor, "read_lines")
    records = count(TrialDir, "read")
    thresholds = gc.get_threshold()
    assert command(*words.split()).code == 0
    assert looks == Counter(ids)
    assert not journals
    assert set(records) <= {ids[0]}  # The winner's files are listed.
    assert gc.get_threshold() == thresholds


def test_only_a_changed_journal_is_read(command, record, count):
    trials = [record([0.5]) for _ in range(3)]
    with open(trials[1].dir / "metrics.jsonl", "a") as journal:
        journal.write('{"iteration":1,"logged_at":1,"values":{"val_acc":0.9}}\n')
    journals = count(cursor, "read_lines")
    assert command("report", "--format", "json").json()["best"]["value"] == 0.9
    assert journals.total() == 1


def test_a_first_index_reads_each_later_record_once(record, count):
    ids = [record([0.5]).id for _ in range(3)]
    os.remove("proj/skelly.db")
    records = count(TrialDir, "read")
    skelly.Project().index.refresh()
    assert [records[each] for each in ids[1:]] == [1, 1]


def test_progress_advances_within_one_trial(logged, monkeypatch):
    logged("x", range(2000))
    ticks = iter(range(10**9))
    clock = type("Clock", (), {"monotonic": staticmethod(lambda: 0.2 * next(ticks))})
    monkeypatch.setattr(index, "time", clock)  # One batch fits in a transaction.
    monkeypatch.setattr(cursor, "_BATCH_BYTES", 2**14)
    project, seen = skelly.Project(), []
    project.index.on_progress = lambda done, total: seen.append(done / total)
    project.index.refresh(rebuild=True)
    assert len(set(seen)) > 4
    assert seen == sorted(seen)
    assert seen[-2] < seen[-1] == 1
