"""What sweeps and `resume="auto"` make of an edit to the code."""

import json
import shutil
from pathlib import Path

import pytest

import skelly
from skelly.errors import SkellyError
from skelly.folder.project_dir import ProjectDir

TRAIN = """
    import os
    import skelly
    import model

    @skelly.experiment
    def train(lr: float = 0.1):
        skelly.metric(loss=model.score(lr))
        assert str(lr) != os.environ.get("FAIL")

    if __name__ == "__main__":
        skelly.execute(train)
"""
GRID = ("sweep", "train.py", "--grid", "lr=0.1,0.2")
PLAN = ("--dry_run", "--format", "json")


@pytest.fixture
def edit(script, monkeypatch):
    """Write the model, which the script imports."""
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # Edits come within a second.
    script(TRAIN)

    def write(best, comment="", name="model.py"):
        script(f"def score(lr):\n    return abs(lr - {best})  # {comment}\n", name)

    write(0)
    return write


def records():
    return list(ProjectDir("proj").records().values())


def states(result):
    assert result.returncode == 0, result.stderr
    return [point["state"] for point in json.loads(result.stdout)["points"]]


def test_a_sweep_warns_of_an_edit_and_the_flag_runs_its_points_anew(cli, edit):
    cli(*GRID, env={"FAIL": "0.2"})
    edit(0, "only a comment")
    same = cli(*GRID, "--fresh_code", *PLAN)
    assert (states(same), same.stderr) == (["done", "resume"], "")
    edit(1)
    plain = cli(*GRID, *PLAN)
    assert states(plain) == ["done", "resume"]
    assert json.loads(plain.stdout)["changed_files"] == ["model.py"]
    assert plain.stderr.count("model.py") == plain.stderr.count("--fresh_code") == 1
    assert states(cli(*GRID, "--fresh_code", *PLAN)) == ["new", "new"]
    for flags in (["--fresh_code"], ["--fresh_code"], []):
        result = cli(*GRID, *flags)
        assert (result.returncode, "warning" in result.stderr) == (0, False), result.stderr
        assert [each.status for each in records()] == ["completed", "failed", *["completed"] * 2]
    assert {len(each.attempts) for each in records()} == {1}


def test_a_reserved_trial_that_went_on_with_other_code_is_not_handed_back(cli, edit):
    sweep = ("sweep", "train.py", "--grid", "lr=0.1")
    cli(*sweep, "--fresh_code", env={"FAIL": "0.1"})
    edit(1)
    cli(*sweep)
    edit(0)
    assert cli(*sweep, "--fresh_code").returncode == 0
    assert [len(each.attempts) for each in records()] == [2, 1]


def test_a_search_goes_on_only_from_the_draws_of_the_present_code(cli, edit):
    Path("c.yaml").write_text("lr: {uniform: [0, 1]}")
    sweep = ("sweep", "train.py", "--config", "c.yaml", "--samples", 1)
    cli(*sweep)
    # As if TPE had chosen it, from what the old code scored.
    with ProjectDir("proj").trial(records()[0].id).updating() as record:
        record.launch.sweep["draw"] = [0.125]
        record.params["lr"] = 0.125

    def planned(*flags):
        [point] = json.loads(cli(*sweep, *flags, *PLAN).stdout)["points"]
        return point["state"], point["values"]["lr"] == 0.125

    assert planned("--fresh_code") == ("done", True)
    edit(1)
    assert planned() == ("done", True)
    assert planned("--fresh_code") == ("new", False)


def test_a_file_that_only_the_running_trial_finds_is_part_of_the_code(cli, script, edit):
    late = """
        import sys
        def score(lr):
            sys.path.insert(0, "work/third-party")
            return __import__("late").score(lr)
    """
    script(TRAIN, "work/train.py")
    script(late, "work/model.py")
    edit(0, name="work/third-party/late.py")
    sweep = ("sweep", "work/train.py", "--grid", "lr=0.1", "--fresh_code")
    assert cli(*sweep).returncode == 0
    assert "third-party/late.py" in records()[0].provenance["source"]["files"]
    assert states(cli(*sweep, *PLAN)) == ["done"]
    edit(1, name="work/third-party/late.py")
    assert states(cli(*sweep, *PLAN)) == ["new"]


def test_another_way_of_launching_is_no_change(cli, script, edit):
    script(
        TRAIN.replace("import model", "model = __import__(os.path.basename('model'))"), "a/train.py"
    )
    edit(0, name="a/model.py")
    assert cli("run", "a/train.py").returncode == 0  # With the current folder on its path.
    planned = cli("sweep", "a/train.py", "--grid", "lr=0.1", "--fresh_code", *PLAN)
    assert states(planned) == ["done"]


def test_resume_auto_says_so_once_and_the_flag_starts_a_trial(python, edit):
    auto = ("train.py", "--resume", "auto")
    python(*auto, env={"FAIL": "0.1"})
    edit(1)
    resumed = python(*auto).stderr
    assert resumed.count("model.py") == resumed.count("--fresh_code") == 1
    edit(2)
    skipped = python(*auto).stderr
    assert skipped.count("model.py") == skipped.count("--fresh_code") == 1
    assert len(records()) == 1
    for _ in range(2):
        assert "warning" not in python(*auto, "--fresh_code").stderr
        assert len(records()) == 2


def test_unknown_code_counts_only_without_the_flag(python, edit):
    auto = ("train.py", "--resume", "auto")
    python(*auto)
    shutil.rmtree(ProjectDir("proj").trial(records()[0].id).source(1))
    edit(1)
    assert "warning" not in python(*auto).stderr
    assert python(*auto, "--fresh_code", env={"SKELLY_SNAPSHOT": "0"}).returncode == 2
    assert len(records()) == 1
    python(*auto, "--fresh_code")
    assert len(records()) == 2


@pytest.mark.parametrize(
    "body",
    [
        "with skelly.trial(resume='auto', fresh_code=True): pass",
        "skelly.experiment(lambda: None)(resume='auto', fresh_code=True)",
        "skelly.experiment(fresh_code=True)(lambda **kw: None)(resume='auto')",
    ],
)
def test_blocks_and_calls_take_it_as_an_argument(python, script, edit, body):
    script(f"import skelly, model\nfor _ in range(2):\n    {body}\n")
    for count in (1, 2):
        edit(count)
        assert python("train.py").returncode == 0
        assert len(records()) == count


def test_a_functions_own_keyword_keeps_its_meaning():
    assert skelly.experiment(lambda fresh_code: fresh_code)(fresh_code=3) == 3
    assert skelly.experiment(lambda **given: given)(fresh_code=3) == {"fresh_code": 3}


@pytest.mark.parametrize(
    ("declare", "flags"),
    [
        (lambda p: p.add_argument("--fresh_code", type=int), ["--fresh_code", "3"]),
        (lambda p: p.add_argument("--fresh-code", dest="x", type=int), ["--fresh_code", "3"]),
        (lambda p: p.set_defaults(fresh_code=3), []),
    ],
)
def test_a_scripts_own_flag_keeps_its_meaning(declare, flags):
    skelly.supply_args(declare)
    assert 3 in skelly.execute(lambda args: vars(args), flags).values()


def test_it_is_refused_where_it_could_mean_nothing(python, edit):
    assert python("train.py", "--fresh_code").returncode == 2
    with pytest.raises(SkellyError) as caught:
        skelly.trial(resume="last", fresh_code=True)
    assert caught.value.kind == "conflict"
    assert not Path("proj").exists()
