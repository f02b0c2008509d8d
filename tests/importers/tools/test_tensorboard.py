"""Event files from torch's real writer, and TensorFlow's shapes from its protocol buffers."""

import itertools
import math
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.hparams import metadata, summary_v2
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util.tensor_util import make_ndarray
from torch.utils.tensorboard import SummaryWriter

from skelly.importers.runs import ImportRequest
from skelly.importers.tools.tensorboard import event_folders as tensorboard
from skelly.index.arrays import read_curve


@pytest.fixture(params=["torch", pytest.param("tensorboardX", marks=pytest.mark.system)])
def writer(request):
    if request.param == "torch":
        return SummaryWriter
    import tensorboardX

    # It names files by the second, so two writers would share one.
    numbers = itertools.count()
    return lambda *args, **kwargs: tensorboardX.SummaryWriter(
        *args, filename_suffix=f".{next(numbers)}", **kwargs
    )


def theirs(folder):
    """Every scalar that TensorBoard's loader reads, as text so that NaN equals itself."""
    found, plugins = defaultdict(list), {}
    for path in sorted(Path(folder).glob("*tfevents*")):
        for event in EventFileLoader(str(path)).Load():
            for item in event.summary.value:
                if plugins.setdefault(item.tag, item.metadata.plugin_data.plugin_name) == "scalars":
                    found[item.tag].append((event.step, repr(make_ndarray(item.tensor).item())))
    assert found
    return dict(found)


def ours(project, trial="last"):
    trial_id = project.trial(trial).id

    def read(reader):
        found = {}
        for name in reader.trial_summaries(trial_id):
            steps = read_curve(reader, trial_id, name)[0].tolist()
            values = [repr(value) for each in reader.stretches(trial_id, name) for value in each]
            found[name] = list(zip(steps, values, strict=True))
        return found

    return project.index.read(read)


def write(folder, *events):
    path = Path(folder, "events.out.tfevents.1700000000.host.1.0.v2")
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as file:
        for event in (Event(wall_time=1.7e9, file_version="brain.Event:2"), *events):
            RecordWriter(file).write(event.SerializeToString())
    return path


def tf2(tag, step, plugin="scalars", **tensor):
    item = {"tag": tag, "tensor": tensor}
    if step == 0:
        item["metadata"] = {"plugin_data": {"plugin_name": plugin}}
    return Event(wall_time=1.7e9 + step + 1, step=step, summary={"value": [item]})


def tf2_float(tag, step, value):
    return tf2(tag, step, dtype="DT_FLOAT", tensor_content=np.float32(value).tobytes())


def names(project):
    return sorted(project.trials()["name"])


def test_every_scalar_equals_what_tensorboard_reads(imported, writer):
    with writer("runs/a") as w:
        for step, value in enumerate([0.1, 0.0, -0.0, math.nan, math.inf, -math.inf, 1e-40]):
            w.add_scalar("train/loss", value, step, walltime=1.6e9 + step)
            w.add_scalar("损失", step, step, walltime=1.6e9 + step)
        for fold in range(5):
            w.add_scalar("fold", fold / 7, walltime=1.6e9 + 9)
    result = imported("runs")
    assert result.code == 0
    assert ours(result.project) == theirs("runs/a")
    frame = result.project.metrics()
    assert [time.timestamp() - 1.6e9 for time in frame["logged_at"]] == [*range(7), *[9] * 5]
    trial = result.project.trial("a")
    assert (trial.status, trial.started_at.timestamp(), trial.duration_s) == ("completed", 1.6e9, 9)


def test_new_style_scalars_are_not_sampled(imported):
    with SummaryWriter("run", max_queue=1000) as w:
        for step in range(300):
            w.add_scalar("single", step / 7, step, new_style=True)
            w.add_scalar("double", step / 7, step, new_style=True, double_precision=True)
    project = imported("run").project
    assert ours(project) == theirs("run")
    assert list(project.metrics()["double"]) == [step / 7 for step in range(300)]


def test_tensorflows_tensors_of_every_numeric_type(imported):
    types = {"DT_HALF": "f2", "DT_FLOAT": "f4", "DT_DOUBLE": "f8", "DT_BOOL": "?"}
    types |= {f"DT_INT{8 * size}": f"i{size}" for size in (1, 2, 4, 8)}
    types |= {f"DT_UINT{8 * size}": f"u{size}" for size in (1, 2, 4, 8)}
    packed = [
        tf2(name, step, dtype=name, tensor_content=np.array(step * -2.7).astype(code).tobytes())
        for name, code in types.items()
        for step in range(1 if code[0] == "u" else 3)
    ]
    listed = [
        tf2("DT_HALF", 5, dtype="DT_HALF", half_val=[0xC100]),
        tf2("DT_INT64", 5, dtype="DT_INT64", int64_val=[2**62 + 1]),
        tf2("DT_UINT64", 5, dtype="DT_UINT64", tensor_content=b"\xff" * 8),
        tf2("DT_UINT8", 5, dtype="DT_UINT8", int_val=[200]),
    ]
    write("run", *packed, *listed)
    assert ours(imported("run").project) == theirs("run")


