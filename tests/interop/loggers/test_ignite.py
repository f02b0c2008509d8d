import shutil
from types import SimpleNamespace

import pytest

import skelly

pytestmark = pytest.mark.system


@pytest.fixture
def k():
    """A weight that gains 0.5 an epoch, and scores best at 1."""
    import torch
    from ignite import engine, handlers, metrics

    from skelly.interop.ignite import SkellyLogger

    model = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.zeros_(model.weight)
    data = [(torch.ones(1, 1), torch.ones(1, 1))] * 4
    optimizer = torch.optim.SGD(model.parameters(), lr=0.125)
    trainer = engine.create_supervised_trainer(model, optimizer, lambda out, _: -out.sum())
    evaluator = engine.create_supervised_evaluator(model, {"mae": metrics.MeanAbsoluteError()})
    events = engine.Events
    trainer.add_event_handler(events.EPOCH_COMPLETED, lambda: evaluator.run(data))
    return SimpleNamespace(
        torch=torch,
        handlers=handlers,
        events=events,
        SkellyLogger=SkellyLogger,
        model=model,
        data=data,
        trainer=trainer,
        evaluator=evaluator,
    )


def best():
    return skelly.Project("proj").best("val/mae")


@pytest.mark.parametrize("is_attached_first", [True, False])
def test_the_best_checkpoint_holds_the_weights_that_scored(k, trials, is_attached_first):
    def attach():
        k.SkellyLogger(params={"lr": 0.125}).attach(k.trainer, val=k.evaluator, every=2)

    if is_attached_first:
        attach()
    score = k.handlers.Checkpoint.get_default_score_fn("mae", -1.0)
    top = k.handlers.ModelCheckpoint("top", n_saved=2, score_function=score)
    k.evaluator.add_event_handler(k.events.COMPLETED, top, {"model": k.model})
    last = k.handlers.Checkpoint({"model": k.model}, "last", n_saved=1)
    k.trainer.add_event_handler(k.events.EPOCH_COMPLETED, lambda engine: last(engine))
    if not is_attached_first:
        attach()
    k.trainer.run(k.data, max_epochs=5)
    shutil.rmtree("top")
    shutil.rmtree("last")
    assert (best().value, best().iteration, best().row["epoch"]) == (0, 8, 2)
    assert k.torch.load(best().checkpoint, weights_only=True)["weight"].item() == 1
    (trial,) = trials()
    assert (trial.status, trial.params) == ("completed", {"lr": 0.125})
    assert k.torch.load(trial.dir / "best.ckpt", weights_only=True)["weight"].item() == 1
    assert len(list(trial.dir.glob("checkpoints/*"))) <= 4
    assert skelly.Project("proj").metrics()["loss"].count() == 10


def test_scores_of_weights_loaded_at_the_end_get_no_checkpoint(k):
    k.trainer.add_event_handler(
        k.events.EPOCH_COMPLETED, k.handlers.Checkpoint({"model": k.model}, "last")
    )

    @k.trainer.on(k.events.COMPLETED)
    def evaluate_other_weights():
        k.torch.nn.init.ones_(k.model.weight)
        k.evaluator.run(k.data)

    k.SkellyLogger().attach(k.trainer, val=k.evaluator)
    k.trainer.run(k.data, max_epochs=1)
    k.evaluator.run(k.data)
    assert (best().value, best().iteration, best().checkpoint) == (0, 4, None)
    assert skelly.Project("proj").metrics()["val/mae"].count() == 3


def test_a_failure_is_recorded_and_raised(k, trials):
    k.SkellyLogger().attach(k.trainer, val=k.evaluator)
    with (
        k.trainer.add_event_handler(k.events.EPOCH_STARTED(once=2), lambda: 1 / 0),
        pytest.raises(ZeroDivisionError),
    ):
        k.trainer.run(k.data, max_epochs=3)
    assert trials()[0].status == "failed" and "ZeroDivisionError" in trials()[0].error


def test_more_epochs_go_to_the_same_trial(k, trials):
    k.SkellyLogger().attach(k.trainer, val=k.evaluator)
    k.trainer.run(k.data, max_epochs=1)
    k.trainer.state.max_epochs = 2
    k.trainer.run(k.data)
    assert [trial.status for trial in trials()] == ["completed"]
    assert skelly.Project("proj").metrics()["val/mae"].dropna().tolist() == [0.5, 0]


def test_what_is_no_engine_is_named(k):
    with pytest.raises(skelly.SkellyError, match="val must be an ignite Engine"):
        k.SkellyLogger().attach(k.trainer, val=k.model)
