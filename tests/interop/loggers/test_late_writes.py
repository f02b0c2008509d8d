"""A framework may announce a checkpoint before its writer has written it."""

import threading
import time
from pathlib import Path

import pytest

import skelly
from skelly.cli.main import main

pytestmark = pytest.mark.system

SAVINGS = {
    "fixed": {"monitor": "val_loss", "filename": "top"},
    "fixed outside": {"monitor": "val_loss", "filename": "top", "dirpath": "mine"},
    "changing": {"monitor": "val_loss"},
    "last": {"monitor": "val_loss", "save_last": True, "dirpath": "mine"},
    "unmonitored": {"filename": "latest"},
}
NOT_WRITTEN = "was not written yet"


@pytest.fixture(scope="module")
def k(kit):
    return kit("lightning_run.py")


def fit(k, io, saving, **model):
    saver = k.L.callbacks.ModelCheckpoint(**saving, enable_version_counter=False)
    k.trainer(k.SkellyLogger(), saver, plugins=[io]).fit(k.Walker(**model), k.DATA, k.DATA)
    return skelly.Project("proj").best("val_loss")


def slow_io(k):
    class Slow(k.L.plugins.io.TorchCheckpointIO):
        def save_checkpoint(self, *args, **kwargs):
            time.sleep(0.1)
            super().save_checkpoint(*args, **kwargs)

    return Slow()


def lagging_io(k, on_time=0):
    """Finishes each write when the next one starts, as a writer with one buffer does."""

    class Lagging(k.L.plugins.io.TorchCheckpointIO):
        held, count = None, 0

        def save_checkpoint(self, checkpoint, path, storage_options=None):
            self.teardown()
            self.held = {"state_dict": {"w": checkpoint["state_dict"]["w"].clone()}}, path
            self.count += 1
            if self.count <= on_time:
                self.teardown()

        def teardown(self):
            if self.held:
                super().save_checkpoint(*self.held)
            self.held = None

    return Lagging()


@pytest.mark.parametrize("saving", SAVINGS)
def test_lightnings_own_writer_is_waited_for(k, saving, capsys):
    best = fit(k, k.L.plugins.io.AsyncCheckpointIO(slow_io(k)), SAVINGS[saving])
    assert k.loss_of(best.checkpoint) == k.loss_of(best.trial_dir / "best.ckpt") == best.value == 0
    assert "skelly: warning" not in capsys.readouterr().err
    assert main(["check", "proj"]) == 0


def test_a_write_that_failed_is_not_recorded(k):
    class Full(k.L.plugins.io.TorchCheckpointIO):
        def save_checkpoint(self, checkpoint, *args, **kwargs):
            if checkpoint["epoch"]:
                time.sleep(0.1)
                raise OSError("The disk is full.")
            super().save_checkpoint(checkpoint, *args, **kwargs)

    with pytest.raises(OSError, match="full"):
        fit(k, k.L.plugins.io.AsyncCheckpointIO(Full()), SAVINGS["fixed"])
    best = skelly.Project("proj").best("val_loss")
    assert (best.value, best.checkpoint) == (0, None)


@pytest.mark.parametrize("on_time", [0, 1])
@pytest.mark.parametrize("saving", ["fixed", "changing", "unmonitored"])
def test_another_late_writer_gets_no_record(k, saving, on_time, capsys):
    best = fit(k, lagging_io(k, on_time), SAVINGS[saving])
    assert (best.value, best.checkpoint) == (0, None)
    assert capsys.readouterr().err.count(NOT_WRITTEN) == 1


def test_an_earlier_runs_file_is_not_taken_for_this_one(k):
    fit(k, slow_io(k), SAVINGS["fixed outside"], lr=0.01)
    best = fit(k, lagging_io(k), SAVINGS["fixed outside"], lr=0.25)
    assert (best.value, best.iteration, best.checkpoint) == (0, 3, None)


def test_a_half_written_file_gets_no_record(k, capsys):
    class Streaming(k.L.plugins.io.TorchCheckpointIO):
        def save_checkpoint(self, checkpoint, path, storage_options=None):
            Path(path).parent.mkdir(exist_ok=True)
            files.append(open(path, "wb", buffering=0))  # noqa: SIM115
            files[-1].write(b"the first half")

        def teardown(self):
            for file in files:
                file.close()

    files = []
    assert fit(k, Streaming(), SAVINGS["last"]).checkpoint is None
    assert NOT_WRITTEN in capsys.readouterr().err


def test_a_writer_of_ones_own_that_is_on_time_is_recorded(k):
    assert k.loss_of(fit(k, slow_io(k), SAVINGS["fixed"]).checkpoint) == 0


@pytest.mark.parametrize("is_late", [True, False])
def test_a_disk_saver_of_ignite(is_late, capsys):
    import torch
    from ignite import engine, handlers

    from skelly.interop.ignite import SkellyLogger

    class Saver(handlers.DiskSaver):
        def __call__(self, checkpoint, filename, metadata=None):
            held.append(({"weight": checkpoint["weight"].clone()}, filename))
            while len(held) > is_late:
                super().__call__(*held.pop(0))

        def remove(self, filename):
            pass

    held, model = [], torch.nn.Linear(1, 1, bias=False).requires_grad_(False)
    trainer = engine.Engine(lambda engine, _: model.weight.fill_(engine.state.epoch).item())
    evaluator = engine.Engine(
        lambda engine, _: engine.state.metrics.update(mae=abs(model.weight.item() - 2))
    )
    saver = handlers.Checkpoint({"model": model}, Saver("out"), filename_pattern="last.pt")
    trainer.add_event_handler(engine.Events.EPOCH_COMPLETED, lambda: evaluator.run([0]))
    trainer.add_event_handler(engine.Events.EPOCH_COMPLETED, saver)
    SkellyLogger().attach(trainer, val=evaluator)
    trainer.run([0], max_epochs=2)
    found = skelly.Project("proj").best("val/mae").checkpoint
    assert (found and torch.load(found, weights_only=True)["weight"].item()) == (
        None if is_late else 2
    )
    assert (NOT_WRITTEN in capsys.readouterr().err) == is_late


@pytest.mark.parametrize("is_folder_reused", [False, True])
def test_a_hugging_face_trainer_that_saves_its_weights_later(
    kit, monkeypatch, capsys, is_folder_reused
):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    k = kit("huggingface_run.py")
    if is_folder_reused:
        k.trainer(num_train_epochs=1, learning_rate=0).train()
    trainer = k.trainer(k.SkellyCallback(), num_train_epochs=1)
    may_write, save, threads = threading.Event(), trainer._save, []

    def save_later(folder, **options):
        Path(folder).mkdir(exist_ok=True)
        threads.append(threading.Thread(target=lambda: may_write.wait(60) and save(folder)))
        threads[-1].start()

    trainer._save = save_later
    trainer.train()
    may_write.set()
    for thread in threads:
        thread.join()
    assert skelly.Project("proj").best("eval_loss").checkpoint is None
    assert NOT_WRITTEN in capsys.readouterr().err