def test_tensors_that_tensorboard_needs_tensorflow_for(imported):
    write(
        "run",
        tf2("brain", 0, dtype="DT_BFLOAT16", half_val=[0xC020]),
        tf2("zero", 0, dtype="DT_FLOAT"),
        tf2("short", 0, dtype="DT_DOUBLE", tensor_content=b"abc"),
        *(tf2("weights", step, "histograms", dtype="DT_DOUBLE") for step in range(2)),
    )
    result = imported("run")
    assert ours(result.project) == {"brain": [(0, "-2.5")], "zero": [(0, "0.0")]}
    assert "histograms" in result.out


def test_text_comes_in_and_the_rest_is_counted(writer):
    with writer("run") as w:
        w.add_text("note", "très bien", 3)
        w.add_text("dump", "x" * 100_001, 3)
        for step in range(2):
            w.add_pr_curve("curve", np.array([0, 1]), np.array([0.2, 0.7]), step)
    run = tensorboard.read_run(Path("run"), ImportRequest(Path("run")))
    for _ in range(2):
        assert [(step, values) for step, _, values in run.rows()] == [(3, {"note": "très bien"})]
        assert run.left_out == {"precision-recall curves": 2, "texts of over 100,000 bytes": 1}


def test_embeddings_are_not_taken_for_histories(imported, writer):
    with writer("run") as w:
        w.add_scalar("loss", 1)
        w.add_embedding(np.eye(3), metadata=["step", "1", "2"], tag="a/b", global_step=7)
    result = imported("run")
    assert (result.code, names(result.project)) == (0, ["run"])
    assert "embeddings" in result.out
    assert ".tsv" not in result.out + result.err


def test_add_scalars_and_add_hparams_belong_to_their_run(imported, writer):
    with writer("runs/a") as w:
        for step in range(3):
            w.add_scalar("acc", step / 3, step)
            w.add_scalars("x/loss", {"Train": step / 7, "held/out": step / 9}, step)
        w.add_hparams({"lr": 0.1, "batch": 32, "id": "012"}, {"acc": 0.75, "f1": 0.5})
        w.add_hparams({"lr": 0.1, "wide": 1e300}, {})
    project = imported("runs").project
    assert names(project) == ["a"]
    params = project.trial("a").params
    assert repr(sorted(params.items())) == repr(
        [("batch", 32), ("id", "012"), ("lr", 0.1), ("wide", 1e300)]
    )
    (train,), (held,) = (Path("runs").rglob(end) for end in ("*Train", "out"))
    assert ours(project) == {
        **theirs("runs/a"),
        "x/loss/Train": theirs(train)["x/loss"],
        "x/loss/held/out": theirs(held)["x/loss"],
        "hparam/acc": [(0, "0.75")],
        "f1": [(0, "0.5")],
    }
    assert len(project.metrics(["acc", "x/loss/Train", "x/loss/held/out"]).dropna()) == 3


def test_a_folder_of_add_hparams_calls_is_a_sweep_even_as_it_grows(imported, writer):
    with writer("sweep") as w:
        w.add_hparams({"lr": 0.5}, {"acc": 0.5})
        assert names(imported("sweep").project) == ["sweep"]
        for lr in (0.25, 0.125):
            w.add_hparams({"lr": lr}, {"acc": lr})
    result = imported("sweep")
    assert result.code == 0
    table = result.project.trials()
    assert list(table["lr"]) == list(table["acc.last"]) == [0.5, 0.25, 0.125]


def test_conflicting_hparams_are_never_merged(imported):
    with SummaryWriter("sweep") as w:
        w.add_scalar("progress", 1)
        for lr in (1, 2):
            w.add_hparams({"lr": lr}, {"acc": lr}, run_name=f"lr{lr}")
    project = imported("sweep").project
    params = {name: project.trial(name).params for name in names(project)}
    assert params == {"lr1": {"lr": 1}, "lr2": {"lr": 2}, "sweep": {}}


def test_runs_below_a_stray_file_stay_runs(imported):
    for folder in ("runs", "runs/loss_ablation", "runs/test", "runs/train"):
        write(folder, tf2_float("loss", 0, 1), tf2_float("acc", 0, 1))
    assert names(imported("runs").project) == ["loss_ablation", "runs", "test", "train"]


