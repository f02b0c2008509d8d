"""W&B's and Sacred's runs that look like seeds, or like repeats of a seed, and are not."""

import json
import re
from pathlib import Path

import pytest
import wandb_files as w

import skelly
import skelly.interop.wandb as wandb
from skelly.cli.main import main
from skelly.folder.circumstances import Circumstances
from skelly.folder.project_dir import ProjectDir

SEEDS = (1, 2, 3)


@pytest.fixture
def command(capsys):
    def run(*words, code=0):
        capsys.readouterr()
        assert main(list(words)) == code
        out, err = capsys.readouterr()
        return " ".join((err if code else out).split())

    return run


@pytest.fixture
def runs(command):
    """Import a W&B run for each seed of each setting."""

    def bring(*settings):
        for number, setting in enumerate(settings):
            for seed in setting.get("seeds", SEEDS):
                own = json.loads(json.dumps(setting).replace("SEED", str(seed)))
                name, config = f"r{number}s{seed}", {"seed": seed} | own.get("config", {})
                rows = own.get("rows") or [{"val_acc": own["score"] + seed * (number + 1) / 1000}]
                records = [
                    w.run(name, config=config, name=name, **own.get("labels", {})),
                    w.environment(*own.get("command", ["train.py"])),
                    *(w.row(step, row) for step, row in enumerate(rows)),
                    w.ended(),
                ]
                w.write_session(records, id=name, files=own.get("files"))
        command("import", "wandb")
        return skelly.Project()

    return bring


def kinds(found):
    return [each["kind"] for each in found["caveats"]]


def test_projects_are_not_averaged_or_ranked_together(runs, command):
    project = runs(
        {"score": 0.9, "config": {"lr": 1}, "labels": {"project": "mnist"}},
        {"score": 0.5, "config": {"lr": 1}, "labels": {"project": "cifar"}},
        {"score": 0.8, "config": {"lr": 3}, "labels": {"project": "mnist"}},
    )
    found = project.verdict()
    assert (found["kind"], kinds(found)) == ("unfair", ["projects"])
    assert project.summary()["project"].tolist() == ["mnist", "mnist", "cifar"]
    assert project.verdict(by="lr")["kind"] == "unfair"
    tasks = project.verdict(per="project")["tasks"]
    assert sorted(task["kind"] for task in tasks) == ["alone", "winner"]
    assert "repeats" in kinds(project.verdict(ignore="project"))
    assert project.compare("r0s1", "r2s1").outcome == "worse"
    assert project.compare("r1s1", "r2s1").outcome == "undecided"
    assert project.compare("r0s1", "r1s1").differs["parameters"] == {"project": ["mnist", "cifar"]}
    assert command("plot", "--by", "config").count("(n=3)") == 3
    command("report", "--html", "report.html")
    assert re.search(r'"claim":"No winner.*?"total":3', Path("report.html").read_text())


@pytest.mark.parametrize("label", ["group", "job_type"])
def test_the_stand_ins_labels_split_until_they_are_ignored(label):
    for value, seed in (("baseline", 1), ("baseline", 2), ("ours", 1)):
        with wandb.init(config={"seed": seed}, **{label: value}) as run:
            run.log({"val_acc": seed / 10})
    project = skelly.Project()
    assert project.summary()[[label, "n"]].values.tolist() == [["baseline", 2], ["ours", 1]]
    assert f"--ignore {label}" in project.verdict()["sentence"]
    assert project.verdict(by="tags")["kind"] != "unfair"
    assert project.summary(ignore=label)["n"].tolist() == [2]


def test_a_group_that_follows_the_config_is_no_column(runs):
    settings = ({"score": x, "config": {"x": x}, "labels": {"group": f"g{x}"}} for x in (0, 1))
    found = runs(*settings).verdict()
    assert (found["by"], found["caveats"]) == (["x"], [])


def test_a_native_trials_tags_and_paths_mean_what_they_did(logged):
    for seed in (1, 2):
        logged("acc", [seed], params={"seed": seed}, tags=[f"group={seed}", f"project={seed}"])
        logged("acc", [seed], project="paths", params={"seed": seed, "save_dir": f"runs/{seed}"})
    assert skelly.Project().summary()["n"].tolist() == [2]
    assert skelly.Project("paths").summary()["n"].tolist() == [1, 1]
    with pytest.raises(skelly.SkellyError, match="no trial has such a parameter"):
        skelly.Project().summary(by="group")


