"""Media go to TensorBoard and come back, as its own reader sees them."""

import io
import math
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.plugins.text.text_plugin import text_array_to_html
from tensorboard.util.tensor_util import make_ndarray

import skelly
from skelly.cli.main import main
from skelly.importers.tools.tensorboard import contents, event_folders

PIXELS = np.arange(18, dtype=np.uint8).reshape(2, 3, 3)
FRAMES = np.stack([np.full((4, 5, 3), shade, np.uint8) for shade in (0, 120, 240)])


def seen_by_tensorboard(folder):
    run = EventAccumulator(str(folder), {"tensors": 0}).Reload()
    return {
        tag: (
            run.SummaryMetadata(tag).plugin_data.plugin_name,
            {event.step: make_ndarray(event.tensor_proto) for event in run.Tensors(tag)},
        )
        for tag in run.Tags()["tensors"]
    }


def run(capsys, *words):
    capsys.readouterr()
    assert main(list(words)) == 0
    return capsys.readouterr().out


@pytest.fixture
def exported(capsys):
    with skelly.trial("source"):
        skelly.metric(iteration=3, loss=0.5, said="hello", sample=skelly.Image(PIXELS, "a cat"))
        skelly.metric(iteration=3, sample=skelly.Image(PIXELS + 1), loss=skelly.Histogram([1]))
        skelly.metric(iteration=4, tone=skelly.Audio(np.zeros(80), 8000, "silence"))
        skelly.metric(iteration=4, film=skelly.Video(FRAMES, fps=5))
        skelly.metric(iteration=5, w=skelly.Histogram([0, 1, 1, 4, math.nan], bins=2))
        rows = [{"prompt": "é", "score": 0.5, "shot": skelly.Image(PIXELS, "a dog")}]
        skelly.metric(iteration=6, rollouts=skelly.Table(rows))
    return run(capsys, "export", "source", "board", "--format", "tensorboard")


def test_tensorboard_reads_every_kind(exported):
    seen = seen_by_tensorboard(next(Path("board").iterdir()))
    plugins = {tag: plugin for tag, (plugin, _) in seen.items() if plugin != "hparams"}
    assert plugins == {
        "loss": "scalars",
        "loss/histogram": "histograms",
        "said/text_summary": "text",
        "sample": "images",
        "tone": "audio",
        "film": "images",
        "w": "histograms",
        "rollouts/text_summary": "text",
    }
    pictures = [PIL.Image.open(io.BytesIO(each)) for each in seen["sample"][1][3][2:]]
    np.testing.assert_array_equal(pictures, [PIXELS, PIXELS + 1])
    film = PIL.Image.open(io.BytesIO(seen["film"][1][4][2]))
    assert (film.format, film.n_frames, film.info["duration"]) == ("GIF", 3, 200)
    assert [clip[8:12] for clip in seen["tone"][1][4]] == [b"WAVE"]
    assert seen["w"][1][5].tolist() == [[0, 2, 3], [2, 4, 1]]
    html = text_array_to_html(seen["rollouts/text_summary"][1][6], enable_markdown=False)
    assert all(text in html for text in ("<table>", "prompt", "é", "0.5", "a dog"))
    for left_out in ("captions (1)", "infinities (1)", "cells (1)"):
        assert left_out in exported


def test_an_export_is_imported_again(exported, capsys):
    run(capsys, "import", "board", "--project", "proj")
    project, source = skelly.Project("proj"), skelly.Project("source")
    columns = ["iteration", "kind"]
    assert project.media()[columns].values.tolist() == source.media()[columns].values.tolist()
    for name in ("sample", "tone"):
        ours, theirs = (each.media(name)["path"] for each in (project, source))
        assert [Path(path).name for path in ours] == [Path(path).name for path in theirs]
    assert list(project.media("tone")["caption"]) == ["silence"]
    assert project.table("w").iloc[:, 1:].values.tolist() == [[5, 0, 2, 3], [5, 2, 4, 1]]
    cells = project.table("rollouts").iloc[0, 1:].to_dict()
    assert cells == {"iteration": 6, "prompt": "é", "score": "0.5", "shot": "a dog"}
    assert project.metrics()[["loss", "said"]].values.tolist() == [[0.5, "hello"]]


def test_a_missing_file_is_counted(exported, capsys):
    Path(skelly.Project("source").media("tone")["path"][0]).unlink()
    out = run(capsys, "export", "source", "board", "--format", "tensorboard")
    assert "missing or damaged files (1)" in out


def write_with_torch(steps):
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter("run") as writer:
        for step in steps:
            writer.add_scalar("loss", 0.5, step)
            writer.add_image("sample", PIXELS + step, step * 100, dataformats="HWC")
            writer.add_scalar("acc", 0.25, step)
            writer.add_histogram("w", np.random.default_rng(step).normal(size=50), step)
            writer.add_audio("tone", np.zeros(80), step, 8000)


@pytest.mark.system
def test_torchs_media_come_in_as_tensorboard_reads_them(capsys):
    write_with_torch(range(2))
    assert "Left out" not in run(capsys, "import", "run", "--project", "proj")
    project, seen = skelly.Project("proj"), seen_by_tensorboard("run")
    assert project.metrics()[["loss", "acc"]].values.tolist() == [[0.5, 0.25]] * 2
    for name, part in (("sample", 2), ("tone", 0)):
        ours = {
            at: Path(path).read_bytes() for at, path in project.media(name).iloc[:, [1, 4]].values
        }
        assert ours == {step: strings[part] for step, strings in seen[name][1].items()}
    bins = project.table("w").groupby("iteration")[["left", "right", "count"]]
    assert len(bins) == 2
    for step, ours in bins:
        np.testing.assert_allclose(ours, seen["w"][1][step], rtol=1e-6)


@pytest.mark.system
def test_importing_again_adds_media_once(capsys, monkeypatch):
    write_with_torch(range(2))
    with monkeypatch.context() as released:
        released.setattr(event_folders, "WITH_MEDIA", "")
        released.setattr(contents.media, "attachments", lambda *_: [])
        run(capsys, "import", "run", "--project", "proj")
    project = skelly.Project("proj")
    assert (len(project.media()), len(project.metrics())) == (0, 2)
    for steps, count in (((), 2), ((), 2), ((2,), 3)):
        if steps:
            write_with_torch(steps)
        run(capsys, "import", "run", "--project", "proj")
        assert (len(project.trials()), len(project.metrics())) == (1, count)
        assert len(project.media()) == 3 * count
    assert main(["check", "proj"]) == 0


@pytest.mark.parametrize("further", [(), (2,)])
def test_importing_again_for_the_media_leaves_the_numbers_in_their_order(
    capsys, monkeypatch, further
):
    write_with_torch(range(2))
    with monkeypatch.context() as released:
        released.setattr(event_folders, "WITH_MEDIA", "")
        released.setattr(contents.media, "attachments", lambda *_: [])
        run(capsys, "import", "run", "--project", "proj")
    project = skelly.Project("proj")
    trial_dir = project.trial("last").dir
    with skelly.reopen(trial_dir):
        skelly.metric(iteration=3, acc=99)
    with skelly.reopen(trial_dir, replace="loss"):
        skelly.metric(iteration=1, loss=7)
    before = project.metrics()
    run(capsys, "import", "run", "--project", "proj")
    assert project.metrics().equals(before) and len(project.media()) == 6
    write_with_torch(further)
    run(capsys, "import", "run", "--project", "proj")
    assert project.metrics()[:3].equals(before) and len(project.media()) == 6 + 3 * len(further)
    assert main(["check", "proj"]) == 0
