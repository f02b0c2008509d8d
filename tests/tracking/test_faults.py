import contextlib
import errno
import json
import os
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

import skelly
from skelly.tracking import rows as rows_module


def rows():
    return skelly.Project("proj").metrics()["x"].tolist()


# A limit on file size gives real failed and partial writes, and needs no mount.
LIMITED = """
    import resource, signal, skelly, sys
    from skelly.tracking import rows
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    def limit(size):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
"""


def test_rows_wait_out_a_failing_disk_with_one_warning(python, script):
    done = python(
        script(
            LIMITED
            + """
    with skelly.trial("proj"):
        limit(1000)
        for step in range(100):
            skelly.metric(x=step)
        limit(resource.RLIM_INFINITY)
        skelly.metric(x=100)
    """
        )
    )
    assert (done.returncode, done.stderr.count("metrics.jsonl: File too large")) == (0, 1)
    assert rows() == list(range(101))


def test_past_the_backlog_rows_are_dropped_and_the_gap_is_recorded(python, script, capsys):
    source = """
    import os, time
    rows.MAX_BACKLOG_BYTES = 1000
    with skelly.trial("proj") as trial:
        limit(1000)
        for step in range(100):
            skelly.metric(x=step)
        limit(resource.RLIM_INFINITY)
        while '"lost_rows": 0' in (trial.dir / "trial.json").read_text():
            time.sleep(0.05)
        skelly.metric(x=100)
        os.kill(os.getpid(), signal.SIGKILL)
    """
    python(script(LIMITED + source))
    *early, last = rows()
    assert (early, last) == (list(range(len(early))), 100)
    assert 0 < len(early) < 100
    assert f"{100 - len(early)} row(s) were logged but could not be" in capsys.readouterr().err


