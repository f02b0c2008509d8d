"""One script under the real W&B and under the stand-in. Both are held to what it meant to log."""

import io
import math
import subprocess
import sys
from pathlib import Path

import PIL.Image
import pytest

from skelly.base.values import value_key
from skelly.folder import media
from skelly.folder.notes import read_notes

pytestmark = pytest.mark.system

SCRIPT = Path(__file__).parents[1] / "writers" / "write_wandb.py"
REWOUND = [(0, 0.5), (1, 1.5), (2, 2.5), (3, 13.5), (4, 14.5), (5, 15.5)]
CURVES = {
    "numbers": {
        "loss": [(0, 2.0), (1, math.nan), (10, 0.5), (13, 0.25)],
        "n.a": [(0, 1)],
        "n.b.c": [(0, 0.25)],
        "text": [(1, 'NaN, "é"\n')],
        "flag": [(1, True)],
        "list": [(1, "[1, 2.5]")],
        "iteration_": [(1, 7)],
        "up": [(1, math.inf)],
        "down": [(1, -math.inf)],
        "big": [(2, 2**62 + 1)],
        "huge": [(2, 2**70)],
        "tiny": [(2, 5e-324)],
        "count": [(2, 3)],
        "acc": [(10, 0.5), (12, 0.75)],
        "test.f1": [(14, 0.7)],
        "summary/loss": [(14, 0.125)],
    },
    "axes": {
        "loss": [(11, 1 / 2), (12, 1 / 3), (21, 1 / 3), (22, 1 / 4)],
        "batch": [(11, 11), (12, 12), (21, 21), (22, 22)],
        "warm_up": [(0, 1.5)],
        "val/acc": [(0, 0.125), (1, 0.25), (2, 0.5)],
        "val/f1": [(2, 0.5)],
        "epoch": [(1, 1), (2, 2)],
    },
    "media": {"loss": [(0, 1.5)], "page": [(4, "<b>x</b>")]},
    "by-step": {"loss": REWOUND},
    "by-axis": {"loss": REWOUND, "at": [(step, step) for step in range(6)]},
    "by-count": {
        "loss": [*((step, step + 0.5) for step in range(5)), (6, 13.5), (7, 14.5), (8, 15.5)],
        "val_acc": [(5, 0.9)],
    },
    "crash": {"loss": [(3, 1.5)]},
}
STEP_METRICS = ("batch", "epoch", "at")


def picture(red, caption=None):
    return "image", bytes([red, 20, 30]) * 12, caption


def table(red):
    rows = [{"id": "a", "x": math.nan, "image": picture(red, "in")}]
    return "table", value_key([*rows, {"id": "b", "x": 2.5, "image": None}])


def shown(trial, item):
    """What a person would see of an item, however it is encoded."""
    if item["kind"] == "histogram":
        return "histogram", item["counts"], media.edges_of(item)
    if item["kind"] == "table":
        rows = [
            {k: shown(trial, inner) if (inner := media.item_in(x)) else x for k, x in row.items()}
            for row in media.read_table(trial, item)
        ]
        return "table", value_key(rows)
    content = media.path_of(trial, item["file"]).read_bytes()
    if item["kind"] == "image":
        content = PIL.Image.open(io.BytesIO(content)).convert("RGB").tobytes()
    return item["kind"], content, item.get("caption")


def assert_as_meant(trials, extra, fills_in=False):
    assert trials.keys() == {*CURVES, "kill"}
    for name, meant in CURVES.items():
        trial = trials[name]
        curves = {x: trial.curve(x) for _, values in trial.rows for x in values}
        # The real one copies a step metric's last value into the rows that lack it.
        curves |= {x: list(dict.fromkeys(curves[x])) for x in STEP_METRICS if x in curves}
        if fills_in and name == "axes":  # The newest gives 0 for one that is not yet logged.
            curves |= {x: [p for p in curves[x] if p != (0, 0)] for x in ("batch", "epoch")}
        assert comparable(curves) == comparable(meant | extra.get(name, {})), name
        assert trial.record.status == ("failed" if name == "crash" else "completed"), name
    numbers = trials["numbers"]
    config = {"lr": 0.2, "sizes": [8, 16], "opt.name": "sgd", "opt.decay": None, "seed": 3}
    assert numbers.params == config
    assert set(numbers.record.tags) == {"a", "b", "project=p", "group=g", "job_type=train"}
    assert [note.text for note in read_notes(numbers.dir)] == ["a note"]
    assert "training" in numbers.dir.log().read_text(encoding="utf-8").splitlines()
    assert trials["axes"].record.monitors == {"val/acc": "max", "val/f1": "max"}
    assert "ValueError: boom" in trials["crash"].record.latest.error
    assert trials["kill"].record.ended_at is None
    trial = trials["media"]
    assert {at: [shown(trial.dir, x) for x in items] for at, items in trial.media.items()} == {
        (0, "one"): [picture(1, "cat")],
        (1, "many"): [picture(2, "dog"), picture(3)],
        (2, "sound"): [("audio", Path("a.wav").read_bytes(), "hum")],
        (2, "film"): [("video", Path("a.gif").read_bytes(), None)],
        (3, "spread"): [("histogram", [3, 1], [1, 3, 5])],
        (3, "array"): [("histogram", [2] * 32, [at * 63 / 32 for at in range(33)])],
        (5, "table"): [table(5)],
        (6, "table"): [table(6)],
        (7, "line_table"): [("table", value_key([{"x": 1, "y": 2}, {"x": 3, "y": 4}]))],
    }


def comparable(curves):
    """New releases store 2.0 as 2."""
    return {name: [(at, value_key(x)) for at, x in points] for name, points in curves.items()}


def run_script(*command):
    for ending in ("crash", "kill"):
        words = [*map(str, command), str(SCRIPT), ending]
        done = subprocess.run(words, capture_output=True, text=True, timeout=300)
        assert ("boom" in done.stderr) if ending == "crash" else done.returncode in (-9, 137), done


def test_the_stand_in_holds_what_the_script_meant(held):
    run_script(sys.executable, "-m", "skelly", "wandb", "--project", "proj", "--", sys.executable)
    trials = held()
    # W&B drops a value whose step has passed, and the stand-in keeps it.
    assert_as_meant(trials, {"numbers": {"late": [(4, 1)]}})
    assert trials["kill"].curve("loss") == [(step, step + 0.5) for step in range(1500)]


@pytest.mark.parametrize("python", ["newest_wandb_python", "old_wandb_python"])
def test_the_import_holds_what_the_script_meant(python, request, wandb_offline, imported, held):
    staging = f"WANDB_DATA_DIR={Path('wandb').absolute()}"
    run_script(*wandb_offline, staging, request.getfixturevalue(python))
    done = imported("wandb", "sitting0", "sitting1")
    assert done.code == 0 and "Not recognised" not in done.out, done.out + done.err
    trials = held()
    assert_as_meant(trials, {}, fills_in=python == "newest_wandb_python")
    kept = trials["kill"].curve("loss")
    assert len(kept) > 50 and kept == [(step, step + 0.5) for step in range(len(kept))]
    assert "8 trials already here" in imported("wandb", "sitting0", "sitting1").out
