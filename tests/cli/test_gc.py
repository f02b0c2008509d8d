import os
import shutil
from pathlib import Path

import pytest

import skelly

SCORES = [0.1, 0.9, 0.2, 0.3, 0.4]
ALL = [0, 1, 2, 3, 4]


def save(trial, iteration, **options):
    path = trial.dir / f"weights-{iteration}.bin"
    path.write_text(f"weights {iteration}")
    skelly.save_checkpoint(path, iteration=iteration, **options)


def unmonitored(**series):
    with skelly.trial("proj") as trial:
        for iteration in ALL:
            skelly.metric({name: values[iteration] for name, values in series.items()})
            save(trial, iteration)
    return trial


def left(trial):
    return sorted(int(path.stem[-1]) for path in trial.dir.glob("weights-?.bin"))


def test_the_best_the_last_and_files_saved_by_hand_stay(command, record):
    trial = record(SCORES, saved=ALL)
    (trial.dir / "checkpoints").mkdir()
    mine = [trial.dir / "checkpoints/000002.ckpt", trial.dir / ".tmp-mine.pt"]
    for path in mine:
        path.write_text("mine")
        os.utime(path, (0, 0))
    assert "weights-3.bin" in command("gc", "--dry_run").out
    assert command("gc").code == 2 and left(trial) == ALL
    assert "Deleted 3 checkpoints and 0 leftovers, freeing 9 B." in command("gc", "-y").out
    assert left(trial) == [1, 4] and all(path.exists() for path in mine)
    assert skelly.Project("proj").best().checkpoint.read_text() == "0.9"
    assert command("check").code == 0 and "nothing to free" in command("gc").out


def test_each_monitors_best_stays(command):
    with skelly.trial("proj") as trial:
        for iteration in ALL:
            skelly.metric(acc=SCORES[iteration], loss=abs(iteration - 2))
            save(trial, iteration, monitor="acc" if iteration % 2 else "loss")
    command("gc", "-y")
    assert left(trial) == [1, 2, 4]


@pytest.mark.parametrize(
    ("names", "flags", "kept"),
    [
        (("val_acc", "b"), [], [1, 4]),
        (("val_acc", "b"), ["--metric", "b", "--mode", "min"], [2, 4]),
        (("val_acc", "b"), ["--metric", "b"], ALL),
        (("val_acc", "b"), ["--metric", "typo"], ALL),
        (("a", "b"), [], ALL),
    ],
)
def test_without_a_monitor_the_reports_metric_decides(command, names, flags, kept):
    trial = unmonitored(**dict(zip(names, [SCORES, [2, 1, 0, 1, 2]], strict=True)))
    command("gc", "-y", *flags)
    assert left(trial) == kept


def test_a_trial_without_the_metric_keeps_everything_and_says_why(command, record):
    record(SCORES, saved=ALL)
    other = unmonitored(score=SCORES)
    assert f"{other.id[-6:]}: it is not known which is best" in command("gc", "-y").out
    assert left(other) == ALL


def test_what_a_resume_would_load_stays_when_the_last_is_damaged(command, record):
    trial = record(SCORES, saved=ALL)
    (trial.dir / "weights-4.bin").write_text("bad")
    command("gc", "-y")
    assert left(trial) == [1, 3, 4]
    with skelly.trial("proj", resume=trial.id):
        assert skelly.restore_checkpoint(lambda path: None) == 4


def test_the_weights_from_before_a_divergence_stay(command, record):
    trial = record([0.9, 0.1, 0.2, float("nan"), float("nan")], saved=ALL)
    command("gc", "-y")
    assert left(trial) == [0, 2, 4]


def test_abandoned_work_that_a_resume_would_revive_stays(command, record):
    trial = record(SCORES, saved=ALL)
    with skelly.trial("proj", resume=trial.id):
        skelly.metric(val_acc=0.0)
    command("gc", "-y")
    assert left(trial) == ALL


def test_nothing_of_a_running_trial_or_one_with_a_damaged_record_goes(command, record):
    damaged = record(SCORES, saved=ALL)
    (damaged.dir / "records/checkpoint-1-2.json").write_text("")
    with skelly.trial("proj") as running:
        for iteration in ALL:
            skelly.metric(val_acc=SCORES[iteration])
            save(running, iteration, monitor="val_acc")
        assert "it is running" in command("gc", "-y").out
    assert left(running) == left(damaged) == ALL


def test_only_leftovers_that_nobody_is_writing_go(command, record):
    trial = record(SCORES)
    old = [trial.dir / ".tmp-00000000000a.json", Path("proj/.tmp-00000000000b.backup")]
    fresh = Path("proj/trials/.tmp-00000000000c")
    fresh.mkdir()
    for path in old:
        path.write_text("draft")
        os.utime(path, (0, 0))
    noted = command("check")
    assert noted.code == 0 and "no damage, 2 notes" in noted.prose
    assert "2 leftovers, freeing 10 B" in command("gc", "-y").out
    assert fresh.exists() and not any(path.exists() for path in old)


def test_nothing_goes_through_a_link(command, record):
    outside = record(SCORES, saved=ALL, project="other")
    with skelly.trial("proj") as trial:
        (trial.dir / "saved").mkdir()
        for iteration in ALL:
            skelly.metric(val_acc=SCORES[iteration])
            (trial.dir / f"saved/{iteration}.pt").write_text(str(iteration))
            skelly.save_checkpoint(f"saved/{iteration}.pt", iteration=iteration)
    shutil.move(trial.dir / "saved", "scratch")
    (trial.dir / "saved").symlink_to(Path("scratch").absolute())
    Path("proj/trials", outside.id).symlink_to(outside.dir)
    assert "nothing to free" in command("gc", "-y").out
    assert len(os.listdir("scratch")) == 5 and left(outside) == ALL
