import shutil
from pathlib import Path

import pytest

import skelly


def test_a_wrong_path_is_explained_and_never_created(logged):
    trial = logged("x", [1], project="runs/lars")
    for path, message in [
        ("runs/lras", r"no project at .*Did you mean .*runs/lars"),
        ("runs", r"not a project.*Did you mean .*runs/lars"),
        (trial.dir, "is one trial"),
        (trial.dir / "trial.json", "is a file"),
    ]:
        with pytest.raises(skelly.SkellyError, match=message):
            skelly.Project(path)
    assert [path.name for path in Path("runs").iterdir()] == ["lars"]


def test_a_trial_is_found_by_id_part_name_best_or_last(logged):
    first = logged("acc", [0.9], name="baseline")
    logged("acc", [0.1], name="twin")
    last = logged("acc", [0.2], name="twin")
    project = skelly.Project("proj")
    for reference in (first.id, first.id[-6:], "baseline", "best"):
        assert project.trial(reference).id == first.id
    assert project.trial("last").id == last.id
    with pytest.raises(skelly.SkellyError, match="any of 2 trials"):
        project.trial("twin")
    with pytest.raises(skelly.SkellyError, match="Did you mean 'baseline'"):
        project.trial("baselin3")


def test_projects_merge_and_shrink_by_moving_folders(logged, sql):
    kept, removed = logged("acc", [0.1]), logged("acc", [0.9])
    foreign = logged("acc", [0.5], project="other")
    project = skelly.Project("proj")
    assert project.best("acc").trial_id == removed.id
    shutil.rmtree(removed.dir)
    shutil.copytree("other/trials", "proj/trials", dirs_exist_ok=True)
    assert project.trials()["trial_id"].tolist() == [kept.id, foreign.id]
    assert sql("SELECT value FROM metrics ORDER BY trial_id") == [(0.1,), (0.5,)]
