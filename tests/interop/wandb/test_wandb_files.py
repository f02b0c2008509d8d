"""Saved files, artifacts, a script's own models, alerts and `watch`."""

import json
import shutil
import signal
import time
from pathlib import Path

import pytest

import skelly
import skelly.interop.wandb as wandb
from skelly.cli.main import main
from skelly.interop.wandb import saving


def write(name, text=""):
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def last():
    return skelly.Project("proj").trial("last")


def kept(folder=""):
    top = last().dir / "artifacts" / folder
    return {f.relative_to(top).as_posix(): f.read_text() for f in top.rglob("*") if f.is_file()}


def log_weights(text, **metadata):
    artifact = wandb.Artifact("net", type="model", metadata=metadata)
    artifact.add_file(write("net.pt", text))
    Path("net.pt").unlink()
    return wandb.log_artifact(artifact)


def best_weights(metric="val_acc"):
    checkpoint = skelly.Project("proj").best(metric).checkpoint
    return checkpoint and checkpoint.read_text()


@pytest.mark.parametrize(
    ("pattern", "base", "name"),
    [
        ("d/e/f[0].txt", None, "d/e/f[0].txt"),
        ("d/**/*.txt", None, "d/e/f[0].txt"),
        ("d/e/*.txt", "d", "e/f[0].txt"),
        ("{here}/d/e/*.txt", None, "e/f[0].txt"),
        ("d", None, "d/e/f[0].txt"),
    ],
)
def test_saved_files_are_named_as_wandb_names_them(pattern, base, name, tmp_path, capsys):
    write("d/e/f[0].txt", "x")
    with wandb.init() as run:
        copies = wandb.save(pattern.format(here=tmp_path), base_path=base)
        assert copies == [str(Path(run.dir, name))]
    assert kept() == {name: "x"}
    assert "warning" not in capsys.readouterr().err


def test_each_policy_keeps_its_version_and_a_late_file_is_found(capsys):
    with wandb.init() as run:
        for policy in ("now", "live", "end"):
            wandb.save(write(policy, "old"), policy=policy)
            write(policy, "new")
        wandb.save(write("deleted", "old"), policy="end")
        Path("deleted").unlink()
        wandb.save("**/*.late")
        write("a.late", "late")
        wandb.save(write(Path(run.dir, "own.late"), "own"))
    later = {"live": "new", "end": "new", "a.late": "late", "own.late": "own"}
    assert kept() == {"now": "old", "deleted": "old", **later}
    assert "warning" not in capsys.readouterr().err


def test_a_live_file_is_followed_during_the_run(monkeypatch, eventually):
    monkeypatch.setattr(saving, "_LOOK_EVERY_S", 0.01)
    with wandb.init() as run:
        wandb.save("a.txt")
        write("a.txt", "x")
        copy = Path(run.dir, "a.txt")
        eventually(lambda: copy.exists() and copy.read_text() == "x")


@pytest.mark.parametrize(
    "arguments", [("never.txt",), ("a", "elsewhere"), ("s3://b/a",), ("a", None, "soon")]
)
def test_a_save_that_keeps_nothing_says_so(arguments, capsys):
    write("a")
    with wandb.init():
        assert wandb.save(*arguments) == []
    assert capsys.readouterr().err.count("warning") == 1


@pytest.mark.system
@pytest.mark.parametrize("ending", ["", "raise KeyError", "os.kill(os.getpid(), signal.SIGKILL)"])
def test_files_are_kept_however_the_script_ends(ending, script, python):
    source = f"""
        import os, pathlib, signal
        import skelly.interop.wandb as wandb
        wandb.init()
        pathlib.Path("early.txt").write_text("x")
        wandb.save("*.txt", policy="end")
        pathlib.Path("late.txt").write_text("y")
        wandb.log({{"val_acc": 0.5}}, step=3)
        model = wandb.Artifact("net", "model", metadata={{"val_acc": 0.5}})
        model.add_file("early.txt")
        wandb.log_artifact(model)
        {ending}
    """
    is_killed = python(script(source)).returncode == -signal.SIGKILL
    assert is_killed == ("kill" in ending)
    assert (kept()["early.txt"], kept().get("late.txt")) == ("x", None if is_killed else "y")
    assert best_weights() == "x"


def test_an_artifact_holds_its_files_as_they_were_when_added():
    artifact = wandb.Artifact("data", "dataset", metadata={"n": 2, "api_key": "a1b2c3d4e5f6"})
    artifact.add_file(write("a.txt", "a"), name="sub/b.txt")
    with wandb.init():
        artifact.add_dir(write("d/e/c.txt", "c").parents[1], name="in")
        shutil.rmtree("d")
        write("a.txt", "changed")
        with artifact.new_file("n.txt") as file:
            file.write("n")
        artifact.add(wandb.Table(["x"], [[1]]), "t")
        artifact.add_reference("s3://bucket/raw")
        assert wandb.log_artifact(artifact, aliases=["full"]).wait().version == "v0"
        artifact.aliases.append("later")
        artifact.save()
    found = kept("data/v0")
    assert json.loads(found.pop("t.jsonl")) == {"x": 1}
    assert found == {"sub/b.txt": "a", "in/e/c.txt": "c", "n.txt": "n"}
    facts = json.loads(kept("data")["v0.json"])
    assert facts["metadata"] == {"n": 2, "api_key": "***"}
    assert facts["aliases"] == ["latest", "full", "later"]
    assert facts["references"] == {"raw": "s3://bucket/raw"}
    assert not list(last().dir.glob(".tmp-*")) and not last().checkpoints


