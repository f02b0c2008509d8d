"""Real trials whose comparison misleads unless it looks at more than their parameters."""

import contextlib
import io
import json
import math
import random
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

import skelly
from skelly.cli.main import main

TRAIN = """
import sys, skelly, model

for seed in map(int, sys.argv[2:]):
    with skelly.trial("proj", model.PARAMS, seed=seed, name=sys.argv[1] or None):
        skelly.metric(val_acc=model.SCORE + (seed * model.SCORE) % 0.007, step_time=id(seed))
"""


@pytest.fixture
def train(script, python):
    """Write the model, and run it for some seeds in a process of its own."""

    def run(score, seeds=(1, 2, 3), *, params=None, name="", more="", **options):
        script(f"SCORE, PARAMS = {score}, {params or {'lr': 0.1}}\n{more}", "model.py")
        done = python("-B", script(TRAIN), name, *seeds, **options)
        assert done.returncode == 0, done.stderr

    return run


@pytest.fixture
def report(capsys):
    def run(*flags, status=0):
        capsys.readouterr()
        assert main(["report", *flags]) == status
        out, err = capsys.readouterr()
        return err if status else out

    return run


def verdict(*arguments, **options):
    return skelly.Project("proj").verdict(*arguments, **options)


def kinds(found):
    return [caveat["kind"] for caveat in found["caveats"]]


def test_an_edit_makes_two_configurations_and_is_named(train, report):
    train(0.8, name="base")
    train(0.9)
    project = skelly.Project("proj")
    old, new = project.trials()["code"].unique()
    frame = project.summary("val_acc")
    assert frame[["code", "n"]].values.tolist() == [[new, 3], [old, 3]]
    assert frame["mean"].round(1).tolist() == [0.9, 0.8]
    found = verdict()
    assert (found["winner"], found["code"], kinds(found)) == ({}, new, ["code"])
    assert all(text in found["sentence"] for text in ("'base'", "model.py", "--ignore code"))
    assert json.loads(report("--by", "code", "--format", "json"))["summary"]["code"] == new
    assert len(project.trials(f"code == '{old}'")) == 3
    assert project.trial("last").code == new
    assert project.summary("val_acc", ignore="code")["n"].tolist() == [3]
    assert len(project.summary("val_acc", by="code", ignore="code")) == 2


def test_a_flag_that_came_with_the_edit_gets_no_credit(train):
    train(0.8, range(6))
    train(0.9, range(6), params={"lr": 0.1, "wd": 0})
    found = verdict()
    assert (found["winner"], kinds(found)) == ({}, ["code", "confounded"])
    assert [each["name"] for each in found["importance"]] == ["code"]
    assert "wd=0" not in found["sentence"]
    assert (verdict(by="wd")["kind"], verdict(ignore="code")["winner"]) == ("unfair", {"wd": 0})


def test_versions_that_gave_the_same_rows_are_one(train):
    train(0.8, [1, 2])
    train(0.8, [3], more="# A comment.")
    assert skelly.Project().trials()["code"].nunique() == 1
    train(0.8, [4], more="UNUSED = 1")
    assert [row["n"] for row in verdict()["configurations"]] in ([3, 1], [1, 3])
    train(0.8, [2], more="UNUSED = 1")
    found = verdict()
    assert ([row["n"] for row in found["configurations"]], kinds(found)) == ([4], ["same_rows"])


def test_one_seed_that_differs_keeps_versions_apart(train):
    train(0.8, [1, 2])
    train("0.8 + (__import__('sys').argv[2] == '2')", [1])
    train("0.8 + (__import__('sys').argv[2] == '2')", [2])
    assert [row["n"] for row in verdict()["configurations"]] == [2, 2]


def test_unknown_code_stands_apart_only_beside_several_versions(train):
    train(0.8, [1])
    train(0.8, [2], env={"SKELLY_SNAPSHOT": "0"})
    assert skelly.Project().summary()["n"].tolist() == [2]
    train(0.9, [3])
    assert skelly.Project().summary()["code"].isna().sum() == 1
    assert len(skelly.Project().summary()) == 3


