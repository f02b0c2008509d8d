import json
import os
import shutil
import sqlite3
from pathlib import Path

import pytest

import skelly


def contents():
    files = (path for path in Path("proj").rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def edit_record(trial, change):
    path = trial.dir / "trial.json"
    fields = json.loads(path.read_text())
    change(fields)
    path.write_text(json.dumps(fields))


def edit_journal(trial, change):
    path = trial.dir / "metrics.jsonl"
    path.write_bytes(b"".join(change(path.read_bytes().splitlines(keepends=True))))


def flip_a_byte(path):
    before = path.stat()
    path.write_bytes(b"X" + path.read_bytes()[1:])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def overwrite_a_page(trial):
    with open("proj/skelly.db", "r+b") as file:
        file.seek(4096 * 3)
        file.write(b"\xff" * 4096)


def resumed_with_more_lines(fields):
    kept = {"lines": {"metrics.jsonl": 9}, "checkpoints": []}
    fields["attempts"].append(fields["attempts"][0] | {"number": 2, "kept": kept})


DAMAGE = [
    ("unreadable_trial", "damaged", lambda t: (t.dir / "trial.json").write_text("{")),
    ("unreadable_trial", "No such file", lambda t: (t.dir / "trial.json").unlink()),
    ("unreadable_trial", "Upgrade", lambda t: edit_record(t, lambda r: r.update(format=99))),
    (
        "lost_rows",
        "7 row",
        lambda t: edit_record(t, lambda r: r["attempts"][0].update(lost_rows=7)),
    ),
    ("damaged_lines", "line 2.", lambda t: edit_journal(t, lambda x: [x[0], b"\0\0\n", x[2]])),
    ("torn_line", "Line 4", lambda t: edit_journal(t, lambda x: [*x, x[0][:9]])),
    ("short_journal", "checkpoint of iteration 2", lambda t: edit_journal(t, lambda x: x[:2])),
    ("short_journal", "attempt 2", lambda t: edit_record(t, resumed_with_more_lines)),
    ("missing_journal", "missing", lambda t: (t.dir / "metrics.jsonl").unlink()),
    ("missing_checkpoint", "iteration 0", lambda t: (t.dir / "weights-0.bin").unlink()),
    ("missing_checkpoint", "from best.ckpt", lambda t: (t.dir / "weights-1.bin").unlink()),
    ("changed_checkpoint", "SHA-256", lambda t: flip_a_byte(t.dir / "weights-2.bin")),
    ("wrong_best", "missing", lambda t: (t.dir / "best.ckpt").unlink()),
    ("wrong_best", "holds iteration 0", lambda t: (t.dir / "best.ckpt").write_text("0.1")),
    ("damaged_record", "damaged", lambda t: (t.dir / "records/checkpoint-1-2.json").write_text("")),
    ("damaged_database", "skelly index", lambda t: Path("proj/skelly.db").write_text("x" * 999)),
    ("damaged_database", "skelly index", overwrite_a_page),
]


@pytest.mark.parametrize(("kind", "words", "harm"), DAMAGE)
def test_damage_is_reported_with_its_fix_and_left_as_it_is(command, record, kind, words, harm):
    trial = record([0.1, 0.9, 0.5], saved=(0, 1, 2))
    assert command("check").code == 0
    harm(trial)
    before = contents()
    result = command("check", "proj", "--format", "json")
    (finding,) = result.json()["findings"]
    assert (result.code, result.json()["ok"], finding["kind"]) == (1, False, kind)
    assert finding["trial_id"] == (None if "database" in kind else trial.id)
    table = command("check")
    assert table.code == 1 and words in table.prose and finding["fix"] in table.prose
    assert contents() == before


def test_a_running_trials_unfinished_line_is_not_damage(command):
    with skelly.trial("proj") as trial:
        skelly.metric(loss=1.0)
        with open(trial.dir / "metrics.jsonl", "a") as journal:
            journal.write('{"iteration":1,')
        (trial.dir / ".tmp-0123456789ab.json").touch()
        assert command("check", "--format", "json").json()["findings"] == []


def test_a_script_that_saves_over_its_own_file_has_done_no_damage(command):
    with skelly.trial("proj") as trial:
        for iteration in range(3):
            (trial.dir / "last.pt").write_text(str(iteration))
            skelly.save_checkpoint("last.pt", iteration=iteration)
    assert command("check").prose == "Checked 1 trial and 3 checkpoints: no damage."


@pytest.mark.parametrize("shared", ["0", "1"])
def test_a_hot_database_journal_is_left_for_a_writer_to_undo(command, record, monkeypatch, shared):
    record([0.1], project="live")
    connection = sqlite3.connect("live/skelly.db")
    connection.execute("PRAGMA cache_size = 1")
    connection.execute("INSERT INTO params VALUES ('a', 'b', zeroblob(500000))")
    shutil.copytree("live", "proj")
    connection.close()
    monkeypatch.setenv("SKELLY_SHARED_FS", shared)
    before = contents()
    result = command("check", "--format", "json")
    assert [finding["kind"] for finding in result.json()["findings"]] == ["unchecked_database"]
    assert result.code == 0 and contents() == before


def test_no_database_is_created(command, record):
    record([0.1])
    os.remove("proj/skelly.db")
    assert command("check").code == 0
    assert os.listdir("proj") == ["trials"]
