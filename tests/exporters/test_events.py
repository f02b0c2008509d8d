import contextlib
import math
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing import (
    data_provider,
    event_accumulator,
    plugin_event_multiplexer,
)
from tensorboard.context import RequestContext
from tensorboard.plugins.base_plugin import TBContext
from tensorboard.plugins.hparams import api_pb2, backend_context, list_session_groups

import skelly
from skelly.cli.main import main
from skelly.exporters import events
from skelly.exporters.events import write_events
from skelly.folder.trial_dir import TrialDir
from skelly.index.queries import Reader

PARAMS = {"lr": 0.1, "depth": 3, "amp": True, "arch": "网"}


def export(folder="board", **options):
    project = skelly.Project("source")
    return write_events(project.index, Path(folder), project.index.read(Reader.trials), **options)


def loaded(folder):
    return event_accumulator.EventAccumulator(str(folder), {"scalars": 0, "tensors": 0}).Reload()


def log(name=None, params=PARAMS, loss=0.5):
    with skelly.trial("source", params, name=name):
        skelly.metric(iteration=0, loss=loss)


def test_tensorboard_reads_every_value_with_its_step_and_time(monkeypatch):
    monkeypatch.setattr(events, "_ROWS_AT_ONCE", 3)
    losses = [0.1, 0, math.nan, -math.inf, True, 2**70, 0.5]
    with skelly.trial("source", name="a"):
        for index, loss in enumerate(losses):
            skelly.metric(iteration=index // 2, loss=loss)
        skelly.metric(iteration=-1, loss="très bien", huge=1e300)
    assert export() == export() == 9
    (folder,) = Path("board").iterdir()
    run = loaded(folder)
    points = run.Scalars("loss")
    np.testing.assert_array_equal([p.value for p in points], np.float32(list(map(float, losses))))
    frame = skelly.Project("source").metrics()[:7]
    assert [p.step for p in points] == list(frame["iteration"])
    times = [time.timestamp() for time in frame["logged_at"]]
    assert [p.wall_time for p in points] == pytest.approx(times, rel=0, abs=2e-6)
    (text,) = run.Tensors("loss/text_summary")
    assert (text.step, text.tensor_proto.string_val) == (-1, ["très bien".encode()])
    assert run.Scalars("huge")[0].value == math.inf


def test_the_hparams_tab_lists_every_trial():
    log("a")
    with pytest.raises(ZeroDivisionError), skelly.trial("source", {"lr": 0.2}, name="b"):
        skelly.metric(loss=0.25)
        raise ZeroDivisionError
    log("c", {"sizes": [1, 2], "seed": 2**60 + 1, "clip": math.inf, "none": None}, loss=1)
    export()
    runs = plugin_event_multiplexer.EventMultiplexer().AddRunsFromDirectory("board").Reload()
    provider = data_provider.MultiplexerDataProvider(runs, "board")
    request = api_pb2.ListSessionGroupsRequest(
        slice_size=9, allowed_statuses=api_pb2.Status.values()
    )
    context = backend_context.Context(TBContext(data_provider=provider))
    groups = list_session_groups.Handler(RequestContext(), context, "", request).run()
    shown = [
        (
            {name: value.ListFields()[0][1] for name, value in group.hparams.items()},
            [(metric.name.tag, metric.value) for metric in group.metric_values],
            api_pb2.Status.Name(group.sessions[0].status),
        )
        for group in groups.session_groups
    ]
    texts = {"sizes": "[1, 2]", "seed": str(2**60 + 1), "clip": "Infinity"}
    assert shown == [
        (PARAMS, [("loss", 0.5)], "STATUS_SUCCESS"),
        ({"lr": 0.2}, [("loss", 0.25)], "STATUS_FAILURE"),
        (texts, [("loss", 1)], "STATUS_SUCCESS"),
    ]


def test_a_round_trip_keeps_rows_parameters_and_times():
    with skelly.trial("source", PARAMS, name="a"):
        for step in range(4):
            skelly.metric(iteration=step // 2, loss=step / 4, note=f"step {step}")
    export()
    assert main(["import", "board", "--project", "proj"]) == 0
    before, after = skelly.Project("source"), skelly.Project("proj")
    assert len(after.metrics()) == 4
    assert after.metrics().iloc[:, 1:].equals(before.metrics().iloc[:, 1:])
    assert after.trial("last").params == PARAMS
    assert after.trial("last").started_at == before.trial("last").started_at


def test_any_names_give_distinct_folders_inside_the_target():
    for name in ["../up", "a", "a", "CON", "损" * 200, "..", None, "a\0b:c"]:
        log(name)
    first = min(Path("source/trials").iterdir())
    shutil.copytree(first, first.with_name(f"copy-{first.name}"))
    progress = []
    export(on_progress=lambda *counts: progress.append(counts))
    folders = sorted(Path("board").iterdir())
    assert [len(loaded(folder).Scalars("loss")) for folder in folders] == [1] * 9
    assert progress == [(done, 9) for done in range(1, 10)]
    export()
    assert sorted(Path("board").iterdir()) == folders


def test_a_renamed_trial_is_not_shown_twice():
    log("old")
    export()
    with TrialDir(skelly.Project("source").trial("old").dir).updating() as record:
        record.name = "new"
    export()
    assert [folder.name[:4] for folder in Path("board").iterdir()] == ["new-"]


def test_a_file_in_the_way_is_named():
    log()
    Path("board").write_text("mine")
    with pytest.raises(skelly.SkellyError, match="board") as caught:
        export()
    assert caught.value.kind == "io"
    assert Path("board").read_text() == "mine"


def test_the_database_is_free_while_files_are_written():
    log("a")
    log("b")
    locked = []

    def lock(done, _):
        with contextlib.closing(sqlite3.connect("source/skelly.db", timeout=0)) as other:
            other.execute("BEGIN EXCLUSIVE")
        locked.append(done)

    export(on_progress=lock)
    assert locked == [1, 2]
