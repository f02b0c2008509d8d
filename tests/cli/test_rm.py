import io
import os
import shutil
from pathlib import Path

import pytest

import skelly


class Terminal(io.StringIO):
    def isatty(self):
        return True


def left():
    return sorted(os.listdir("proj/trials"))


def test_several_trials_go_from_the_folder_and_the_database(command, record, sql):
    a, b, c, d = (record([0.5], name=name) for name in "wxyz")
    result = command("rm", "proj", "w", b.id[-6:], c.dir, "--yes")
    assert all(trial.id in result.out for trial in (a, b, c))
    assert left() == [d.id]
    assert sql("SELECT DISTINCT trial_id FROM metrics") == sql("SELECT trial_id FROM trials")
    assert sql("SELECT trial_id FROM trials") == [(d.id,)]


def test_where_chooses_and_a_shared_database_is_published(command, record, sql, monkeypatch):
    kept, _ = record([0.5], {"lr": 0.1}), record([0.5], {"lr": 1.0})
    monkeypatch.setenv("SKELLY_SHARED_FS", "1")
    assert command("rm", "--where", "lr > 0.5", "-y").code == 0
    assert left() == [kept.id] and sql("SELECT trial_id FROM trials") == [(kept.id,)]


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["last", "--dry_run", "--yes"], 0),
        (["last"], 2),
        (["--yes"], 2),
        (["proj", "--yes"], 2),
        (["", "--yes"], 1),
        (["last", "nonesuch", "--yes"], 1),
        (["last", "--where", "lr > 0", "--yes"], 2),
    ],
)
def test_nothing_goes_without_a_clear_request(command, record, monkeypatch, arguments, code):
    trial = record([0.5], {"lr": 1})
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    assert command("rm", *arguments).code == code
    assert command("rm", "--where", "", "--yes").code != 0
    assert left() == [trial.id]


@pytest.mark.parametrize(("answer", "remaining"), [("y\n", 0), ("n\n", 1), ("\n", 1)])
def test_it_lists_then_asks(command, record, monkeypatch, answer, remaining):
    trial = record([0.5])
    monkeypatch.setattr("sys.stdin", Terminal(answer))
    result = command("rm", "last")
    assert trial.id in result.out and "Delete 1 trial" in result.err + result.out
    assert len(left()) == result.code == remaining


def test_a_running_trial_stops_the_whole_request_even_with_its_record_damaged(command, record):
    done = record([0.5])
    with skelly.trial("proj") as running:
        assert "is running" in command("rm", done.id, running.id, "-y").err
        intact = (running.dir / "trial.json").read_bytes()
        (running.dir / "trial.json").write_text("{")
        assert "is running" in command("rm", done.id, running.id, "-y").err
        (running.dir / "trial.json").write_bytes(intact)
    assert left() == [done.id, running.id]


def test_a_damaged_trial_can_be_removed(command, record, sql):
    trial = record([0.5])
    (trial.dir / "trial.json").write_text("{")
    assert "unreadable" in command("rm", trial.id[-6:], "-y").out
    assert left() == sql("SELECT * FROM trials") == []


def test_a_failed_deletion_leaves_no_half_trial(command, record, sql, monkeypatch):
    record([0.5])

    def fail(path):
        (path / "metrics.jsonl").unlink()
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(shutil, "rmtree", fail)
    assert "files remain" in command("rm", "last", "-y").err
    assert sql("SELECT * FROM trials") == [] and skelly.Project("proj").trials().empty


def test_links_are_never_followed(command, record):
    outside, inside = record([0.5], project="other"), record([0.5])
    (inside.dir / "data").symlink_to(outside.dir)
    Path("proj/trials", outside.id).symlink_to(outside.dir)
    assert command("rm", inside.id, f"proj/trials/{outside.id}", "-y").code == 0
    assert left() == []
    os.rmdir("proj/trials")
    os.symlink(outside.dir.parent, "proj/trials")
    assert "link out of the project" in command("rm", "last", "-y").err
    assert skelly.Project("other").best().value == 0.5


@pytest.mark.parametrize("words", [["rm", "--yes"], ["gc", "--yes"], ["tag", "--add", "old"]])
@pytest.mark.parametrize("slip", ["optimizer adam", "com", "'adam'"])
def test_what_changes_trials_never_searches_for_a_word(command, words, slip):
    for optimizer in ("adam", "adamw"):
        with skelly.trial("proj", {"optimizer": optimizer}):
            skelly.metric(loss=1.0)
    assert len(skelly.Project("proj").trials(where=slip)) == 2
    done = command(*words, "--where", slip)
    assert done.code != 0 and "does not search" in done.err
    assert [list(tags) for tags in skelly.Project("proj").trials()["tags"]] == [[], []]