@pytest.mark.system
def test_on_a_really_full_disk_training_goes_on(script, private_mounts):

    path = script("""
        import contextlib, os, torch, skelly
        def fill():
            with contextlib.suppress(OSError), open("disk/filler", "ab", buffering=0) as file:
                while True:
                    file.write(bytes(4096))
        with skelly.trial("disk/proj"):
            skelly.metric(iteration=0, loss=9.0)
            first = skelly.save_checkpoint({"w": torch.ones(9)}, iteration=0, monitor="loss")
            fill()
            try:
                skelly.save_checkpoint({"w": torch.ones(99_999)}, iteration=0, keep_last=1)
            except skelly.SkellyError as error:
                assert "No space left" in str(error)
            else:
                raise AssertionError
            for step in range(1, 1000):
                skelly.metric(loss=float(step))
                print("step", step)
            os.remove("disk/filler")
        with skelly.trial("disk/proj"):
            fill()
            for step in range(1000):
                skelly.metric(other=step)
        project = skelly.Project("disk/proj")
        assert len(project.metrics("loss")) == 1000
        assert torch.load(first, weights_only=True)["w"].sum() == 9
        last = project.trial("last")
        assert (last.status, last.attempts[0]["lost_rows"]) == ("completed", 1000)
        """)
    shell = 'mkdir disk && mount -t tmpfs -o size=2m tmpfs disk && exec "$@"'
    command = [*private_mounts, "sh", "-c", shell, "sh", sys.executable, path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


@pytest.mark.system
def test_a_read_only_project_is_read_whole(logged, private_mounts):
    logged("acc", [0.1])
    os.rename("proj/skelly.db", "stale.db")
    logged("acc", [0.9])
    os.replace("stale.db", "proj/skelly.db")
    shell = 'mount -o bind,ro proj proj && exec "$@"'

    def run(*arguments):
        command = [*private_mounts, "sh", "-c", shell, "sh", sys.executable, "-m", "skelly"]
        return subprocess.run([*command, *arguments], capture_output=True, text=True)

    report = run("report", "--format", "json")
    assert (json.loads(report.stdout)["best"]["value"], report.stderr) == (0.9, "")
    assert "Cannot update" in run("index").stderr


def test_a_failed_checkpoint_raises_and_leaves_the_previous_one_whole(monkeypatch):
    import torch

    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with skelly.trial("proj") as trial:
        first = skelly.save_checkpoint({"w": 1}, iteration=0)
        with monkeypatch.context() as patch, pytest.raises(skelly.SkellyError, match="No space"):
            patch.setattr(os, "fsync", full)
            skelly.save_checkpoint({"w": 2}, iteration=1, keep_last=1)
    assert list((trial.dir / "checkpoints").iterdir()) == [first]
    assert torch.load(first, weights_only=True)["w"] == 1


def test_the_journal_is_synced_while_the_trial_runs(monkeypatch, eventually):
    synced = []
    monkeypatch.setattr("skelly.tracking.background._SYNC_INTERVAL_S", 0)
    monkeypatch.setattr(rows_module.os, "fsync", lambda fd: synced.append(os.fstat(fd).st_ino))
    with skelly.trial("proj") as trial:
        assert (trial.dir / "trial.json").stat().st_ino in synced
        skelly.metric(x=1)
        eventually(lambda: (trial.dir / "metrics.jsonl").stat().st_ino in synced)


def test_a_database_that_a_shell_holds_stops_no_writer_and_no_reader(logged, sql, capsys):
    logged("x", [1])
    with contextlib.closing(sqlite3.connect("proj/skelly.db")) as shell:
        shell.execute("BEGIN EXCLUSIVE")
        logged("x", [2])
        assert rows() == [1, 2]
    assert rows() == [1, 2]
    assert sql("SELECT value FROM metrics") == [(1,), (2,)]
    assert capsys.readouterr().err == ""


def test_a_database_deleted_under_a_running_trial_comes_back(sql, eventually):
    with skelly.trial("proj"):
        skelly.metric(x=1)
        assert rows() == [1]
        os.remove("proj/skelly.db")
        skelly.metric(x=2)
    assert sql("SELECT value FROM metrics") == [(1,), (2,)]


@pytest.mark.parametrize(
    "harm",
    [
        lambda data: b"not a database" * 99,
        lambda data: data[:5000],
        lambda data: data[:8192] + b"\xff" * (len(data) - 8192),
    ],
)
def test_a_corrupt_database_is_worked_around_until_index_replaces_it(logged, sql, capsys, harm):
    logged("x", [1])
    database = Path("proj/skelly.db")
    database.write_bytes(harm(database.read_bytes()))
    logged("x", [2])
    assert rows() == [1, 2]
    assert "`skelly index` makes a new one" in capsys.readouterr().err
    skelly.Project("proj").index.refresh()
    assert sql("SELECT value FROM metrics") == [(1,), (2,)]


@pytest.mark.parametrize(
    ("harm", "expected"),
    [
        (lambda lines: [*lines[:2], lines[2][:20]], [0, 1, 9]),
        (lambda lines: [lines[0], b"\0" * 99 + lines[1], b"\xff\n", lines[2]], [0, 2, 9]),
        (lambda lines: [lines[0], b"\0" * 2**25, b"\n", lines[2]], [0, 2, 9]),
    ],
)
def test_damaged_lines_cost_one_warning_and_no_other_row(logged, capsys, harm, expected):
    journal = logged("x", [0, 1, 2]).dir / "metrics.jsonl"
    logged("x", [9])
    journal.write_bytes(b"".join(harm(journal.read_bytes().splitlines(keepends=True))))
    assert rows() == rows() == expected
    assert capsys.readouterr().err.count("torn or damaged") == 1


@pytest.mark.parametrize("content", [b"", b"[]", b'{"format": 1}', b"\xff", None])
def test_a_damaged_trial_file_costs_one_warning_and_no_other_trial(logged, capsys, content):
    file = logged("x", [1]).dir / "trial.json"
    logged("x", [2])
    file.unlink() if content is None else file.write_bytes(content)
    assert rows() == rows() == [2]
    assert capsys.readouterr().err.count("is left out") == 1


def test_a_project_deleted_under_a_running_trial_does_not_stop_it(capsys):
    import shutil

    with skelly.trial("proj"):
        shutil.rmtree("proj")
        skelly.metric(x=1)
        skelly.debug("still here")
    assert "Cannot record" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource")
def test_a_script_that_runs_out_of_descriptors_gets_its_own_error(python):
    code = """
import os, resource, skelly
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
held = []
try:
    with skelly.trial("proj"):
        skelly.metric(loss=1.0)
        while True:
            held.append(os.open(os.devnull, os.O_RDONLY))
except OSError as error:
    print(error.filename == os.devnull)
"""
    done = python("-c", code)
    assert (done.stdout, "Traceback" in done.stderr) == ("True\n", False)