def test_the_code_is_the_same_in_a_moved_project_with_no_cache(train, monkeypatch):
    train(0.8, [1])
    code = skelly.Project().trial("last").code
    shutil.move("proj", "moved")
    Path("moved/skelly.db").unlink()
    monkeypatch.setenv("SKELLY_CACHE_DIR", "another cache")
    assert skelly.Project("moved").trials()["code"].tolist() == [code]


def test_a_version_with_no_name_is_shown_by_its_commits_subject(train, script):
    git = ["git", "-c", "user.name=A", "-c", "user.email=a@example.invalid"]
    subprocess.run([*git, "init", "-q"], check=True)
    script("proj/", ".gitignore")
    train(0.8, [1])
    train(0.9, [])
    subprocess.run([*git, "add", "."], check=True)
    subprocess.run([*git, "commit", "-qm", "Widen the net"], check=True)
    train(0.9, [1])
    assert "'Widen the net', with an edit to model.py" in verdict()["sentence"]


def test_a_resume_on_other_code_or_parameters_is_a_caveat(script, python):
    source = """
        import sys, skelly
        resume = "last" if sys.argv[2:] else None
        with skelly.trial("proj", {"lr": sys.argv[1]}, seed=1, resume=resume, allow_changes=True):
            skelly.metric(acc=SCORE)
        """
    python(script(source.replace("SCORE", "1")), "a")
    first = skelly.Project().trial("last").code
    python(script(source.replace("SCORE", "1  ")), "a", "resume")
    assert (kinds(verdict()), skelly.Project().trial("last").code) == ([], first)
    python(script(source.replace("SCORE", "2")), "b", "resume")
    assert kinds(verdict()) == ["changed_params", "changed_code"]
    assert first != skelly.Project().trial("last").code == skelly.Project().trials()["code"][0]


def test_parameters_named_like_the_labels_keep_their_meaning(train):
    train(0.8, params={"code": "x", "name": "n", "tags": "t"}, name="one")
    train(0.9, params={"code": "x", "name": "n", "tags": "t"}, name="two")
    project = skelly.Project()
    assert project.trials()[["code", "trial.code"]].nunique().tolist() == [1, 2]
    assert len(project.trials("code == 'x'")) == 6
    for label in ("code", "name", "tags"):
        assert len(project.summary(by=label)) == 1
    assert project.summary(by="trial.name")["trial.name"].tolist() == ["two", "one"]
    assert project.summary().columns[0] == "trial.code"


def test_grouping_by_name_or_by_tags(logged):
    for seed, (name, tags) in enumerate([("a", ["x", "y"]), ("a", ["y", "x"]), ("b", [])]):
        logged("acc", [-seed], seed=seed, name=name, tags=tags)
    project = skelly.Project()
    assert project.summary(by="name")[["name", "n"]].values.tolist() == [["a", 2], ["b", 1]]
    assert project.summary(by="tags")[["tags", "n"]].values.tolist() == [[["x", "y"], 2], [[], 1]]


def test_a_group_that_ran_only_the_easy_task_does_not_win(logged, capsys):
    for algo, task, score in (("A", "hard", 0.3), ("A", "easy", 0.9), ("B", "easy", 0.8)):
        for seed in range(5):
            logged("acc", [score + seed / 1000], params={"algo": algo, "task": task}, seed=seed)
    found = verdict(by="algo")
    assert (found["kind"], found["winner"], kinds(found)) == ("unfair", None, ["unbalanced"])
    assert "algo='B' has no result for task='hard'" in found["sentence"]
    skelly.Project().summary(by="algo")
    assert "has no result for task='hard'" in capsys.readouterr().err
    assert verdict(by="algo", where="task == 'easy'")["winner"] == {"algo": "A"}


