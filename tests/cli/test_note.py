"""Notes, from the command line and from a script, and wherever they are shown."""

import pickle
from datetime import datetime, timezone

import pytest

import skelly


def texts():
    return [note.text for note in skelly.Project("proj").trial("last").notes]


def test_notes_are_dated_and_in_order_however_they_were_added(command):
    before = datetime.now(timezone.utc)
    with skelly.trial("proj") as trial:
        trial.note("from the script")
        assert command("note", "last", "while it runs").code == 0
        pickle.loads(pickle.dumps(trial)).note("from a worker")
    record = (trial.dir / "trial.json").read_bytes()
    with skelly.reopen(trial.dir) as reopened:
        reopened.note("again")
    assert command("note", trial.dir, "again").code == 0
    added = command("note", "proj", "last", "--format", "json", "--", "-1 is best\n").json()
    expected = ["from the script", "while it runs", "from a worker", "again", "again", "-1 is best"]
    assert texts() == expected
    notes = skelly.Project("proj").trial("last").notes
    assert before <= notes[0].written_at <= notes[-1].written_at <= datetime.now(timezone.utc)
    assert added.pop("trial_id") == trial.id
    assert command("show", "last", "--format", "json").json()["notes"][-1] == added
    assert (trial.dir / "trial.json").read_bytes() == record
    assert command("check").code == 0


def test_a_note_is_shown_as_text_without_its_secret(command, record):
    record([0.5])
    secret = "hf_" + "aB3d" * 9
    assert "secret" in command("note", "last", f"<b>\x1b[2J\nused {secret}").err
    shown, html = command("show", "last").out, skelly.Project("proj").trial("last")._repr_html_()
    assert "<b>\\x1b[2J\n" in shown and "&lt;b&gt;\\x1b[2J<br>used" in html
    assert secret not in shown + html + texts()[0]


@pytest.mark.parametrize(
    "words",
    [
        ["last"],
        ["proj", "last"],
        ["last", " "],
        ["last", "not", "quoted"],
        ["last", "not", "in", "quotes"],
        ["nobody", "text"],
    ],
)
def test_a_bad_request_adds_nothing(command, record, words):
    record([0.5])
    result = command("note", *words)
    assert result.code != 0 and result.err
    assert texts() == []


@pytest.mark.parametrize("text", ["", None, 0.5])
def test_a_note_needs_text(text):
    with skelly.trial("proj") as trial, pytest.raises(skelly.SkellyError):
        trial.note(text)
    assert texts() == []


def test_other_ranks_add_no_double(record, monkeypatch):
    trial = record([0.5])
    monkeypatch.setenv("WORLD_SIZE", "2")
    for rank in "01":
        monkeypatch.setenv("RANK", rank)
        with skelly.reopen(trial.dir) as reopened:
            reopened.note("once")
    assert texts() == ["once"]


def test_a_note_that_cannot_be_written_fails_the_command_and_not_the_trial(command, capsys):
    with skelly.trial("proj") as trial:
        (trial.dir / "records").write_text("in the way")
        trial.note("lost")
        assert "Cannot record the note 'lost'" in capsys.readouterr().err
        assert command("note", "last", "lost").code == 1
        (trial.dir / "records").unlink()
    assert skelly.Project("proj").trial("last").status == "completed"


@pytest.mark.parametrize("damage", ["", "[]", '{"written_at": "2026-01-01", "text": 1}'])
def test_a_damaged_note_does_not_hide_the_rest(record, capsys, damage):
    trial = record([0.5])
    trial.note("sound")
    (trial.dir / "records/note-1-0a.json").write_text(damage)
    assert texts() == ["sound"]
    assert "note-1-0a.json" in capsys.readouterr().err
