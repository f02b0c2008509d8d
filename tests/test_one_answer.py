"""Questions that many callers ask get the same answer from all of them."""

import json
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import skelly
from skelly.cli.main import main

TRAIN = """
import skelly

@skelly.experiment
def train(score: float = 0.0):
    skelly.metric(acc=score)

if __name__ == "__main__":
    skelly.execute(train)
"""


@pytest.fixture
def command(capsys):
    def run(*words):
        capsys.readouterr()
        code = main(list(map(str, words)))
        out, err = capsys.readouterr()
        assert code == 0, err
        return out

    return run


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    (folder / "train.py").write_text(TRAIN)
    for name, score in (("old", "0.1"), ("top", "0.9"), ("new", "0.5")):
        flags = ["--project", "proj", "--score", score, "--name", name]
        subprocess.run([sys.executable, "train.py", *flags], cwd=folder, check=True)
    return folder


@pytest.fixture
def trials(trained):
    """Three trials. The oldest was renamed, so that its folder sorts last."""
    shutil.copytree(trained / "proj", "proj")
    Path("train.py").symlink_to(trained / "train.py")
    found = {name: skelly.Project().trial(name).dir for name in ("old", "top", "new")}
    found["old"] = found["old"].rename("proj/trials/zz-renamed").absolute()
    Path("link").symlink_to(found["top"])
    return found


def _resumed():
    (trial_id,) = (
        each for each in skelly.Project().trials()["trial_id"] if _attempts_of(each) == 2
    )
    return trial_id


def _attempts_of(trial_id):
    return len(skelly.Project().trial(trial_id).attempts)


def _block(command, reference):
    with skelly.trial(resume=reference):
        pass
    return _resumed()


def _run(command, reference):
    subprocess.run([sys.executable, "train.py", "--resume", reference], check=True)
    return _resumed()


def _rm(command, reference):
    before = set(skelly.Project().trials()["trial_id"])
    command("rm", reference, "--yes")
    (gone,) = before - set(skelly.Project().trials()["trial_id"])
    return gone


def _plot(command, reference):
    (name,) = set(re.findall(r"\b(old|top|new)\b", command("plot", "--trial", reference)))
    return skelly.Project().trial(name).id


CALLERS = {
    "Project.trial": lambda _, reference: skelly.Project().trial(reference).id,
    "Project.metrics": lambda _, r: skelly.Project().metrics(trials=[r])["trial_id"].item(),
    "resume=": _block,
    "--resume": _run,
    "show": lambda command, r: json.loads(command("show", r, "--format", "json"))["trial_id"],
    "diff": lambda command, r: json.loads(command("diff", r, r, "--format", "json"))["a"][
        "trial_id"
    ],
    "tag": lambda command, r: json.loads(command("tag", r, "--format", "json"))[0]["trial_id"],
    "plot": _plot,
    "rm": _rm,
}
REFERENCES = {
    "last": ("new", lambda trial: "last"),
    "best": ("top", lambda trial: "best"),
    "name": ("old", lambda trial: "old"),
    "part of an id": ("top", lambda trial: trial.name[-6:]),
    "directory": ("old", lambda trial: trial.relative_to(Path.cwd())),
    "link": ("top", lambda trial: "link"),
}


@pytest.mark.parametrize("caller", CALLERS)
@pytest.mark.parametrize("form", REFERENCES)
def test_which_trial_is_meant(trials, command, caller, form):
    name, spell = REFERENCES[form]
    assert CALLERS[caller](command, spell(trials[name])) == trials[name].name


def _counts(command):
    """How many configurations each reader sees."""
    report = json.loads(command("report", "--at", "last", "--format", "json"))
    command("report", "--html", "report.html")
    return {
        "summary": len(skelly.Project().summary("acc")),
        "report": len(report["summary"]["configurations"]),
        "plot": command("plot", "--by", "config").count("(n="),
        "page": int(re.search(r'"claim":.*?"total":(\d+)', Path("report.html").read_text())[1]),
    }