@pytest.mark.parametrize(
    ("ending", "lost", "kind", "caveats"),
    [
        (math.nan, 7, "unfair", ["diverged"]),
        (ValueError, 3, "unfair", ["diverged"]),
        (math.nan, 2, "winner", ["diverged"]),
        (KeyboardInterrupt, 3, "winner", ["killed"]),
    ],
)
def test_a_leader_that_loses_over_a_fifth_of_its_seeds_does_not_win(
    logged, ending, lost, kind, caveats
):
    for seed in range(10):
        logged("acc", [seed / 100], params={"lr": 0.1}, seed=seed)
        with (
            contextlib.suppress(ValueError, KeyboardInterrupt),
            skelly.trial("proj", {"lr": 1}, seed=seed),
        ):
            if seed < lost and isinstance(ending, type):
                raise ending
            skelly.metric(acc=ending if seed < lost else 1 + seed / 50)
    assert (verdict()["kind"], kinds(verdict())) == (kind, caveats)
    for seed in range(lost):
        logged("acc", [1 + seed / 50], params={"lr": 1}, seed=seed)
    still_said = [] if isinstance(ending, type) else ["diverged"]
    assert (verdict()["kind"], kinds(verdict())) == ("winner", still_said)


def test_a_longer_run_gets_a_caveat_and_the_way_to_compare_at_one_point(logged):
    for epochs in (10, 20):
        for seed in range(3):
            logged("acc", [n + seed for n in range(epochs)], params={"epochs": epochs}, seed=seed)
    assert kinds(verdict()) == ["lengths"]
    assert 'at="iteration:9"' in verdict()["sentence"]
    level = verdict(at="iteration:9")
    assert (level["winner"], kinds(level)) == (None, [])
    late = skelly.Project().summary(at="iteration:15")
    assert late[["epochs", "n", "missing"]].values.tolist() == [[20, 3, 0], [10, 0, 3]]


def test_a_small_lead_on_each_shared_seed_wins(logged):
    rng = random.Random(0)
    for seed, score in enumerate(rng.gauss(0.8, 0.05) for _ in range(8)):
        logged("acc", [score], params={"algo": "A"}, seed=seed)
        logged("acc", [score + 0.01], params={"algo": "B"}, seed=seed)
    found = verdict()
    assert (found["winner"], found["test"]) == ({"algo": "B"}, "paired")
    assert found["p_value"] < 0.001


def test_output_folders_are_ignored_with_a_note_unless_asked_for(logged):
    for seed in range(3):
        logged("acc", [seed], params={"train": {"seed": seed}, "out_dir": f"runs/{seed}"})
    found = verdict()
    assert ([row["n"] for row in found["configurations"]], kinds(found)) == ([3], ["ignored"])
    assert len(verdict(by="config,out_dir")["configurations"]) == 3


def test_imported_runs_with_no_parameters_are_runs_and_not_seeds(report):
    for number in range(8):
        Path(f"logs/run{number}").mkdir(parents=True)
        Path(f"logs/run{number}/history.csv").write_text(f"step,loss\n0,20\n1,{number + 1}\n")
    assert main(["import", "logs", "--project", "proj"]) == 0
    assert skelly.Project().summary("loss")["n"].tolist() == [1] * 8
    assert "With 8 runs" in report()


def test_different_packages_are_a_caveat(logged):
    for seed, version in enumerate(["1.0", "2.0"]):
        file = logged("acc", [seed], seed=seed).dir / "trial.json"
        record = json.loads(file.read_text())
        record["provenance"]["packages"] |= {"torch": version, f"only{seed}": "1"}
        file.write_text(json.dumps(record))
    assert kinds(verdict()) == ["packages"]
    assert "versions of torch (1.0, 2.0)." in verdict()["sentence"]


@pytest.mark.parametrize("fault", ["pruned", "nan", "overfitting"])
def test_the_parameter_that_decides_a_search_gets_the_credit(fault):
    rng = random.Random(0)
    for _ in range(40):
        lr, dropout = rng.random(), rng.random()
        with skelly.trial("proj", {"lr": lr, "dropout": dropout}, seed=1) as trial:
            skelly.metric(val_loss=lr + dropout / 50)
            if fault == "overfitting" or lr < 0.3:
                skelly.metric(val_loss=3 - dropout)
            elif fault == "nan":
                skelly.metric(val_loss=math.nan)
        if fault == "pruned" and lr >= 0.3:
            file = trial.dir / "trial.json"
            file.write_text(file.read_text().replace('"completed"', '"pruned"'))
    found = verdict()
    assert [each["name"] for each in found["importance"]] == ["lr"]
    assert found["importance_sample"].startswith("the best val_loss of 40 trials")


