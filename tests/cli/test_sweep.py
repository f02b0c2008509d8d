import json
from pathlib import Path

import pytest

ARGPARSE = """
    import os
    import skelly

    def add_args(parser):
        parser.add_argument("--lr", type=float, default=0.1, help="the rate")
        parser.add_argument("--code", default="a")

    def train(args):
        assert "SKELLY_SWEEP_JOB" not in os.environ
        skelly.metric(loss=1 / args.lr)

    def postprocess(project):
        print("postprocessed")
        with open("postprocessed", "a") as file:
            file.write("x")

    if __name__ == "__main__":
        skelly.supply_args(add_args)
        skelly.supply_postprocess(postprocess)
        skelly.execute(train)
"""
DECORATED = """
    import skelly

    @skelly.experiment
    def train(lr: float = 0.1):
        skelly.metric(loss=lr)
"""


def trials():
    paths = Path("proj/trials").glob("[!.]*/trial.json")  # A hidden folder is about to be renamed.
    return [json.loads(path.read_text()) for path in sorted(paths)]


def outcomes():
    return sorted((each["params"]["lr"], each["status"]) for each in trials())


def test_a_metric_that_no_trial_logged_is_pointed_out(script, cli):
    done = cli("sweep", script(DECORATED), "--grid", "lr=1", "--metric", "los")
    assert done.returncode == 0
    assert "Sweeping 1 trial into" in done.stderr
    assert "could not be ranked by --metric los" in done.stderr


def test_a_sweep_postprocesses_once_and_reports_a_failure(script, cli):
    done = cli("sweep", script(ARGPARSE), "--grid", "lr=0,1,2", "--code", "012", "--jobs", "2")
    assert done.returncode == 1, done.stderr
    assert outcomes() == [(0, "failed"), (1, "completed"), (2, "completed")]
    assert {each["params"]["code"] for each in trials()} == {"012"}
    assert all("space" in each["launch"]["sweep"] for each in trials())
    assert Path("postprocessed").read_text() == "x"


def test_nothing_is_postprocessed_if_nothing_completed(script, cli):
    assert cli("sweep", script(ARGPARSE), "--grid", "lr=0").returncode == 1
    assert not Path("postprocessed").exists()


def test_a_config_makes_the_script_itself_sweep(script, python, cli):
    Path("c.yaml").write_text("lr: {grid_search: [1, 2]}")
    path = script(ARGPARSE)
    assert python(path, "--config", "c.yaml").returncode == 0
    assert cli("run", path, "--config", "c.yaml").returncode == 0
    assert outcomes() == [(1, "completed"), (2, "completed")]


def test_a_swept_trial_resumes_and_reruns_without_its_config(script, cli):
    Path("c.yaml").write_text("lr: {grid_search: [2]}\ncode: 012")
    cli("sweep", script(ARGPARSE), "--config", "c.yaml", "--grid", "seed=5")
    Path("c.yaml").unlink()
    for command in (["run", "--resume", "last"], ["rerun", "last"]):
        done = cli(*command)
        assert done.returncode == 0, done.stderr
    first, again = trials()
    assert len(first["attempts"]) == 2
    assert first["params"] == again["params"]
    assert (again["params"]["code"], again["params"]["seed"]) == ("012", 5)
    assert "sweep" not in again["launch"]


def test_a_dry_run_says_what_is_done_and_writes_nothing(script, cli):
    command = ["sweep", script(DECORATED), "--grid", "lr=1,2,2.0", "--dry_run"]
    assert "2 new, 1 repeat" in cli(*command).stdout
    assert not Path("proj").exists()
    cli("run", "train.py", "--lr", "1")
    before = sorted(Path("proj").rglob("*"))
    lines = cli(*command).stdout.splitlines()
    assert [line.split() for line in lines[:2]] == [["done", "lr=1"], ["new", "lr=2"]]
    assert sorted(Path("proj").rglob("*")) == before


def test_a_dry_run_lists_only_the_draws_that_are_certain(script, cli):
    Path("c.yaml").write_text("lr: {uniform: [0, 1]}")
    command = ["sweep", script(DECORATED), "--config", "c.yaml", "--samples"]
    assert cli(*command, "1").returncode == 0
    assert "1 done, 2 new" in cli(*command, "3", "--dry_run").stdout
    shown = cli(*command, "3", "--dry_run", "--search", "tpe", "--metric", "loss").stdout
    assert "1 done, 2 to be chosen" in shown


@pytest.mark.parametrize("target", ["sub/train.py", "sub/train.py:train"])
def test_a_decorated_function_needs_no_main_block(script, cli, target):
    script(DECORATED, "sub/train.py")
    done = cli("sweep", target, "--seeds", "2", "--jobs", "2")
    assert done.returncode == 0, done.stderr
    assert sorted(each["params"]["seed"] for each in trials()) == [1, 2]


def test_scripts_of_one_name_do_not_share_trials(script, cli):
    for name in ("a/train.py", "b/train.py"):
        assert cli("sweep", script(DECORATED, name), "--seeds", "1").returncode == 0
    assert [Path(each["launch"]["script"]).parent.name for each in trials()] == ["a", "b"]


def test_help_lists_both_sets_of_flags(script, cli):
    shown = cli("sweep", script(ARGPARSE), "--help").stdout
    assert all(text in shown for text in ("the rate", "--gpus_per_trial", "--remote"))


@pytest.mark.parametrize(
    ("source", "flags", "message"),
    [
        (DECORATED, ["--grid", "lr=1,x"], "'x'"),
        (DECORATED, ["--slurm_partition", "gpu"], "Add --backend slurm"),
        ("import skelly\nwith skelly.trial(): pass", ["--seeds", "2"], "only skelly.trial()"),
    ],
)
def test_a_refusal_leaves_no_project(script, cli, source, flags, message):
    done = cli("sweep", script(source), *flags)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    assert not Path("proj").exists()


@pytest.mark.system
def test_with_no_script_the_classifier_is_swept(cli):
    done = cli("sweep", "--arch", "MLP", "--epochs", "1", "--grid", "lr=0.05")
    assert done.returncode == 0, done.stderr
    assert outcomes() == [(0.05, "completed")]


def test_a_single_run_is_pushed_to_its_end(script, cli, tmp_path):
    done = cli("run", script(DECORATED), "--remote", (tmp_path / "far").as_uri())
    assert done.returncode == 0, done.stderr
    (pushed,) = Path("far").glob("trials/*/trial.json")
    assert json.loads(pushed.read_text())["status"] == "completed"
    assert "remote" not in trials()[0]["params"]
