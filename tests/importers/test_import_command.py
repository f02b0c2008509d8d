"""`skelly import` as a whole: finding runs, and the account that it gives."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import skelly
from skelly.cli.main import main

HISTORY = "epoch,loss\n0,0.5\n1,0.25\n"


def write(path, text=HISTORY):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def names():
    return sorted(skelly.Project("proj").trials()["name"])


def test_it_says_what_came_in_and_then_that_nothing_is_new(imported, sql):
    write("logs/a/history.csv")
    write("logs/b/history.csv", HISTORY + "2,0.125\n")
    write("logs/b/model.pt", "weights")
    first = imported("logs")
    assert first.code == 0
    assert "2 new trials, 5 rows added" in first.out
    assert "Not recognised as a run: logs/b/model.pt" in first.out
    assert sql("SELECT count(*) FROM metrics WHERE name = 'loss'") == [(5,)]
    again = imported("logs")
    assert (again.code, "2 trials already here" in again.out) == (0, True)
    assert len(again.project.metrics()) == 5


def test_json_lists_each_trial(imported):
    write("run.csv")
    account = json.loads(imported("run.csv", "--format", "json").out)
    (trial,) = account["trials"]
    assert (trial["name"], trial["change"], trial["rows"]) == ("run", "new", 2)
    assert skelly.Project(account["project"]).trial("run").id == trial["trial_id"]


def test_json_says_what_did_not_come_in(imported):
    write("logs/model.pt", "weights")
    write("logs/run.csv")
    write("cut.jsonl", '{"step": 0, "loss": 1}\n{"step": 1, "lo')
    account = json.loads(imported("logs", "cut.jsonl", "--format", "json").out)
    (skipped,) = account["skipped"]
    assert "line 2" in skipped.pop("reason")
    assert skipped == {"source": str(Path("cut.jsonl").absolute()), "failed": True}
    assert account["unknown_files"] == [str(Path("logs/model.pt").absolute())]


def test_one_bad_file_fails_the_command_but_not_the_others(imported):
    write("good.csv")
    write("cut.jsonl", '{"step": 0, "loss": 1}\n{"step": 1, "lo')
    result = imported("cut.jsonl", "good.csv")
    assert result.code == 1
    assert "cut.jsonl" in result.err
    assert names() == ["good"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["nowhere"], "There is no file or folder"),
        (["empty"], "Found no run in empty"),
        (["https://tracker.invalid/run"], "not on this machine"),
        (["run.csv", "--encoding", "klingon"], "'klingon' is not a text encoding"),
        (["run.csv", "--separator", ";;"], "must be one character"),
    ],
)
def test_a_mistake_is_named_and_makes_no_project(imported, words, message):
    os.mkdir("empty")
    write("run.csv")
    result = imported(*words)
    assert result.code != 0
    assert message in result.err
    assert not Path("proj").exists()


def test_a_project_is_not_a_source(imported, logged, capsys):
    logged("loss", [1.0], project="other")
    assert "is a skelly project already" in imported("other").err
    write("logs/run.csv")
    assert main(["import", "logs", "--project", "logs"]) == 2
    assert os.listdir("logs") == ["run.csv"]


def test_projects_environments_and_link_loops_under_the_source_are_passed_over(imported):
    write("logs/run.csv")
    write("env/pyvenv.cfg", "")
    write("env/sample.csv")
    os.symlink("..", "logs/up")
    os.symlink("logs", "latest")
    os.symlink("gone", "logs/broken.csv")
    os.mkfifo("logs/pipe.csv")
    for _ in range(2):
        assert imported(".").code == 0
        assert names() == ["logs/run"]


def test_imports_at_once_make_each_trial_once():
    for number in range(20):
        write(f"logs/{number}.csv", f"epoch,loss\n0,{number}.5\n")
    command = [sys.executable, "-m", "skelly", "import", "logs"]
    processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert names() == sorted(map(str, range(20)))


def test_a_hostile_name_stays_text(imported):
    write("logs/run.csv")
    write("logs/\x1b[2Jx.bin")
    out = imported("logs").out
    assert "logs/\\x1b[2Jx.bin" in out and "\x1b" not in out


def test_an_imported_trial_says_where_it_is_from_and_cannot_be_rerun(imported, cli):
    write("run.csv")
    imported("run.csv")
    assert "run.csv" in cli("show", "run").stdout
    rerun = cli("rerun", "run")
    assert (rerun.returncode != 0, "imported" in rerun.stderr) == (True, True)
    with skelly.trial("proj", resume="auto") as trial:
        assert not trial.already_completed


def test_an_export_with_no_rows_says_so(imported):
    write("empty.csv", "trial_id,iteration,logged_at,loss\n")
    done = imported("empty.csv")
    assert done.code == 1 and "it has no rows" in done.err
