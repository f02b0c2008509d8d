"""Resuming a W&B run by its id: which earlier rows count, and what the script reads back."""

import pytest

import skelly
import skelly.interop.wandb as wandb
from skelly.folder.checkpoints.records import current_records


def train(steps, loss, *, fails=False, **options):
    with wandb.init(**{"id": "abc", "resume": "allow"} | options) as run:
        for step in steps:
            wandb.log({"loss": loss}, step=step)
        run.finish(int(fails))
    return run


def test_a_resume_keeps_the_rows_before_its_first_step(trial_dirs, rows_of_run):
    assert not train(range(5), 1.0).resumed
    assert train(range(3, 6), 2.0, resume="must").resumed
    train([5, 6], 3.0)
    losses = [(iteration, values["loss"]) for iteration, values in rows_of_run()]
    assert losses == [(0, 1), (1, 1), (2, 1), (3, 2), (4, 2), (5, 3), (6, 3)]
    assert len(trial_dirs()) == 1


def test_a_resume_that_gives_no_step_goes_on_counting_and_reads_back_its_past(rows_of_run):
    config = {"net": {"width": 8}, "a.b": 1, "lr": 0.1, "api_key": "s3cr3t-value"}
    with wandb.init(id="abc", name="first", tags=["t"], project="p", config=config) as run:
        wandb.log({"loss": 2.0})
        wandb.log({"loss": 1.0}, commit=False)
        run.summary.update(best=1.0, note="kept")
    with wandb.init(id="abc", resume="must") as run:
        assert (run.step, run.starting_step, run.name, run.tags) == (2, 2, "first", ("t",))
        assert dict(run.config) == {"net": {"width": 8}, "a.b": 1, "lr": 0.1}
        assert dict(run.summary) == {"loss": 1.0, "_step": 1, "best": 1.0, "note": "kept"}
        wandb.log({"loss": 0.5})
        run.summary["best"] = 0.5
    assert rows_of_run()[1:] == [
        (1, {"loss": 1.0}),
        (2, {"loss": 0.5}),
        (3, {"best": 0.5, "note": "kept"}),
    ]


def test_a_resume_goes_back_by_the_step_that_define_metric_names(rows_of_run):
    for steps in ([10, 20, 30, 40], [30, 40, 50]):
        with wandb.init(id="abc", resume="allow"):
            wandb.define_metric("*", step_metric="global_step")
            wandb.log({"n_params": 7, "global_step": 0})
            for step in steps:
                wandb.log({"loss": steps[0]}, commit=False)
                wandb.log({"global_step": step})
    curve = [(iteration, values["loss"]) for iteration, values in rows_of_run() if "loss" in values]
    assert curve == [(10, 10), (20, 10), (30, 30), (40, 30), (50, 30)]


@pytest.mark.parametrize("name", ["test_acc", "val_loss"])
def test_evaluating_a_finished_run_at_an_earlier_step_supersedes_nothing(rows_of_run, name):
    with wandb.init(id="abc"):
        for epoch in range(4):
            wandb.log({"loss": 1.0, "val_loss": 1.0, "epoch": epoch, "lr": 0.1})
    before = rows_of_run()
    with wandb.init(id="abc", resume="must"):
        for step in (0, 2):
            wandb.log({name: 0.5, "epoch": 0, "lr": 0.1}, step=step)
    assert rows_of_run()[:-2] == before
    assert [iteration for iteration, _ in rows_of_run()[-2:]] == [0, 2]


@pytest.mark.parametrize(
    "calls",
    [
        [(row, step) for step in (0, 1) for row in ({"loss": 0.3}, {"test_acc": 0.6})],
        [({"loss": 0.3, "test_acc": 0.6}, step) for step in range(5)],
        [({"lr": 0.1}, 0), ({"lr": 0.1, "loss": 9.0}, 5), ({"lr": 0.1, "loss": 9.0}, 6)],
        [({"loss": 0.3}, 0), *[({"loss": 9.0}, None)] * 3],
    ],
)
def test_a_stray_row_or_an_evaluations_loss_supersedes_nothing(rows_of_run, calls):
    with wandb.init(id="abc"):
        for _ in range(5):
            wandb.log({"lr": 0.1, "loss": 1.0, "val_acc": 0.5})
    before = rows_of_run()
    with wandb.init(id="abc", resume="must"):
        for row, step in calls:
            wandb.log(row, step=step)
    with wandb.init(id="abc", resume="must") as run:
        assert run.step >= 5
    assert rows_of_run()[:5] == before


@pytest.mark.parametrize(("steps", "kept"), [([0, 3, 4], 3), ([0, 2, 4, 6], 2), ([4, 5], 4)])
def test_a_resume_goes_back_to_where_its_curve_truly_goes_on(rows_of_run, steps, kept):
    train(range(6), 1.0)
    train(steps, 2.0)
    assert rows_of_run() == [(at, {"loss": 1}) for at in range(kept)] + [
        (at, {"loss": 2}) for at in steps
    ]


def test_a_resume_that_gains_a_score_goes_back_once_it_has_trained_on(rows_of_run):
    train(range(5), 1.0)
    with wandb.init(id="abc", resume="must"):
        for step in range(1, 6):
            wandb.log({"loss": 2.0, "val_f1": 0.5}, step=step)
    assert [values["loss"] for _, values in rows_of_run()] == [1, 2, 2, 2, 2, 2]


