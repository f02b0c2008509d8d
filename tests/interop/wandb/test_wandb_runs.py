"""`wandb.init` and `finish`: a run's trial, labels and config, and what the stand-in lacks."""

import argparse
import copy
import dataclasses
import inspect
import pickle
from pathlib import Path

import pytest

import skelly
import skelly.interop.wandb as wandb
from skelly.errors import SkellyError
from skelly.folder.notes import read_notes
from skelly.interop.wandb.errors import ConfigError


def test_labels_come_from_arguments_then_settings_then_variables(monkeypatch, trial_dirs):
    variables = {"PROJECT": "no", "NAME": "no", "TAGS": "a, b", "JOB_TYPE": "fit", "NOTES": "why"}
    for name, value in variables.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    monkeypatch.setenv("SKELLY_PROJECT", "proj")
    settings = wandb.Settings(project="no", run_name="first", start_method="thread")
    with wandb.init(project="vision", group="g", settings=settings) as run:
        assert (wandb.run, run.name, run.project, run.tags) == (run, "first", "vision", ("a", "b"))
        run.name, run.tags, run.notes = "second", ("b", "c"), "because"
    (trial,) = trial_dirs()
    record = trial.read()
    assert (record.name, record.status, wandb.run) == ("second", "completed", None)
    assert set(record.tags) == {"b", "c", "project=vision", "group=g", "job_type=fit"}
    assert [note.text for note in read_notes(trial)] == ["why", "because"]


@pytest.mark.parametrize("variable", [None, ("WANDB_MODE", "disabled"), ("WANDB_DISABLED", "true")])
def test_a_disabled_run_works_and_writes_nothing(monkeypatch, variable):
    if variable:
        monkeypatch.setenv(*variable)
    with wandb.init(config={"lr": 0.1}, mode=None if variable else "disabled") as run:
        wandb.define_metric("*", step_metric="epoch")
        wandb.log({"loss": 1.0}, step=3)
        run.name = "renamed"
        assert (run.disabled, wandb.config.lr, wandb.summary["loss"]) == (True, 0.1, 1.0)
        pickle.loads(pickle.dumps(run)).log({"loss": 2.0})
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("call", "kind"),
    [
        (lambda: wandb.log({"a": 1}), "outside_trial"),
        (lambda: wandb.config.lr, "outside_trial"),
        (lambda: wandb.watch(None), "outside_trial"),
        (lambda: wandb.init(mode="ofline"), "invalid"),
        (lambda: wandb.init(id="a", resume="yes"), "invalid"),
        (lambda: wandb.init(config=3), "invalid"),
        (lambda: wandb.init(config="missing.yaml"), "bad_file"),
        (lambda: wandb.init(fork_from="a?_step=1"), "unsupported"),
        (lambda: wandb.Api(), "unsupported"),
        (lambda: wandb.sweep({}), "unsupported"),
        (lambda: wandb.restore("model.pt"), "unsupported"),
        (lambda: wandb.init(mode="disabled").use_artifact("data:latest"), "unsupported"),
    ],
)
def test_what_cannot_work_is_refused_before_any_trial(call, kind):
    with pytest.raises(SkellyError) as raised:
        call()
    assert raised.value.kind == kind
    assert not Path("proj").exists()


def test_unknown_calls_warn_once_and_probes_hear_the_truth(capsys):
    run = wandb.init(mode="disabled")
    for owner in (wandb, run):
        assert not hasattr(owner, "frobnicate")
        assert getattr(owner, "__wrapped__", None) is None
        for _ in range(2):
            with owner.frobnicate(1).more as entered:
                assert entered is not None
    assert wandb.decorate(inspect.unwrap) is inspect.unwrap
    assert capsys.readouterr().err.count("warning") == 3
    assert copy.deepcopy({"run": run})["run"] is run
    assert (wandb.login(key="k"), wandb.require("service")) == (True, None)


@pytest.mark.parametrize(
    ("code", "status"), [(None, "completed"), (0, "completed"), (1, "failed"), (255, "interrupted")]
)
def test_an_exit_code_decides_the_status(trial_dirs, code, status):
    run = wandb.init()
    wandb.finish(exit_code=code)
    run.finish()
    assert trial_dirs()[0].status() == status
    with pytest.raises(wandb.UsageError):
        run.log({"late": 1})


def test_an_exception_fails_a_run_through_with_and_through_finally(trial_dirs):
    def guarded():
        wandb.init()
        try:
            raise ZeroDivisionError
        finally:
            wandb.finish()

    with pytest.raises(ZeroDivisionError), wandb.init():
        raise ZeroDivisionError
    with pytest.raises(ZeroDivisionError):
        guarded()
    assert [trial.status() for trial in trial_dirs()] == ["failed", "failed"]