def test_only_changed_files_make_a_new_version():
    with wandb.init():
        versions = [wandb.log_artifact(write("a", text), "data").version for text in "xxy"]
    assert versions == ["v0", "v0", "v1"]


@pytest.mark.parametrize("name", ["../out", "/out"])
def test_names_stay_inside_the_trial(name):
    with wandb.init():
        artifact = wandb.Artifact(name, "dataset")
        with pytest.raises(ValueError):
            artifact.add_file(write("a"), name)
        artifact.add_file("a")
        wandb.log_artifact(artifact)
    assert sorted(Path(file).name for file in kept()) == ["a", "v0.json"]


def test_a_full_disk_leaves_no_half_model_and_training_goes_on(monkeypatch, capsys):
    def full(source, target):
        raise OSError(28, "No space left on device")

    with wandb.init():
        artifact = wandb.Artifact("net", "model")
        artifact.add_file(write("one"))
        with monkeypatch.context() as patch:
            patch.setattr(shutil, "copyfile", full)
            artifact.add_file(write("two"))
        artifact.add_file(write("three"))
        with artifact.new_file("four") as file:
            file.write("x")
        wandb.log_artifact(artifact)
    assert not last().checkpoints and not list(last().dir.glob(".tmp-*"))
    assert capsys.readouterr().err.count("warning") == 1


def test_log_code_passes_over_environments_and_the_project():
    for name in ("a.py", "lib/b.py", "c.yaml", "env/pyvenv.cfg", "env/d.py"):
        write(name)
    with wandb.init() as run:
        run.log_code()
        run.log_code(name="all", include_fn=lambda p: True, exclude_fn=lambda p, root: "a.py" in p)
    assert set(kept("source/v0")) == {"a.py", "lib/b.py"}
    assert set(kept("all/v0")) == {"lib/b.py", "c.yaml"}


@pytest.mark.parametrize("saves_first", [False, True])
def test_a_model_is_tied_to_the_row_that_its_metadata_names(saves_first):
    with wandb.init():
        for epoch, acc in enumerate([0.5, 0.9, 0.9, 0.7]):
            row = {"epoch": epoch, "val_acc": acc}
            calls = [(wandb.log, row, {}), (log_weights, f"epoch {epoch}", row | {"layers": 3})]
            for call, first, named in calls[:: -1 if saves_first else 1]:
                call(first, **named)
    assert best_weights() == "epoch 1" == (last().dir / "best.ckpt").read_text()
    assert [(each.iteration, each.untied) for each in last().checkpoints] == [
        (epoch, None) for epoch in range(4)
    ]


@pytest.mark.parametrize("pauses", [(0, 3600), (3600, 3600)])
def test_an_equal_score_logged_straight_after_a_model_takes_its_tie_back(pauses, monkeypatch):
    with wandb.init():
        wandb.log({"val_acc": 0.9})
        calls = (lambda: log_weights("either", val_acc=0.9), lambda: wandb.log({"val_acc": 0.9}))
        for call, pause in zip(calls, pauses, strict=True):
            with monkeypatch.context() as patch:
                patch.setattr(time, "time", lambda real=time.time, by=pause: real() + by)
                call()
    assert (best_weights(), [each.untied for each in last().checkpoints]) == (
        None,
        ["several_rows"],
    )
    assert not (last().dir / "best.ckpt").exists()
    assert main(["check", "proj"]) == 0


def test_an_equal_score_an_epoch_after_a_model_leaves_its_tie():
    with wandb.init():
        wandb.log({"val_acc": 0.9})
        log_weights("first", val_acc=0.9)
        for row in ({"loss": 2.0}, {"loss": 1.0}, {"val_acc": 0.9}):
            wandb.log(row)
    assert best_weights() == "first"


@pytest.mark.parametrize(
    ("metadata", "why"),
    [
        ({}, "no_score"),
        ({"epoch": 1}, "no_score"),
        ({"accuracy": 0.9}, "no_score"),
        ({"val_acc": 0.8}, "other_weights"),
        ({"val_acc": 0.9, "epoch": 2}, "other_weights"),
        ({"val_acc": 0.5}, "several_rows"),
    ],
)
def test_a_model_that_names_no_row_is_kept_and_the_report_says_why(metadata, why, capsys):
    with wandb.init():
        for epoch, acc in enumerate([0.5, 0.9, 0.5]):
            wandb.log({"epoch": epoch, "val_acc": acc})
        log_weights("x", **metadata)
    (checkpoint,) = last().checkpoints
    assert (best_weights(), checkpoint.untied, checkpoint.path.read_text()) == (None, why, "x")
    assert main(["report", "proj"]) == 0
    assert checkpoint.path.name in capsys.readouterr().out


