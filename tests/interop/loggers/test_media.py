"""Media through `SummaryWriter` and the frameworks' loggers."""

import json
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

import skelly
from skelly.folder.media import edges_of
from skelly.interop.tensorboard import SummaryWriter

PIXELS = np.random.default_rng(0).integers(256, size=(3, 6, 7), dtype=np.uint8)


def media(name=None):
    return skelly.Project("proj").media(name and [name])


def places():
    return sorted(media()[["name", "iteration", "kind"]].itertuples(index=False, name=None))


def test_a_writer_logs_each_kind_and_keeps_its_artifacts(capsys):
    from matplotlib.figure import Figure

    with SummaryWriter("runs/a/val") as writer:
        writer.add_image("image", PIXELS, 3)
        writer.add_images("grid", PIXELS[:, None], 3)
        writer.add_image_with_boxes("boxes", PIXELS, [[1, 1, 4, 4]], 3)
        writer.add_figure("plot", [Figure((1, 1))] * 2, 4)
        writer.add_audio("sound", np.zeros((1, 80)), 5, 8_000)
        writer.add_video("film", np.stack([PIXELS, PIXELS[::-1]])[None], 6)
        writer.add_histogram("spread", PIXELS)
        writer.add_histogram("spread", PIXELS)
        writer.add_text("said", "hello", 7)
    assert places() == [
        ("val/boxes", 3, "image"),
        ("val/film", 6, "video"),
        ("val/grid", 3, "image"),
        ("val/image", 3, "image"),
        *[("val/plot", 4, "image")] * 2,
        ("val/said", 7, "table"),
        ("val/sound", 5, "audio"),
        ("val/spread", 0, "histogram"),
        ("val/spread", 1, "histogram"),
    ]
    project = skelly.Project("proj")
    assert project.table("val/said")["text"].tolist() == ["hello"] and project.metrics().empty
    artifact = project.trial("last").dir / "artifacts/val/image/000003.png"
    assert artifact.read_bytes() == Path(media("val/image")["path"][0]).read_bytes()
    with PIL.Image.open(media("val/boxes")["path"][0]) as boxed:
        assert [boxed.getpixel((1, 1)), boxed.getpixel((2, 2))] == [
            (255, 0, 0),
            tuple(PIXELS[:, 2, 2]),
        ]
    with PIL.Image.open(media("val/film")["path"][0]) as film:
        assert np.array_equal(film.convert("RGB"), PIXELS.transpose(1, 2, 0)) and film.n_frames == 2
    assert capsys.readouterr().err == ""


def test_a_writers_histograms_keep_their_bins():
    with skelly.trial("proj") as trial, SummaryWriter() as writer:
        writer.add_histogram("h", [0, 1, 4], bins=2)
        writer.add_histogram("h", [0, 1, 4], bins=[0, 1, 5])
        writer.add_histogram_raw("h", 0.5, 4, 3, 0, 0, [-9, 0, 1, 2, np.inf], [0, 0, 1, 0, 2])
    lines = (trial.dir / "metrics.jsonl").read_bytes().splitlines()
    items = [json.loads(line)["media"]["h"][0] for line in lines]
    assert [(item["counts"], edges_of(item)) for item in items] == [
        ([2, 1], [0, 2, 4]),
        ([1, 2], [0, 1, 5]),
        ([1, 0, 2], [0.5, 1, 2, 4]),
    ]


def test_a_writers_media_and_text_never_move_the_default_iteration():
    def step():
        skelly.metric(loss=1.0)
        with SummaryWriter() as writer:
            writer.add_image("image", PIXELS, 500)
            writer.add_text("said", "hello", 900)

    with pytest.raises(KeyboardInterrupt), skelly.trial("proj") as trial:
        step()
        step()
        skelly.save_checkpoint({}, iteration=1)
        raise KeyboardInterrupt
    with skelly.trial("proj", resume=trial.dir):
        skelly.restore_checkpoint({})
        step()
    frame = skelly.Project("proj").metrics()
    assert frame.dropna(subset="loss")["iteration"].tolist() == [0, 1, 2]


def test_a_writers_text_leaves_the_best_checkpoint_alone(capsys):
    with skelly.trial("proj"), SummaryWriter() as writer:
        for epoch, loss in enumerate([2.0, 1.0, 3.0]):
            skelly.metric(val_loss=loss)
            writer.add_text("said", "hello", 1_000 * (epoch + 1))
            skelly.save_checkpoint({"epoch": epoch}, iteration=epoch)
    assert skelly.load_checkpoint(skelly.Project("proj").best().checkpoint)["epoch"] == 1
    assert capsys.readouterr().err == ""


def test_a_writers_bad_media_warns_by_its_tag(capsys):
    with SummaryWriter() as writer:
        writer.add_video("film", PIXELS)
        writer.add_audio("sound", np.zeros((5, 9)))
        writer.add_histogram("spread", [1], bins=[2, 1])
        writer.add_histogram_raw("raw", 0, 1, 1, 1, 1, [1, 2], [1])
        writer.add_image_with_boxes("boxes", PIXELS, [1, 2])
    warnings = capsys.readouterr().err
    assert all(repr(tag) in warnings for tag in ("film", "sound", "spread", "raw", "boxes"))
    assert places() == []