@pytest.mark.parametrize(
    ("params", "configurations"),
    [
        ([{"lr": 1, "seed": 1}, {"lr": 1.0, "seed": 2}, {"lr": 2, "seed": 1}], 2),
        ([{"lr": [1], "seed": 1}, {"lr": [1.0], "seed": 2}, {"lr": [True], "seed": 3}], 2),
        ([{"lr": "1", "seed": 1}, {"lr": 1, "seed": 2}], 2),
        ([{"skelly_seed": 1, "seed": "x"}, {"skelly_seed": 2, "seed": "x"}], 1),
        ([{"device": "cuda:0", "seed": 1}, {"device": "cuda:1", "seed": 2}], 1),
        ([{"device": d, "seed": s} for d in ("cpu", "cuda") for s in (1, 2)], 2),
        ([{"device": "cpu"}, {"device": "cuda"}], 2),
        ([{"device": "phone", "seed": 1}, {"device": "watch", "seed": 2}], 2),
        ([{"dataroot": "cats", "seed": 1}, {"dataroot": "dogs", "seed": 1}], 2),
        ([{"dataroot": "/node1", "seed": 1}, {"dataroot": "/node2", "seed": 2}], 1),
        ([{"train.seed": s, "train.out_dir": f"runs/{s}", "run_id": s} for s in (1, 2)], 1),
        ([{}, {}, {}], 3),
    ],
)
def test_which_trials_are_one_configuration(logged, command, params, configurations):
    for number, each in enumerate(params):
        logged("acc", [0.1, number], params=each)
    assert set(_counts(command).values()) == {configurations}, _counts(command)


@pytest.mark.parametrize(
    ("first", "second", "count"),
    [
        (1, True, 2),
        ([1, 0], [True, False], 2),
        ([{"on": 1}], [{"on": True}], 2),
        ([1, float("nan")], [1.0, float("nan")], 1),
        (2**70, 2.0**70, 1),
    ],
)
def test_a_resume_and_the_readers_agree_on_equal_values(logged, first, second, count):
    for value in (first, second):
        logged("acc", [0.5], params={"mask": value})
        with skelly.trial("resumed", params={"mask": value}, resume="auto"):
            pass
    assert len(skelly.Project().summary("acc")) == count
    assert len(skelly.Project("resumed").trials()) == count


def test_readers_say_when_they_pool_devices_and_can_be_told_not_to(logged, command, capsys):
    for seed in (1, 2):
        logged("acc", [seed], params={"device": f"cuda:{seed}", "seed": seed})
    assert "Differences in device are ignored" in " ".join(
        command("report", "--at", "last").split()
    )
    assert "Differences in device are ignored" in " ".join(
        command("plot", "--by", "config").split()
    )
    skelly.Project().summary("acc")
    assert "device" in capsys.readouterr().err
    assert skelly.Project().summary("acc", by="device")["n"].tolist() == [1, 1]


@pytest.mark.parametrize("switch", ["CAPTURE", "MACHINE_USE", "SHARED_FS", "SNAPSHOT"])
def test_a_mistyped_switch_is_refused_before_a_trial_starts(monkeypatch, logged, switch):
    monkeypatch.setenv(f"SKELLY_{switch}", "flase")
    with pytest.raises(skelly.SkellyError, match=f"SKELLY_{switch}.*'flase'") as raised:
        logged("x", [1])
    assert raised.value.kind == "setting"
    assert not Path("proj").exists()
    for value in ("OFF", " 1 ", "auto", ""):
        monkeypatch.setenv(f"SKELLY_{switch}", value)
        logged("x", [1])
    assert len(skelly.Project().trials()) == 4


def test_a_slow_read_of_one_project_does_not_hold_up_another(logged):
    logged("x", [1], project="slow")
    logged("x", [2], project="quick")
    found = []
    other = threading.Thread(target=lambda: found.append(skelly.Project("quick").best("x", "max")))

    def wait_for_the_other(reader):
        other.start()
        other.join(30)
        return [best.value for best in found]

    assert skelly.Project("slow").index.read(wait_for_the_other) == [2]


def test_a_folder_of_the_users_own_under_trials_is_no_trial(logged, command, monkeypatch):
    own = Path("home/trials/baseline").absolute()
    own.mkdir(parents=True)
    monkeypatch.chdir(own.parent)
    trial = logged("acc", [1], name="baseline")
    assert skelly.Project("proj").trial("baseline").id == trial.id
    command("rm", "baseline", "--yes")
    assert (own.exists(), trial.dir.exists()) == (True, False)


def test_a_block_still_resumes_a_trial_that_is_named_best(logged, capsys):
    named = logged("acc", [0.1], name="best")
    logged("acc", [0.9])
    with skelly.trial("proj", resume="best") as resumed:
        assert resumed.id == named.id
    assert "is named 'best'" in capsys.readouterr().err
