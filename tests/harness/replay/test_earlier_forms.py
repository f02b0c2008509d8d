"""Trials that skelly 0.1.0 stored, when it kept an object's text and masked more names."""

import json
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pydantic
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

import skelly
from skelly.folder.names import SWEEPS
from skelly.folder.trial_dir import TrialDir

SCRIPT = """
    from typing import NamedTuple
    import skelly

    class Size(NamedTuple):
        wide: int
        high: int

    class Net:
        def __init__(self, depth):
            self.depth = depth

    @skelly.experiment
    def train(lr=0.1, readout_token="cls", num_secret=100, size=Size(2, 3), net=Net(3)):
        print("using", readout_token, num_secret)
        skelly.metric(loss=lr * len(readout_token))

    if __name__ == "__main__":
        skelly.execute(train)
"""
# As skelly 0.1.0 wrote them for that script, and for its sweep over `lr: {uniform: [0, 1]}`.
STORED = {
    "readout_token": "***",
    "num_secret": "***",
    "size": [2, 3],
    "net": "<__main__.Net object>",
}
SPACE = "c98f21624dc82b249dff"


class Size(NamedTuple):
    wide: int
    high: int


class Model(pydantic.BaseModel):
    lr: float
    api_key: str = "hunter-11"


class Net:
    def __init__(self, depth):
        self.depth = depth


def trial_dirs():
    return sorted(Path("proj/trials").iterdir())


def params_of(trial_dir):
    return json.loads((trial_dir / "trial.json").read_text())["params"]


def stored_by_block(params, status="completed"):
    with skelly.trial("proj") as trial:
        skelly.metric(loss=1)
    with TrialDir(trial.dir).updating() as record:
        record.params = params
        record.status = record.latest.status = status
    return trial.id


def as_released(trial_dir):
    with TrialDir(trial_dir).updating() as record:
        record.params = {"lr": record.params["lr"], **STORED, "seed": 1}
        launch = record.launch.raw
        launch["argv"] = ["***" if word == "mean" else word for word in launch["argv"]]
        if "sweep" in launch:
            launch["sweep"]["space"] = SPACE
    shutil.rmtree(Path("proj", SWEEPS), ignore_errors=True)  # Named after the new form.


EXACT = [
    ("KFold(n_splits=3, random_state=None, shuffle=False)", KFold(3), KFold(4)),
    ("Ridge(alpha=2)", Ridge(2), Ridge(3)),
    ([2, 3], Size(2, 3), Size(3, 2)),
    ([[2, 3]], [Size(2, 3)], [Size(2, 4)]),
    ("lr=0.1 api_key='***'", Model(lr=0.1), Model(lr=0.2)),
]
AMBIGUOUS = [
    ("readout_token", "***", "mean", "cls"),
    ("num_secret", "***", 100, 200),
    ("flags", ["--readout_token", "***"], ["--readout_token", "mean"], ["--readout_token", "cls"]),
    ("net", f"<{__name__}.Net object>", Net(3), Net(4)),
    ("data", "<ndarray of shape (2000,)>", np.zeros(2000), np.ones(2000)),
    ("decay", f"{__name__}.<lambda>", lambda x: x / 2, lambda x: x / 3),
]


@pytest.mark.parametrize(("stored", "value", "other"), EXACT)
def test_a_form_that_tells_all_matches_in_silence(stored, value, other, capsys):
    old = stored_by_block({"x": stored}, "interrupted")
    with pytest.raises(skelly.SkellyError, match="other parameters"):
        skelly.trial("proj", {"x": other}, resume=old).start()
    with skelly.trial("proj", {"x": other}, resume="auto") as trial:
        assert trial.id != old
    with skelly.trial("proj", {"x": value}, resume="auto") as trial:
        assert trial.id == old
    assert "in full" not in capsys.readouterr().err


@pytest.mark.parametrize(("name", "stored", "value", "other"), AMBIGUOUS)
def test_finished_work_in_an_ambiguous_form_is_run_again_once(name, stored, value, other, capsys):
    old = stored_by_block({name: stored})
    for setting, is_done in ((other, False), (value, False), (other, True), (value, True)):
        with skelly.trial("proj", {name: setting}, resume="auto") as trial:
            assert (trial.id != old, trial.already_completed) == (True, is_done)
    assert f"Trial {old} does not record {name} in full" in capsys.readouterr().err


