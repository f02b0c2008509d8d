"""Media fit format 1: releases that know none read the same numbers, and call nothing damaged.

`media-revision-0001` is what `write` wrote, with the database that the first release then made.
"""

import io
import json
import shutil
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest

import skelly
from skelly.cli.main import main
from skelly.index.index import Index

REPOSITORY = Path(__file__).parents[2]
RELEASES = ["8802457", "083ded9"]
READ = """
import json, skelly
project = skelly.Project("proj")
best = project.best("loss")
rows = project.metrics(["loss", "said"]).drop(columns=["trial_id", "logged_at"])
print(json.dumps([rows.to_csv(), list(project.trials()), best.value, best.checkpoint.read_text()]))
print(hasattr(project, "media"))
"""


def write():
    def epoch(number, loss):
        shot = skelly.Image(np.full((2, 2), number, np.uint8), caption=f"shot {number}")
        skelly.metric(iteration=number, w=skelly.Histogram([number, np.nan], bins=2))
        skelly.metric(iteration=number, loss=loss, said="hello", sample=[shot, shot])
        (weights := skelly.trial_dir() / f"weights-{number}").write_text(str(loss))
        skelly.save_checkpoint(weights, iteration=number, monitor="loss")
        skelly.metric(iteration=number, rollouts=skelly.Table([{"shot": shot}]))

    with skelly.trial("proj", name="media") as trial:
        epoch(0, 0.5)
        skelly.metric(iteration=1, abandoned=skelly.Histogram([1]))
    with skelly.trial("proj", resume=trial.id):
        epoch(skelly.restore_checkpoint(lambda path: None), 0.25)
    with skelly.reopen(trial.dir, replace=["w"]):
        skelly.metric(iteration=1, w=skelly.Histogram([5], bins=1))
    with skelly.trial("proj", name="plain"):
        skelly.metric(loss=1.0, said="plain", flag=True)


def assert_reads_whole(monkeypatch):
    monkeypatch.setattr(Index, "_explain", lambda _, error: pytest.fail(str(error)))
    project = skelly.Project("proj")
    assert list(project.media()["name"]) == ["w", "sample", "sample", "rollouts"] * 2
    assert list(project.table("w").query("iteration == 1")["count"]) == [1]
    assert list(project.metrics()["loss"]) == [0.5, 0.25, 1.0]
    assert project.best("loss").checkpoint.read_text() == "0.25"
    assert main(["check", "proj"]) == 0


def test_media_that_an_older_release_passed_over_are_indexed(sql, monkeypatch):
    shutil.copytree(Path(__file__).with_name("media-revision-0001"), "proj")
    assert sql("SELECT * FROM alembic_version") == [("0001",)]
    assert sql("SELECT row_count FROM trials ORDER BY name") == [(6,), (1,)]
    assert_reads_whole(monkeypatch)
    assert sql("SELECT row_count FROM trials ORDER BY name") == [(2,), (1,)]
    assert sql("SELECT name, first FROM _media_series WHERE kind = 'text'") == [("said", 0)] * 2


@pytest.mark.system
@pytest.mark.parametrize("commit", RELEASES)
def test_a_release_reads_a_project_with_media(commit, python, cli, monkeypatch):
    command = ["git", "-C", REPOSITORY, "archive", commit, "skelly", "alembic"]
    archive = shutil.which("git") and subprocess.run(command, capture_output=True).stdout
    if not archive:
        pytest.skip("needs the repository's history")
    with tarfile.open(fileobj=io.BytesIO(archive)) as members:
        members.extractall("release", filter="data")
    released = {"env": {"PYTHONPATH": str(Path("release").absolute())}}
    write()
    now = json.loads(python("-c", READ).stdout.splitlines()[0])
    Path("proj/skelly.db").unlink()
    then = python("-c", READ, **released)
    answers, knows_media = then.stdout.splitlines()
    assert (then.stderr, knows_media) == ("", "False")
    rows, columns, *best = json.loads(answers)
    assert (rows, best) == (now[0], now[2:])
    assert set(columns) <= set(now[1])
    assert cli("check", "proj", **released).returncode == 0
    assert cli("gc", "proj", "--yes", **released).returncode == 0
    assert cli("sync", "proj", "copy", **released).returncode == 0
    assert main(["check", "copy"]) == 0
    assert_reads_whole(monkeypatch)