def test_a_foreign_trials_output_is_ignored_but_not_what_may_be_its_input(runs):
    configs = ({"save_dir": "runs/SEED", "log_path": name} for name in ("HDFS.log", "BGL.log"))
    assert runs(*({"score": 0.5, "config": each} for each in configs)).verdict()["by"] == [
        "log_path"
    ]
    # An earlier release opens the index too, and reads no more fields than these.
    record, *_ = ProjectDir("proj").records().values()
    assert len(json.loads(Circumstances.of(record).to_json())) == 7


PATCH = "diff --git a/{0} b/{0}\n+x = {1}\n"


@pytest.mark.parametrize(
    ("key", "values", "versions"),
    [
        ("labels", [{"commit": "a" * 40}, {"commit": "b" * 40}], 2),
        ("command", [["train.py"], ["ours.py"]], 2),
        ("files", [{"code/train.py": "x = 1"}, {"code/train.py": "x = 2"}], 2),
        ("files", [{"code/train.py": "x = 1"}, {"code/train.py": "x = 1  # One."}], 1),
        ("files", [{"diff.patch": PATCH.format("model.py", x)} for x in (1, 2)], 2),
        ("files", [{"diff.patch": PATCH.format("notes.md", x)} for x in (1, 2)], 1),
    ],
)
def test_the_code_that_wandb_recorded_is_a_version(runs, key, values, versions):
    usual = {"score": 0.5, "seeds": [1], "labels": {"commit": "a" * 40}}
    project = runs(*(usual | {key: value} for value in values))
    assert (
        len(project.summary()) == len({project.trial(f"r{n}s1").code for n in (0, 1)}) == versions
    )
    assert len(project.summary(ignore="code")) == 1


def test_sacreds_sources_are_a_version(command):
    for seed in (1, 2):
        sources = [["sac.py", f"_sources/sac_{str(seed) * 32}.py"]]
        run = {"experiment": {"name": "e", "sources": sources}, "status": "COMPLETED"}
        run |= {"command": "main", "start_time": "2024-01-31T12:00:00", "result": {"acc": seed}}
        Path(f"runs/{seed}").mkdir(parents=True)
        for name, content in {"run": run, "config": {"seed": seed}}.items():
            Path(f"runs/{seed}/{name}.json").write_text(json.dumps(content))
    command("import", "runs")
    assert "with an edit to sac.py" in command("report")


def test_words_that_no_config_holds_are_named(runs, command):
    words = ["train.py", "--seed", "SEED", "--out_dir=runs/SEED", "--warm", "1", "--opt"]
    project = runs(*({"score": 0.5, "command": [*words, opt]} for opt in ("sgd", "adam")))
    (caveat,) = (each for each in project.verdict()["caveats"] if each["kind"] == "commands")
    assert re.findall(r"'(--.*?)'", caveat["text"]) == ["--opt sgd", "--opt adam"]
    assert "--opt adam" in command("compare", "r0s1", "r1s1", code=1)


def test_a_name_that_keeps_seeds_apart_is_pointed_out(runs, command):
    configs = ({"lr": lr, "name": f"lr{lr}-SEED", "opt": f"o{lr}"} for lr in (1, 2))
    project = runs(*({"score": 0.5, "config": each} for each in configs))
    text = command("report")
    assert "--ignore name." in text and "Run several" not in text
    assert "--ignore name." in str(project.compare("r0s1", "r1s1"))
    assert "metadata" in text and "save_checkpoint" not in text


def test_a_score_that_was_measured_again_has_a_caveat(runs):
    curves = [(0, 1, 2), (0, 1, 2, 1, 2)]
    rows = ([{"epoch": epoch, "val_acc": epoch / 10} for epoch in each] for each in curves)
    project = runs(*({"seeds": [n], "rows": each} for n, each in enumerate(rows)))
    with wandb.init(config={"seed": 5}, name="tested") as run:
        run.define_metric("*", step_metric="global_step")
        for step, value in ((1, 0.1), (2, 0.2), (2, 0.9)):
            run.log({"val_acc": value, "global_step": step})
    (text,) = (c["text"] for c in project.verdict()["caveats"] if c["kind"] == "measured_again")
    assert [name in text for name in ("r0s0", "r1s1", "tested")] == [False, True, True]


def test_another_rank_is_not_the_best(runs):
    project = runs(
        {"score": 0.5, "seeds": [1]}, {"score": 0.9, "seeds": [1], "config": {"wandb_rank": 1}}
    )
    assert "wandb_rank" not in project.best().params
    assert kinds(project.verdict()) == ["ranks"]
    assert project.verdict(where="wandb_rank == None")["kind"] == "alone"