@pytest.mark.parametrize(("name", "stored", "value", "other"), AMBIGUOUS)
def test_a_resume_records_what_was_ambiguous(name, stored, value, other, capsys):
    old = stored_by_block({name: stored}, "interrupted")
    with skelly.trial("proj", {name: value}, resume=old) as trial:
        assert trial.params == skelly.trial("proj", {name: value}).params
    assert f"does not record {name} in full" in capsys.readouterr().err
    with pytest.raises(skelly.SkellyError, match="other parameters"):
        skelly.trial("proj", {name: other}, resume=old).start()


@pytest.mark.parametrize(
    ("name", "value"), [("rule", "abc"), ("sep_token", "---"), ("api_key", None), ("api_key", "")]
)
def test_stars_do_not_stand_for_what_was_never_masked(name, value):
    old = stored_by_block({name: "***"})
    with skelly.trial("proj", {name: value}, resume="auto") as trial:
        assert trial.id != old


def test_a_summary_says_that_ambiguous_trials_may_differ(capsys):
    for seed in (1, 2):
        stored_by_block({**STORED, "api_key": "***", "seed": seed})
    skelly.Project("proj").summary("loss")
    assert "may differ in net, num_secret, readout_token, which" in capsys.readouterr().err


def test_a_masked_flag_is_asked_for_on_resume_and_rerun(script, python, cli):
    path, flag = script(SCRIPT), ("--readout_token", "mean")
    python(path, *flag)
    (old,) = trial_dirs()
    as_released(old)
    for refused in (python(path, "--resume", old.name), cli("rerun", old.name)):
        assert (refused.returncode, "using" in refused.stdout) == (2, False)
        assert "--readout_token VALUE" in refused.stderr
    again = cli("rerun", old.name, *flag)
    assert (again.returncode, "in full" in again.stderr) == (0, True), again.stderr
    assert "using mean 100" in python(path, "--resume", old.name, *flag).stdout
    assert "using mean 100" in python(path, "--resume", old.name).stdout
    assert params_of(old) == params_of(trial_dirs()[1])


def test_a_search_keeps_its_draws_and_several_points_never_share_a_trial(script, cli):
    path, space = script(SCRIPT), script("lr: {uniform: [0, 1]}", "space.yaml")
    cli("sweep", path, "--config", space, "--samples", 1)
    (old,) = trial_dirs()
    as_released(old)
    errors = ""
    for _ in range(2):
        again = cli("sweep", path, "--config", space, "--samples", 1)
        assert (again.returncode, len(trial_dirs())) == (0, 2)
        errors += again.stderr
    assert params_of(trial_dirs()[1])["lr"] == params_of(old)["lr"]
    assert "does not record readout_token, num_secret, net in full" in errors
    with TrialDir(old).updating() as record:
        record.status = record.latest.status = "interrupted"
    shutil.rmtree(trial_dirs()[1])
    cli("sweep", path, "--lr", params_of(old)["lr"], "--grid", "readout_token=mean,cls")
    assert sorted(params_of(each)["readout_token"] for each in trial_dirs()) == [
        "***",
        "cls",
        "mean",
    ]


def test_a_rerun_finds_its_block_in_a_loop(script, python, cli):
    path = script("""
        import collections, skelly

        Size = collections.namedtuple("Size", "wide high")
        for wide in (1, 2, 3):
            with skelly.trial("proj", {"size": Size(wide, 9)}):
                skelly.metric(loss=wide)
    """)
    python(path)
    old = trial_dirs()[1]
    with TrialDir(old).updating() as record:
        record.params = {"size": [2, 9]}
        record.launch.raw.pop("block", None)
    again = cli("rerun", old.name)
    assert (again.returncode, "The metrics match" in again.stdout) == (0, True), again.stderr


@pytest.mark.parametrize("has_finished_twin", [False, True])
def test_a_sweep_resumes_a_probable_match_that_no_other_point_fits(
    script, python, cli, has_finished_twin
):
    path, flags = script(SCRIPT), ("--readout_token", "mean")
    for _ in range(1 + has_finished_twin):
        python(path, *flags)
    old, *twins = trial_dirs()
    for each in (old, *twins):
        as_released(each)
    with TrialDir(old).updating() as record:
        record.status = record.latest.status = "interrupted"
    swept = cli("sweep", path, *flags, "--grid", "lr=0.1,0.2")
    assert swept.returncode == 0, swept.stderr
    assert f"Trial {old.name} does not record readout_token, num_secret, net in" in swept.stderr
    assert "It is taken for this point." in swept.stderr
    record = TrialDir(old).read()
    assert (record.status, len(record.attempts)) == ("completed", 2)
    assert (record.params["lr"], record.params["readout_token"]) == (0.1, "mean")
    (new,) = set(trial_dirs()) - {old, *twins}
    assert params_of(new)["lr"] == 0.2
