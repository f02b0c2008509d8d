"""A framework's monitor whose direction contradicts its name is obeyed, with a warning."""

import pytest

import skelly

pytestmark = pytest.mark.system


def monitors():
    return skelly.Project("proj").trial("last").monitors


def warnings(capsys):
    return [line for line in capsys.readouterr().err.splitlines() if "its name says" in line]


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ({"metric_for_best_model": "wer"}, "greater_is_better=False"),
        ({"metric_for_best_model": "f1", "greater_is_better": False}, "greater_is_better=True"),
        ({"metric_for_best_model": "wer", "greater_is_better": False}, None),
    ],
)
def test_hugging_face(kit, monkeypatch, capsys, options, fix):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    k = kit("huggingface_run.py")
    trainer = k.trainer(k.SkellyCallback(), num_train_epochs=1, **options)
    trainer.compute_metrics = lambda _: {"wer": 0.5, "f1": 0.5}
    trainer.train()
    assert [fix in line for line in warnings(capsys)] == ([True] if fix else [])
    mode = "max" if options.get("greater_is_better", True) else "min"
    assert monitors() == {f"eval_{options['metric_for_best_model']}": mode}


@pytest.mark.parametrize("mode", [{}, {"mode": "max"}])
def test_lightning_whose_default_is_min(kit, capsys, mode):
    k = kit("lightning_run.py")

    class Scheduled(k.Walker):
        def validation_step(self, batch, index):
            self.log("val_acc", self.w)  # The Walker's own reaches a logger as val_acc_epoch.

        def configure_optimizers(self):
            optimizer = super().configure_optimizers()
            plateau = k.torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, **mode)
            return {"optimizer": optimizer, "lr_scheduler": plateau, "monitor": "val_acc"}

    saver = k.L.callbacks.ModelCheckpoint(monitor="val_acc", **mode)
    stopper = k.L.callbacks.EarlyStopping("val_acc", **mode)
    k.trainer(k.SkellyLogger(), saver, stopper, max_epochs=1).fit(Scheduled(), k.DATA, k.DATA)
    lines = warnings(capsys)
    choosers = [] if mode else ["EarlyStopping", "ModelCheckpoint", "ReduceLROnPlateau"]
    assert sorted(line.split()[2] for line in lines) == choosers
    assert all("mode='max'" in line for line in lines)
    assert monitors() == {"val_acc": mode.get("mode", "min")}


@pytest.mark.parametrize(
    ("scores", "name", "sign", "fix"),
    [
        ({"mae": 0.5}, "mae", 1, "score_sign=-1"),
        ({"acc": 0.5}, "acc", -1, "score_sign=1"),
        ({"mae": 0.5}, "mae", -1, None),
        ({"error": 0.5, "acc": 0.5}, "acc", 1, None),
    ],
)
def test_ignite(capsys, scores, name, sign, fix):
    import torch
    from ignite import engine, handlers

    from skelly.interop.ignite import SkellyLogger

    trainer = engine.Engine(lambda *_: 0)
    evaluator = engine.Engine(lambda engine, _: engine.state.metrics.update(scores))
    score = handlers.Checkpoint.get_default_score_fn(name, sign)
    saver = handlers.Checkpoint({"model": torch.nn.Linear(1, 1)}, "out", score_function=score)
    trainer.add_event_handler(engine.Events.EPOCH_COMPLETED, lambda: evaluator.run([0]))
    evaluator.add_event_handler(engine.Events.COMPLETED, saver)
    SkellyLogger().attach(trainer, val=evaluator)
    trainer.run([0])
    assert [fix in line for line in warnings(capsys)] == ([True] if fix else [])
    assert monitors() == {f"val/{name}": "max" if sign == 1 else "min"}