def test_a_further_init_returns_the_run_unless_it_asks_for_another(trial_dirs, rows_of_run):
    first = wandb.init(config={"lr": 1})
    assert wandb.init(project="p") is first
    assert wandb.init(config={"lr": 2}) is not first
    third = wandb.init(config={"lr": 2}, reinit=True)
    beside = wandb.init(config={"lr": 3}, reinit="create_new")
    for _ in range(2):
        beside.log({"own": 3})
        wandb.log({"own": 2})
    third.finish()
    beside.finish()
    assert [trial.read().params["lr"] for trial in trial_dirs()] == [1, 2, 2, 3]
    assert {trial.status() for trial in trial_dirs()} == {"completed"}
    assert [rows_of_run(n)[1] for n in (2, 3)] == [(1, {"own": 2}), (1, {"own": 3})]


def test_a_run_joins_an_open_trial_and_ends_with_it(trial_dirs, rows_of_run):
    with skelly.trial("proj", {"lr": 0.1}, name="mine"):
        wandb.init(name="theirs", project="p", config={"width": 8})
        assert wandb.config.lr == 0.1
        wandb.log({"loss": 1.0}, step=4)
    (trial,) = trial_dirs()
    record = trial.read()
    assert (record.name, record.tags) == ("mine", ["project=p"])
    assert (record.params, wandb.run) == ({"lr": 0.1, "width": 8}, None)
    assert rows_of_run() == [(4, {"loss": 1.0})]


def test_a_second_run_in_one_trial_gets_a_trial_of_its_own(trial_dirs):
    with skelly.trial("proj"):
        for fold in range(2):
            wandb.init(config={"fold": fold}).finish(exit_code=fold)
    found = [(trial.read().params, trial.status()) for trial in trial_dirs()]
    assert found == [({"fold": 0}, "completed"), ({"fold": 1}, "failed")]


@dataclasses.dataclass
class _Optimizer:
    lr: float = 0.1
    betas: tuple = (0.9, 0.99)


def _omegaconf(**entries):
    return pytest.importorskip("omegaconf").OmegaConf.create(entries)


@pytest.mark.parametrize("holder", [dict, argparse.Namespace, _omegaconf])
def test_any_config_becomes_flat_parameters(trial_dirs, holder):
    with wandb.init(config=holder(width=8, optimizer={"lr": 0.1})):
        wandb.config.update(holder(depth=2))
        assert (wandb.config.width, wandb.config["optimizer"]["lr"]) == (8, 0.1)
    assert trial_dirs()[0].read().params == {"width": 8, "optimizer.lr": 0.1, "depth": 2}


def test_a_config_gives_back_the_very_objects_and_stores_no_secret(trial_dirs, capsys):
    given = {"optimizer": _Optimizer(), "data": Path("d"), "api_key": "s3cr3t-value-one"}
    with wandb.init(config=given, config_exclude_keys=["absent"]):
        wandb.config.hub = {"token": "s3cr3t-value-two"}
        assert all(wandb.config[key] is value for key, value in given.items())
        with pytest.raises(ConfigError) as raised:
            wandb.config.hub = {"token": "s3cr3t-value-three"}
        assert "s3cr3t" not in str(raised.value)
        assert dict(pickle.loads(pickle.dumps(wandb.config))) == {**wandb.config}
    (trial,) = trial_dirs()
    assert trial.read().params["optimizer.betas"] == [0.9, 0.99]
    assert b"s3cr3t" not in trial.record_file.read_bytes()


def test_a_config_changes_only_when_that_is_allowed(trial_dirs):
    Path("config-defaults.yaml").write_text("epochs:\n  desc: How long\n  value: 3\n")
    with wandb.init(config={"lr": 0.1, "net": {"old": 1}, "sizes": (1, 2)}) as run:
        run.config.setdefaults({"lr": 9, "width": 8})
        run.config["sizes"] = [1, 2]
        with pytest.raises(ConfigError):
            run.config.update({"added": 1, "lr": 0.2})
        run.config.update({"lr": 0.3, "net": {"new": 2}}, allow_val_change=True)
    params = {"epochs": 3, "lr": 0.3, "sizes": [1, 2], "width": 8, "net.new": 2}
    assert trial_dirs()[0].read().params == params


def test_seeds_are_grouped_though_their_names_and_folders_differ():
    for seed in range(2):
        with wandb.init(name=f"run{seed}", config={"lr": 0.1, "output_dir": f"out/{seed}"}):
            wandb.config.update({"seed": seed, "run_name": f"run{seed}", "logging_dir": f"l{seed}"})
            wandb.log({"loss": seed})
    assert skelly.Project("proj").summary("loss")["n"].tolist() == [2]


def test_importing_and_logging_load_no_heavy_library(python):
    code = """import sys, skelly.interop.wandb as wandb
with wandb.init(config={"a": 1}): wandb.log({"a": 1}, step=0)
print({"numpy", "pandas", "torch"} & set(sys.modules))"""
    assert python("-c", code).stdout == "set()\n"