def test_the_summary_as_metadata_does_not_pass_off_an_old_score():
    with wandb.init() as run:
        wandb.log({"val_acc": 0.9, "loss": 2.0})
        wandb.log({"loss": 1.0})
        log_weights("later", **run.summary)
    assert (best_weights(), best_weights("loss")) == (None, "later")


def test_log_model_names_no_row_and_equal_weights_are_kept_once():
    with wandb.init():
        wandb.log({"val_acc": 0.9})
        for _ in range(2):
            wandb.log_model(write("net/weights", "x").parent, name="net")
    (checkpoint,) = last().checkpoints
    assert ((checkpoint.path / "weights").read_text(), best_weights()) == ("x", None)
    assert last().dir / json.loads(kept("net")["v1.json"])["checkpoint"] == checkpoint.path


def test_gc_deletes_untied_models_but_the_last():
    with wandb.init():
        for epoch, acc in enumerate([0.9, 0.5, 0.6]):
            wandb.log({"val_acc": acc})
            log_weights(str(epoch), **{} if epoch else {"val_acc": acc})
    assert main(["gc", "proj", "--yes"]) == 0
    assert [each.path.read_text() for each in last().checkpoints] == ["0", "2"]


def test_on_a_nearly_full_disk_the_best_and_the_latest_model_stay(monkeypatch, capsys):
    usage = shutil.disk_usage(".")._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with wandb.init():
        for epoch, acc in enumerate([0.5, 0.9, 0.6, 0.7]):
            wandb.log({"val_acc": acc})
            log_weights(str(epoch), val_acc=acc)
    assert [each.path.read_text() for each in last().checkpoints] == ["1", "3"]
    assert capsys.readouterr().err.count("warning") == 1
    assert (best_weights(), main(["check", "proj"])) == ("1", 0)


def test_a_resume_gives_up_the_models_of_the_steps_that_it_repeats():
    for attempt, scores in enumerate([{0: 0.5, 1: 0.8, 2: 0.9}, {2: 0.7}]):
        with wandb.init(id="run", resume="allow"):
            for step, acc in scores.items():
                wandb.log({"loss": 1.0, "val_acc": acc}, step=step)
                log_weights(f"{attempt} at {step}", val_acc=acc)
    assert best_weights() == "0 at 1" == (last().dir / "best.ckpt").read_text()


def test_a_disabled_run_keeps_nothing():
    with wandb.init(mode="disabled") as run:
        run.save(write("a"))
        run.alert("a", "b")
        run.log_code()
        run.log_model("a")
        assert Path(run.dir).is_dir()
    assert not Path("proj").exists()


def test_alerts_have_their_levels_and_wait_their_turn():
    with wandb.init():
        wandb.alert("one", "a")
        wandb.alert(title="two", text=KeyError("b"), level=wandb.AlertLevel.ERROR)
        for text in "cd":
            wandb.alert("three", text, "WARN", wait_duration=3600)
    found = sorted((alert.title, alert.level) for alert in last().alerts)
    assert found == [("one", "info"), ("three", "warn"), ("two", "error")]


@pytest.mark.parametrize(
    ("log", "parts"),
    [("gradients", ["gradients"]), ("parameters", ["weights"]), ("all", ["gradients", "weights"])],
)
def test_watch_measures_what_it_is_asked_to_until_unwatch(log, parts):
    import torch

    models = [torch.nn.Linear(1, 1, bias=False) for _ in range(2)]
    optimizer = torch.optim.SGD([model.weight for model in models], lr=0.1)
    with wandb.init():
        wandb.watch(models, log=log, log_freq=2)
        for step in range(7):
            sum(model.weight.sum() for model in models).backward()
            optimizer.step()
            wandb.log({"loss": 1.0})
            if step in (2, 4):
                wandb.unwatch(models[1] if step == 2 else None)
    found = skelly.Project("proj").media().groupby("name")["iteration"].agg(list).to_dict()
    expected = {"weight": [0, 2, 4], "model2.weight": [0, 2]}
    assert found == {f"{part}/{name}": at for part in parts for name, at in expected.items()}


def test_what_an_artifact_or_a_table_lacks_warns_once_and_a_fetch_is_refused(capsys):
    artifact, table = wandb.Artifact("data", "dataset"), wandb.Table(["x"])
    for _ in range(2):
        assert not artifact.digest
        table.bind_to_run("x")
    assert capsys.readouterr().err.count("warning") == 2
    assert not hasattr(artifact, "digest") and not hasattr(table, "bind_to_run")
    for fetch in (artifact.download, artifact.get_path, artifact.file):
        with pytest.raises(skelly.SkellyError) as raised:
            fetch()
        assert raised.value.kind == "unsupported"


def test_a_run_knows_its_id_its_mode_and_how_long_it_has_run():
    with wandb.init() as run:
        assert (run.settings.run_id, run.settings.mode) == (run.id, "online")
        assert run.summary["_runtime"] > 0
    assert run.summary["_runtime"] == last().duration_s
