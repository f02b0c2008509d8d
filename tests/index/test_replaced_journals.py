"""A journal can be swapped for another whose lines are just as long."""

import os

import pytest

import skelly
from skelly.folder.journal import encode_row


def lines(*values, at=1.0):
    return b"".join(encode_row(step, at + step, {"acc": v}) for step, v in enumerate(values))


def accuracies():
    return skelly.Project("proj").metrics()["acc"].tolist()


@pytest.mark.parametrize("added", [(), (0.3,)])
@pytest.mark.parametrize("is_in_place", [False, True])
def test_other_rows_of_the_same_length_are_noticed(logged, added, is_in_place):
    journal = logged("acc", []).dir / "metrics.jsonl"
    journal.write_bytes(lines(0.2, 0.9))
    assert accuracies() == [0.2, 0.9]
    other = journal if is_in_place else journal.with_name("other")
    other.write_bytes(lines(0.2, 0.1, *added))
    os.replace(other, journal)
    assert accuracies() == [0.2, 0.1, *added]


@pytest.mark.parametrize("added", [(), (0.3,)])
def test_a_new_file_is_compared_whole_even_if_it_has_the_old_time(logged, added):
    journal = logged("acc", []).dir / "metrics.jsonl"
    journal.write_bytes(lines(0.9, 0.2))
    assert accuracies() == [0.9, 0.2]
    other = journal.with_name("other")
    other.write_bytes(lines(0.1, 0.2, *added))
    os.utime(other, ns=(journal.stat().st_mtime_ns,) * 2)
    os.replace(other, journal)
    assert accuracies() == [0.1, 0.2, *added]


def test_a_checkpoint_whose_record_contradicts_the_row_is_not_named():
    with skelly.trial("proj") as trial:
        skelly.metric(acc=0.1)
        (trial.dir / "weights").write_text("scored 0.1")
        skelly.save_checkpoint("weights", iteration=0, monitor="acc")
    (trial.dir / "metrics.jsonl").write_bytes(lines(0.5))
    best = skelly.Project("proj").best("acc")
    assert (best.value, best.checkpoint) == (0.5, None)
