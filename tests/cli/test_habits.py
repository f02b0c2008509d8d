"""What every command does alike: JSON, colour, progress and closed pipes."""

import io
import json
import os
import re
import sys
from pathlib import Path

import pytest

from skelly.cli import progress
from skelly.cli.main import main

PRINTING = [
    "report",
    "ls",
    "show best",
    "diff best last",
    "sql SELECT(1)",
    "check",
    "tag best",
    "rm best --dry_run",
    "gc --dry_run",
    "sync proj copy --dry_run",
]


@pytest.fixture
def trials(record):
    return [record([0.1, 0.9, 0.2], {"lr": 1}, saved=[0, 1, 2]), record([0.5], {"lr": 2})]


@pytest.fixture
def terminal(command, monkeypatch):
    """Make both streams pass for a colour terminal, and all work for long."""
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setattr(progress, "_QUIET_S", -1)

    def run(*arguments):
        for stream in (sys.stdout, sys.stderr):
            monkeypatch.setattr(stream, "isatty", lambda: True)
        return command(*arguments)

    return run


def has_colour(result):
    codes = re.findall(r"\x1b\[([\d;]*)m", result.out + result.err)
    return any(int(part or 0) >= 30 for code in codes for part in code.split(";"))


def test_every_listing_has_json(terminal, trials):
    for line in PRINTING:
        assert terminal(*line.split(), "--format", "json").json(), line


def test_rm_and_tag_as_json(command, trials):
    first = trials[0].id
    tagged = command("tag", "best", "--add", "x", "--format", "json").json()
    assert tagged == [{"trial_id": first, "name": None, "tags": ["x"]}]
    size = sum(path.stat().st_size for path in trials[0].dir.rglob("*") if path.is_file())
    assert command("rm", "best", "--yes", "--format", "json").json() == {
        "dry_run": False,
        "bytes": size,
        "trials": [{"trial_id": first, "name": None, "status": "completed", "bytes": size}],
    }
    assert not trials[0].dir.exists()
    assert command("tag", "--where", "lr > 5", "--format", "json").json() == []
    assert command("rm", "--where", "lr > 5", "--format", "json").json()["trials"] == []
    unasked = command("rm", "last", "--format", "json")
    assert (unasked.code, unasked.out) == (2, "")


def test_gc_as_json(command, trials):
    path = trials[0].dir / "weights-0.bin"
    freed = {"bytes": 3, "files": [{"path": str(path), "bytes": 3}]}
    assert command("gc", "--dry_run", "--format", "json").json() == {"dry_run": True} | freed
    assert command("gc", "--yes", "--format", "json").json() == {"dry_run": False} | freed
    assert not path.exists()
    assert command("gc", "--format", "json").json()["files"] == []


def test_sync_as_json(command, trials):
    document = command("sync", "proj", "copy", "--format", "json").json()
    listed = {
        Path("copy/trials", trial["trial_id"], file["path"]): file["bytes"]
        for trial in document["trials"]
        for file in trial["files"]
    }
    sizes = {p: p.stat().st_size for p in Path("copy").rglob("*") if p.is_file()}
    # The best weights cross once, as the checkpoint.
    [best] = Path("copy").rglob("best.ckpt")
    assert (sizes[best], listed) == (3, sizes | {best: 0})
    assert document["bytes"] == sum(listed.values())


def test_a_sweeps_plan_as_json(command, cli):
    command("init")
    words = ["sweep", "train.py", "--grid", "lr=0.1,0.3", "--format", "json"]
    assert json.loads(cli(*words, "--dry_run").stdout) == {
        "project": str(Path("proj").absolute()),
        "backend": "local",
        "points": [{"state": "new", "values": {"lr": lr}} for lr in (0.1, 0.3)],
        "undecided": 0,
        "changed_files": [],
    }
    assert "--dry_run" in cli(*words).stderr
    assert not Path("proj").exists()


@pytest.mark.parametrize(
    ("line", "label"),
    [
        ("check", "Checking"),
        ("gc --dry_run", "Examining"),
        ("sync proj copy --dry_run", "Syncing"),
        ("export out.csv", "Exporting"),
    ],
)
def test_long_work_has_a_bar_on_a_terminal_only(
    command, terminal, trials, monkeypatch, line, label
):
    monkeypatch.setattr("skelly.exporters.tables._CELLS_PER_BATCH", 0)
    monkeypatch.setattr("skelly.exporters.tables._MIN_ROWS_PER_BATCH", 2)
    assert command(*line.split()).err == ""
    shown = terminal(*line.split())
    assert label in shown.err
    assert has_colour(shown)


def test_no_color(terminal, trials, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    for line in [*PRINTING, "plot", "export out.csv", "--help"]:
        result = terminal(*line.split())
        assert result.code == 0
        assert not has_colour(result), line


@pytest.mark.parametrize("buffered", [True, False])
def test_a_closed_pipe_is_quiet(trials, capsys, monkeypatch, buffered):
    lines = [*PRINTING, *(f"{line} --format json" for line in PRINTING), "plot", "watch", "index"]
    lines += [f"export - --format {kind}" for kind in ("csv", "jsonl", "parquet")]
    for line in [*lines, "completion zsh", "init", "--help", "--version"]:
        reading, writing = os.pipe()
        os.close(reading)
        with (
            open(writing, "wb", buffering=-1 if buffered else 0) as pipe,
            io.TextIOWrapper(pipe, "utf-8", write_through=not buffered) as stream,
            monkeypatch.context() as patch,
        ):
            patch.setattr(sys, "stdout", stream)
            assert main(line.split()) == 141, line
        assert "error" not in capsys.readouterr().err.lower(), line


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_sweep_obeys_no_color(command, cli, no_color):
    command("init")
    env = {"NO_COLOR": no_color, "FORCE_COLOR": "1", "TERM": "xterm-256color"}
    done = cli("sweep", "train.py", "--grid", "epochs=1", env=env)
    assert done.returncode == 0
    assert ("\x1b[1m" in done.stderr) is not bool(no_color)