@pytest.fixture
def curves():
    """Trials that log `acc` sparsely and `loss` every row, with their rows as a frame."""
    rng = random.Random(0)
    for arch in "ab":
        for seed in range(3):
            with skelly.trial("proj", {"arch": arch}, seed=seed):
                for step in range(0, 1200 + 100 * seed, 2):
                    acc = {"acc": rng.random()} if step % 6 == 0 else {}
                    skelly.metric(iteration=step, loss=rng.random() + (arch == "a") * 9, **acc)
    return skelly.df_from_proj("proj")


def test_scores_at_a_window_or_an_iteration_equal_pandas(curves, report):
    def expected(name, pick):
        runs = curves.dropna(subset=name).groupby(["arch", "seed"])[["iteration", name]]
        scores = runs.apply(lambda rows: pick(rows.set_index("iteration")[name]))
        return scores.groupby("arch").agg(["mean", "std"])

    picks = {
        "last:1": lambda values: values.iloc[-1],
        "last:300": lambda values: values.tail(300).mean(),
        "iteration:1001": lambda values: values.loc[:1001].iloc[-1],
    }
    for at, pick in picks.items():
        frame = skelly.Project().summary("acc", at=at, also="loss")
        printed = report("--metric", "acc", "--at", at, "--also", "loss", "--format", "csv")
        pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(printed)), frame)
        found = frame.set_index("arch").sort_index()
        assert found[["mean", "std"]].values == pytest.approx(expected("acc", pick).values)
        further = found[["loss.mean", "loss.std"]].values
        assert further == pytest.approx(expected("loss", pick).values)
    assert "lengths" in kinds(verdict("acc", at="last:300"))


def test_a_table_for_a_paper_bolds_in_each_column_what_cannot_be_told_from_its_best(curves, report):
    lines = report("--metric", "acc", "--also", "loss", "--format", "markdown").splitlines()
    cells = {line.split(" | ")[0][2:]: line.split(" | ")[1:3] for line in lines[2:4]}
    bold = {arch: [cell.startswith("**") for cell in row] for arch, row in cells.items()}
    assert bold == {"a": [True, False], "b": [True, True]}
    assert report("--metric", "acc", "--also", "loss", "--format", "latex").count("textbf") == 3
    found = json.loads(report("--metric", "acc", "--also", "loss", "--format", "json"))
    last = curves.groupby("trial_id")["loss"].last()
    assert {t["trial_id"]: t["also"]["loss"] for t in found["trials"]} == last.to_dict()
    rows = found["summary"]["configurations"]
    assert {r["params"]["arch"]: r["also"]["loss"]["tied"] for r in rows} == {"a": False, "b": True}
    lines = report("--metric", "acc", "--also", "loss").splitlines()
    assert ["loss" in line.split() for line in lines if line.startswith("#")] == [True, True]


def test_a_second_metric_flag_gets_a_hint(logged, cli):
    with skelly.trial("proj"):
        skelly.metric(acc=1, loss=2)
    done = cli("report", "--metric", "acc", "--metric", "loss", "--format", "json")
    assert (json.loads(done.stdout)["metric"], "--also acc" in done.stderr) == ("loss", True)


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ({"by": "lrr"}, "unknown_name"),
        ({"ignore": "cod"}, "unknown_name"),
        ({"per": "tsak"}, "unknown_name"),
        ({"per": ["lr"]}, "invalid"),
        ({"per": "lr", "by": "lr"}, "conflict"),
        ({"also": "los"}, "unknown_name"),
        ({"at": "last:0"}, "invalid"),
        ({"at": "last:ten"}, "invalid"),
        ({"at": "iteration:1e3"}, "invalid"),
        ({"at": f"iteration:{2**63}"}, "invalid"),
        ({"at": "epoch:3"}, "unknown_name"),
        ({"at": "last:3", "at_mode": "min"}, "conflict"),
    ],
)
def test_a_bad_question_is_refused(logged, options, kind):
    logged("acc", [1], params={"lr": 1})
    with pytest.raises(skelly.SkellyError) as raised:
        skelly.Project().summary("acc", **options)
    assert raised.value.kind == kind