@pytest.mark.system
def test_lightning_logs_media_at_the_step_of_its_numbers(kit):
    k = kit("lightning_run.py")

    class Shown(k.Walker):
        def on_train_start(self):
            skelly.watch_gradients(self, every=4)

        def training_step(self, batch, index):
            if index == 1:
                self.logger.log_metrics({"spread": skelly.Histogram([1])})
            return super().training_step(batch, index)

        def on_validation_epoch_end(self):
            if not self.trainer.sanity_checking:
                self.logger.log_image("seen", [PIXELS, PIXELS], caption=["a", "b"])

        def on_train_epoch_end(self):
            self.logger.log_text("said", columns=["text"], data=[["hello"]])

    logger = k.SkellyLogger()
    k.trainer(logger, k.L.callbacks.ModelCheckpoint(monitor="val_loss"), max_epochs=3).fit(
        Shown(), k.DATA, k.DATA
    )
    logger.log_audio("sound", [np.zeros(9)], step=1, sample_rate=[8_000])
    logger.log_video("film", [np.zeros((2, 5, 5))], step=2, fps=[4], format=["gif"])
    with pytest.raises(skelly.SkellyError, match="'seen'"):
        logger.log_image("seen", [PIXELS], caption=["a", "b"])
    project = skelly.Project("proj")
    scored = project.metrics().dropna(subset="val_loss")["iteration"].tolist()
    assert media("seen").query("caption == 'b'")["iteration"].tolist() == scored == [3, 7, 11]
    assert project.table("said")["iteration"].tolist() == scored
    assert media("spread")["iteration"].tolist() == [1, 5, 9]
    assert media("gradients/w")["iteration"].tolist() == [0, 4, 8]
    assert {("sound", 1, "audio"), ("film", 2, "video")} <= set(places())
    assert k.loss_of(project.best("val_loss").checkpoint) == 0


@pytest.mark.system
def test_hugging_face_logs_media_and_still_saves_its_state(kit, trials, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    k = kit("huggingface_run.py")
    callback = k.SkellyCallback()

    class Shower(k.transformers.TrainerCallback):
        def on_evaluate(self, *args, **kwargs):
            trainer.log({"said": skelly.Table([{"text": "hello"}])})
            callback.log_image("seen", [PIXELS])

    trainer = k.trainer(Shower(), callback, num_train_epochs=2)
    trainer.compute_metrics = lambda found: {"logits": skelly.Histogram(found.predictions)}
    trainer.train()
    kinds = {"eval_logits": "histogram", "said": "table", "seen": "image"}
    assert places() == [(name, step, kind) for name, kind in kinds.items() for step in (1, 2)]
    best = skelly.Project("proj").best("eval_loss")
    assert k.loss_of(best.checkpoint) == pytest.approx(best.value, abs=1e-6)
    assert [trial.status for trial in trials()] == ["completed"]


@pytest.mark.system
def test_ignite_logs_media_from_outputs_metrics_and_calls():
    from ignite.engine import Engine, Events

    from skelly.interop.ignite import SkellyLogger

    trainer = Engine(lambda *_: {"loss": 1.0, "input": skelly.Image(PIXELS), "y": [1, 2]})
    evaluator = Engine(lambda engine, _: engine.state.metrics.update(h=skelly.Histogram([1])))
    logger = SkellyLogger().attach(trainer, every=2, val=evaluator)

    @trainer.on(Events.EPOCH_COMPLETED)
    def evaluate():
        evaluator.run([0])
        logger.log_table("said", data=[{"text": "hello"}])

    trainer.run(range(3))
    assert places() == [("input", 2, "image"), ("said", 3, "table"), ("val/h", 3, "histogram")]


def test_no_call_that_was_once_ignored_raises_or_moves_a_scalar(capsys):
    with SummaryWriter("runs/a") as writer:
        writer.add_histogram("x", [1, 2], bins=10.0)
        writer.add_histogram("x", [1, 2], display_name="X")
        writer.add_scalar("x", 1.0)
        for method in ("audio", "video", "histogram", "histogram_raw", "image_with_boxes"):
            getattr(writer, f"add_{method}")()
            getattr(writer, f"add_{method}")(*[None] * 4)
    assert places() == [("x", 0, "histogram"), ("x", 1, "histogram")]
    assert skelly.Project("proj").metrics()["iteration"].tolist() == [0]
    assert "'display_name'" in capsys.readouterr().err


@pytest.mark.parametrize("edges", [[0, 2, 6], [-np.inf, 0, 2, 6, np.inf]])
def test_given_edges_lose_no_value(edges):
    with SummaryWriter("runs/a") as writer:
        writer.add_histogram("h", [-3, 1, 5, 6, 100, np.nan, np.inf], 0, bins=edges)
    bins = skelly.Project("proj").table("h")[["left", "right", "count"]]
    assert bins[:4].values.tolist() == [[-3, 0, 1], [0, 2, 1], [2, 6, 2], [6, 100, 1]]
    assert bins["count"].sum() == 7
