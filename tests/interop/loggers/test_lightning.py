import pickle
import shutil
import signal
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

import skelly
from skelly.cli.main import main
from skelly.tracking import current
from skelly.tracking.recorder import Pruned

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def k(kit):
    return kit("lightning_run.py")


def fit(k, *callbacks, logger=None, model=None, ckpt_path=None, **options):
    trainer = k.trainer(logger or k.SkellyLogger(), *callbacks, **options)
    trainer.fit(model or k.Walker(), k.DATA, k.DATA, ckpt_path=ckpt_path)
    return trainer


def best(metric="val_loss"):
    return skelly.Project("proj").best(metric)


@pytest.mark.parametrize(
    ("saving", "options", "most_files"),
    [
        ({}, {}, 2),
        ({"monitor": "val_loss", "save_last": True}, {}, 2),
        ({"monitor": "val_loss", "filename": "best", "dirpath": "mine"}, {}, 1),
        ({"monitor": "val_loss", "save_top_k": 2, "save_last": True, "dirpath": "mine"}, {}, 3),
        ({"every_n_train_steps": 2, "dirpath": "mine"}, {"val_check_interval": 2}, 2),
        ({"monitor": "val_loss"}, {"accumulate_grad_batches": 2, "max_epochs": 6}, 1),
    ],
)
def test_the_best_checkpoint_holds_the_weights_that_scored(k, trials, saving, options, most_files):
    fit(k, k.L.callbacks.ModelCheckpoint(**saving), **options)
    shutil.rmtree("mine", ignore_errors=True)
    Path("proj").rename("moved")
    project = skelly.Project("moved")
    found = project.best("val_loss")
    assert found.value == k.loss_of(found.checkpoint) == 0 < project.trials()["val_loss.last"][0]
    assert project.best("val_acc_epoch").checkpoint == found.checkpoint
    assert project.best("val_acc_step").checkpoint is None
    if saving.get("save_top_k") and version("lightning").startswith("2.4."):
        most_files += 1  # There last.ckpt moves on even in an epoch that is not among the top.
    assert len(list(found.trial_dir.glob("checkpoints/*"))) <= most_files
    assert main(["check", "moved"]) == 0


def test_a_best_epoch_that_was_not_saved_has_no_checkpoint(k):
    fit(k, k.L.callbacks.ModelCheckpoint(every_n_epochs=3))
    assert best().value == 0 and best().checkpoint is None


def test_fit_then_test_is_one_trial_beside_other_loggers(k, trials):
    logger = pickle.loads(pickle.dumps(k.SkellyLogger(params={"a": 1}, name="n", tags="t")))
    trainer = fit(
        k, k.L.callbacks.LearningRateMonitor("epoch"), logger=[k.L.loggers.CSVLogger("."), logger]
    )
    assert trials()[0].status == "completed"
    trainer.test(k.Walker(), k.DATA, verbose=False)
    logger.log_metrics({"iteration": 3, "matrix": [[1]], "note": "hi"}, step=99)
    logger.experiment.add_text("remark", "fine")
    (trial,) = trials()
    assert (trial.status, trial.params) == ("completed", {"a": 1, "lr": 0.125})
    assert k.loss_of(best().checkpoint) == best().value == 0
    assert (best("test_loss").value, best("test_loss").checkpoint) == (1, None)
    frame = skelly.Project("proj").metrics()
    assert frame["lr-SGD"].count() == 4 and frame["train_loss_step"].count() == 16
    assert frame.iloc[-1][["iteration_", "note"]].tolist() == [3, "hi"]
    assert (trial.dir / "artifacts/remark/000000.md").read_text() == "fine"


def test_each_logger_has_a_trial_with_its_own_ending(k, trials):
    loggers = [k.SkellyLogger() for _ in range(3)]
    with pytest.raises(ValueError):
        fit(k, logger=loggers[0], model=k.Walker(fail_with=ValueError("boom")))
    k.trainer(loggers[0]).test(k.Walker(), k.DATA, verbose=False)
    with pytest.raises(SystemExit):
        fit(k, logger=loggers[1], model=k.Walker(fail_with=KeyboardInterrupt))
    with pytest.raises(SystemExit), skelly.trial():
        fit(k, model=k.Walker(fail_with=KeyboardInterrupt))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Lightning ignores it from now on.
    fit(k, logger=loggers[2], max_epochs=1)
    statuses = [trial.status for trial in trials()]
    assert statuses == ["failed", "interrupted", "interrupted", "completed"]
    assert "ValueError: boom" in trials()[0].error and "training_step" in trials()[0].error


def test_several_trainers_join_the_open_trial_and_leave_it_open(k, trials):
    with skelly.trial(params={"lr": "mine"}):
        fit(k, model=k.Walker(lr=0.3), max_epochs=2)
        fit(k, max_epochs=3)
        skelly.metric(after=1)
        assert trials()[0].status == "running"
    assert [trial.params for trial in trials()] == [{"lr": "mine"}]
    assert k.loss_of(best().checkpoint) == best().value == 0


def test_pruning_passes_through(k, trials):
    with pytest.raises(Pruned), skelly.trial():
        current.target().prune_at_next_row()
        fit(k)
    assert [trial.status for trial in trials()] == ["pruned"]


def test_resuming_keeps_the_rows_up_to_the_checkpoint(k, trials):
    def saving():
        return k.L.callbacks.ModelCheckpoint(monitor="val_loss", dirpath="mine", filename="top")

    with pytest.raises(ValueError):
        fit(k, saving(), model=k.Walker(fail_with=ValueError()))
    fit(k, saving(), logger=k.SkellyLogger(resume="last"), ckpt_path="mine/top.ckpt")
    frame = skelly.Project("proj").metrics().dropna(subset="val_loss")
    assert frame["iteration"].tolist() == [3, 7, 11, 15]
    assert [trial.status for trial in trials()] == ["completed"]
    assert k.loss_of(best().checkpoint) == 0


def test_a_resume_with_another_rate_warns_that_the_checkpoint_wins(k, capsys):
    with skelly.trial(params={"lr": 0.1}):
        path = fit(k, max_epochs=1).checkpoint_callback.best_model_path
    with skelly.trial(params={"lr": 0.001}, resume="last", allow_changes=True):
        fit(k, ckpt_path=path)
    assert "may put the old value back" in capsys.readouterr().err


def test_the_other_package_works_too(kit, monkeypatch):
    monkeypatch.setenv("LIGHTNING_PACKAGE", "pytorch_lightning")
    k = kit("lightning_run.py")
    assert isinstance(fit(k).logger, k.L.loggers.Logger) and k.L.__name__ == "pytorch_lightning"
    assert k.loss_of(best().checkpoint) == best().value == 0


@pytest.mark.parametrize("strategy", ["ddp", "ddp_fork"])
def test_two_ranks_make_one_trial(strategy, offline, trials):
    command = [*offline, sys.executable, Path(__file__).with_name("lightning_run.py"), strategy]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert [trial.status for trial in trials()] == ["completed"]
    assert float(done.stdout) == best().value == 0
    counts = skelly.Project("proj").metrics().count()
    assert (counts["val_loss"], counts["test_loss"]) == (6, 1)


def test_a_rank_that_comes_after_the_trial_began_follows_it(offline, trials):
    script = Path(__file__).with_name("lightning_run.py")
    command = [*offline, sys.executable, script, "ddp_fork", "late"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert [(trial.name, trial.status) for trial in trials()] == [("late", "completed")]
    assert trials()[0].alerts == trials()[0].notes == []