@pytest.mark.parametrize("validates_first", [True, False])
def test_a_validation_of_the_weights_that_a_resume_starts_from_stays(rows_of_run, validates_first):
    for attempt, steps in enumerate([range(6), range(3, 6)]):
        with wandb.init(id="abc", resume="allow"):
            for step in steps:
                rows = [{"val_acc": 0.5}] * (step == 3 and not attempt) + [{"loss": attempt}]
                for row in rows if validates_first else rows[::-1]:
                    wandb.log(row, step=step)
    assert [at for at, values in rows_of_run() if "val_acc" in values] == [3] * validates_first
    assert [values["loss"] for at, values in rows_of_run() if at > 3] == [1, 1]


def test_a_run_that_logs_only_validation_goes_back_by_that(rows_of_run):
    for steps in (range(5), [2, 3]):
        with wandb.init(id="abc", resume="allow"):
            for step in steps:
                wandb.log({"val_loss": steps[0]}, step=step)
    assert rows_of_run() == [(step, {"val_loss": at}) for step, at in enumerate([0, 0, 2, 2])]


def test_a_validation_before_training_goes_on_does_not_decide_where_it_does(rows_of_run):
    for steps in (range(6), range(4, 7)):
        run = wandb.init(id="abc", resume="allow")
        wandb.log({"val_loss": 9.0}, step=0, commit=True)
        for step in filter(None, steps):
            wandb.log({"loss": steps[0], "val_loss": 1.0}, step=step)
        run.finish(exit_code=1)
    curve = [(iteration, values["loss"]) for iteration, values in rows_of_run() if "loss" in values]
    assert curve == [(1, 0), (2, 0), (3, 0), (4, 4), (5, 4), (6, 4)]


def test_checkpoints_of_superseded_rows_go_with_them(trial_dirs):
    for attempt, losses in enumerate([{0: 0.5, 1: 0.4, 2: 0.1}, {2: 0.6}]):
        with wandb.init(id="abc", resume="allow"):
            for step, loss in losses.items():
                wandb.log({"loss": loss}, step=step)
                weights = skelly.trial_dir() / f"{attempt}-{step}.bin"
                weights.write_text(weights.stem)
                skelly.save_checkpoint(weights, iteration=step, monitor="loss")
    (trial,) = trial_dirs()
    assert skelly.Project("proj").best().checkpoint.read_text() == "0-1"
    assert (trial.best_checkpoint.read_text(), len(current_records(trial))) == ("0-1", 3)


def test_a_changed_config_is_recorded_as_a_change_but_for_where_it_resumed_from(trial_dirs):
    train([0], 1.0, fails=True, config={"lr": 0.1, "resume": None})
    train([1], 1.0, config={"lr": 0.2, "resume": "last.pt"})
    record = trial_dirs()[0].read()
    assert record.params == {"lr": 0.2, "resume": None}
    assert record.latest.changed_params == {"lr": {"from": 0.1, "to": 0.2}}


def test_a_finished_runs_id_with_other_settings_does_not_replace_its_result(trial_dirs, capsys):
    train(range(3), 1.0, config={"lr": 0.1, "epochs": 3})
    assert train([3], 1.0, config={"lr": 0.1, "epochs": 4}).resumed
    assert not train(range(3), 2.0, config={"lr": 0.5, "epochs": 4}).resumed
    assert "resume='must'" in capsys.readouterr().err
    found = skelly.Project("proj").summary("loss", "lr")
    assert found[["lr", "mean"]].values.tolist() == [[0.1, 1.0], [0.5, 2.0]]
    assert train(range(3), 3.0, resume="must", config={"lr": 0.9}).resumed
    assert "replaces" in capsys.readouterr().err
    assert len(trial_dirs()) == 2


def test_must_and_never_refuse_and_an_id_alone_starts_another_trial(trial_dirs, capsys):
    with pytest.raises(wandb.UsageError) as missing:
        train([], 0, resume="must")
    train([0], 1.0, resume="never", project="one")
    with pytest.raises(wandb.UsageError) as taken:
        train([], 0, resume="never")
    assert (missing.value.kind, taken.value.kind) == ("no_trial", "conflict")
    assert not train([0], 2.0, project="other").resumed
    assert not train([0], 3.0, resume=None, project="one").resumed
    assert "resume='allow'" in capsys.readouterr().err
    train([1], 3.0, project="one")
    assert [len(trial.read().attempts) for trial in trial_dirs()] == [1, 1, 2]


def test_auto_with_no_id_takes_only_the_same_unfinished_work(monkeypatch):
    first = train([0], 1.0, fails=True, id=None, resume=True, config={"lr": 1, "output_dir": "a"})
    assert not train([0], 1.0, id=None, resume="auto", config={"lr": 2}).resumed
    monkeypatch.setenv("WANDB_RESUME", "auto")
    again = train([1], 1.0, id=None, resume=None, config={"lr": 1, "output_dir": "b"})
    assert (again.resumed, again.id) == (True, first.id)
    assert not train([0], 1.0, id=None, resume="auto", config={"lr": 1}).resumed


def test_a_run_in_a_resumed_block_goes_on_from_what_that_restores(rows_of_run):
    resume = None
    for last in (2, 4):
        with skelly.trial("proj", resume=resume) as trial:
            wandb.init()
            for epoch in range(skelly.restore_checkpoint(lambda path: None), last):
                wandb.log({"epoch": epoch})
                (weights := trial.dir / f"{epoch}.bin").write_text("w")
                skelly.save_checkpoint(weights, iteration=epoch)
        resume = trial.id
    assert rows_of_run() == [(epoch, {"epoch": epoch}) for epoch in range(4)]