def test_keras_folders_are_one_run_from_the_first_epoch(imported):
    def losses(scale):
        return [tf2_float("epoch_loss", step, scale / (step + 1)) for step in range(3)]

    write("logs/fit/train", *losses(1))
    assert names(imported("logs").project) == ["fit"]
    write("logs/fit/validation", *losses(2))
    write("logs/fit", Event(summary=summary_v2.hparams_pb({"units": 16})))
    write("logs/other/train", *losses(3))
    project = imported("logs").project
    assert names(project) == ["fit", "other"]
    assert project.trial("fit").params == {"units": 16}
    assert len(project.metrics(trials="fit")) == 3
    assert ours(project, "fit") == {
        f"{split}/epoch_loss": theirs(f"logs/fit/{split}")["epoch_loss"]
        for split in ("train", "validation")
    }


@pytest.mark.parametrize(("status", "expected"), [("SUCCESS", "completed"), ("FAILURE", "failed")])
def test_a_sessions_end_gives_the_status(imported, status, expected):
    end = HParamsPluginData(session_end_info={"status": f"STATUS_{status}"})
    ended = {
        "tag": metadata.SESSION_END_INFO_TAG,
        "metadata": metadata.create_summary_metadata(end),
    }
    started = summary_v2.hparams_pb({"units": 16, "bias": True})
    write("run", Event(summary=started), Event(summary={"value": [ended]}))
    trial = imported("run").project.trial("run")
    assert (trial.status, repr(trial.params)) == (expected, "{'bias': True, 'units': 16}")


def train(writer, steps, value, **options):
    with writer("run", **options) as w:
        for step in steps:
            w.add_scalar("loss", value, step)
            w.add_scalars("by", {"class": value}, step)


def test_a_restart_keeps_its_repeated_steps(imported, writer):
    train(writer, range(5), 1)
    train(writer, range(3, 6), 2)
    assert ours(imported("run").project)["loss"] == theirs("run")["loss"]
    assert len(theirs("run")["loss"]) == 8


def test_purge_step_drops_the_abandoned_tail(imported, writer):
    train(writer, range(10), 1, purge_step=0)
    assert len(imported("run").project.metrics()) == 10
    train(writer, range(6, 9), 2, purge_step=6)
    train(writer, range(7, 8), 3, purge_step=7)
    result = imported("run")
    kept = EventAccumulator("run", tensor_size_guidance={"scalars": 0}).Reload().Tensors("loss")
    expected = [(point.step, repr(make_ndarray(point.tensor_proto).item())) for point in kept]
    assert [value for _, value in expected] == ["1.0"] * 6 + ["2.0", "3.0"]
    assert ours(result.project) == {"loss": expected, "by/class": expected}
    assert names(result.project) == ["run"]
    assert "purge_step" in result.out


def test_a_restart_in_the_middle_of_a_file(imported):
    before, after = ([tf2_float("loss", step, value) for step in range(3)] for value in (1, 2))
    write("run", *before, Event(step=1, session_log={"status": "START"}), *after[1:])
    assert ours(imported("run").project) == {"loss": [(0, "1.0"), (1, "2.0"), (2, "2.0")]}


def test_a_live_file_gives_its_whole_records_and_later_the_rest(imported):
    path = write("run", *(tf2_float(tag, step, step) for step in range(3) for tag in "ab"))
    whole = path.read_bytes()
    path.write_bytes(whole[:-5])
    result = imported("run")
    assert result.code == 0
    assert path.name in result.out
    assert [len(points) for points in ours(result.project).values()] == [3, 2]
    assert result.project.trial("run").status == "interrupted"
    path.write_bytes(whole)
    project = imported("run").project
    assert list(project.trials()["status"]) == ["completed"]
    assert ours(project) == theirs("run")


def test_a_damaged_file_is_named_and_leaves_no_half_trial(imported):
    write("runs/good", tf2_float("loss", 0, 1))
    path = write("runs/bad", *(tf2_float("loss", step, 1) for step in range(9)))
    path.write_bytes(path.read_bytes()[:-20] + b"?" * 20)
    Path("runs/notes").mkdir()
    Path("runs/notes/tfevents.txt").write_text("not events")
    result = imported("runs")
    said = result.out + result.err
    assert result.code == 1
    assert f"{path} is damaged" in said
    assert "tfevents.txt does not start as" in said
    assert names(result.project) == ["good"]


def test_one_file_is_named_after_its_folder(imported):
    path = write("runs/a", tf2_float("loss", 0, 1))
    assert names(imported(path).project) == ["a"]


def test_a_run_of_only_empty_summaries_is_skipped_with_a_reason(imported):
    write("run", tf2("sample", 0, "images", dtype="DT_STRING"))
    result = imported("run")
    assert "Skipped" in result.out and "no scalars" in result.out
    assert not Path("proj").exists()


def test_a_missing_extra_is_explained(imported, monkeypatch):
    write("run", tf2_float("loss", 0, 1))
    monkeypatch.setitem(sys.modules, "tensorboard.compat.proto.event_pb2", None)
    result = imported("run")
    assert result.code == 1
    assert "pip install tensorboard" in result.out + result.err
