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
    with pytest.raises(skelly.SkellyError, match="'twin'") as raised:
        project.trial("twin")
    assert raised.value.kind == "ambiguous"
    with pytest.raises(skelly.SkellyError, match="Did you mean 'baseline'"):
        project.trial("baselin3")


ASKERS = {
    "trial": lambda project, reference: project.trial(reference).id,
    "metrics": lambda project, reference: project.metrics(trials=[reference])["trial_id"].item(),
}


@pytest.mark.parametrize("ask", ASKERS.values(), ids=ASKERS)
def test_another_projects_directory_never_stands_for_a_trial_of_this_one(logged, ask):
    own, foreign = logged("acc", [0.1]), logged("acc", [0.9], project="other")
    namesake = shutil.copytree(foreign.dir, Path("other/trials", own.id))
    project = skelly.Project("proj")
    for directory in (foreign.dir, namesake):
        with pytest.raises(skelly.SkellyError, match=r"own project.*other") as raised:
            ask(project, directory)
        assert raised.value.kind == "no_trial"
    Path("alias").symlink_to("proj")
    assert ask(project, f"alias/trials/{own.id}") == own.id
    Path("proj/trials", foreign.id).symlink_to(foreign.dir)
    assert ask(project, foreign.dir) == foreign.id


@pytest.mark.parametrize("ask", ASKERS.values(), ids=ASKERS)
def test_a_reference_to_an_unreadable_trial_says_what_is_wrong(logged, ask):
    logged("acc", [0.1])
    broken = logged("acc", [0.9])
    (broken.dir / "trial.json").write_text("{")
    for reference in (broken.id, broken.id[-6:], broken.dir):
        with pytest.raises(skelly.SkellyError, match=broken.id) as raised:
            ask(skelly.Project("proj"), reference)
        assert raised.value.kind == "damaged"


def test_projects_merge_and_shrink_by_moving_folders(logged, sql):
    kept, removed = logged("acc", [0.1]), logged("acc", [0.9])
    foreign = logged("acc", [0.5], project="other")
    project = skelly.Project("proj")
    assert project.best("acc").trial_id == removed.id
    shutil.rmtree(removed.dir)
    shutil.copytree("other/trials", "proj/trials", dirs_exist_ok=True)
    assert project.trials()["trial_id"].tolist() == [kept.id, foreign.id]
    assert sql("SELECT value FROM metrics ORDER BY trial_id") == [(0.1,), (0.5,)]
