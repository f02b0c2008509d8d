"""What the media panels and a trial's page are told, without a browser."""

import contextlib
import math
import random

import numpy as np
import pytest

import skelly
from skelly.dashboard.answers import media, trial
from skelly.dashboard.answers.media.report_file import by_halving
from skelly.dashboard.answers.media.steps import runs_of
from skelly.dashboard.data import to_json
from skelly.dashboard.query import Query
from skelly.postprocess.findings import Question
from skelly.postprocess.view import View


def ask(answer, /, **query):
    found = (media.ANSWERS | trial.ANSWERS)[answer]
    return View.read(skelly.Project("proj").index, lambda view: found(view, Query(query)))


def snapshot(part, room):
    return View.read(skelly.Project("proj").index, lambda v: part.snapshot(v, Question(), room))


def test_packing_and_spreading_steps_lose_none():
    rng = random.Random(0)
    for _ in range(200):
        steps = sorted(rng.sample(range(-20, 20), rng.randrange(30)))
        runs = runs_of(steps)
        assert [start + n * stride for start, stride, count in runs for n in range(count)] == steps
        spread = list(by_halving(steps))
        assert (sorted(spread), spread[:1]) == (steps, steps[-1:])
    assert runs_of(range(0, 10_000, 10)) == [[0, 10, 1000]]


def test_the_steps_of_a_text_follow_the_trial():
    with skelly.trial("proj") as own:
        asked = {"name": "said", "kind": "text", "trials": [own.id, "deleted"]}
        own.metric(iteration=0, said="a")
        assert ask("media_steps", **asked)["constants"] == {own.id: "a"}
        for step, text in [(5, "b"), (10, "")]:
            own.metric(iteration=step, said=text)
            (cell,) = ask("media_at", step=12, **asked)["cells"]
            assert (cell["step"], cell["items"][0]["text"]) == (step, text)
    assert ask("media_steps", **asked)["runs"] == [[0, 5, 3]]


def test_a_thinned_heat_map_keeps_one_steps_spike_and_nan():
    with skelly.trial("proj") as own:
        for step in range(500):
            values = [0, 1e6, math.nan] if step == 301 else [0, 1]
            own.metric(iteration=step, w=skelly.Histogram(values, bins=4))
    (heat,) = ask("media_heat", name="w", trials=[own.id])["maps"]
    assert (heat["steps"], heat["merged"]) == (500, 5)
    (odd,) = (column for column in heat["columns"] if column["high"] > 1)
    assert (odd["first"], odd["last"], odd["non_finite"]) == (300, 304, 1)
    assert all(odd["weights"][-16:])
    assert not any(odd["weights"][16:48])


@pytest.mark.parametrize("values", [[3, 3], [-1.7e308, 1.7e308], [math.nan], [0, 5e-324]])
def test_a_heat_map_of_extreme_values(values):
    with skelly.trial("proj") as own:
        own.metric(w=skelly.Histogram(values))
    (column,) = ask("media_heat", name="w", trials=[own.id])["maps"][0]["columns"]
    assert max(column["weights"], default=999) == 999
    assert column["non_finite"] == sum(map(math.isnan, values))


def test_a_column_of_mixed_types_sorts_numbers_then_text_then_gaps():
    with skelly.trial("proj") as own:
        own.metric(rows=skelly.Table([{"v": v} for v in ["b", 10, None, "A", 9.5, 2**70]]))
        own.metric(rows=skelly.Table([{"other": 1}]))
    for descending, wanted in [
        (False, [9.5, 10, 2**70, "A", "b", None, None]),
        (True, [2**70, 10, 9.5, "b", "A", None, None]),
    ]:
        found = ask("media_table", name="rows", trials=[own.id], sort=["v"], descending=descending)
        assert [row["cells"][0] for row in found["rows"]] == wanted


def test_a_report_keeps_within_its_room_and_serves_the_best_first():
    rng, ids = np.random.default_rng(0), []
    for loss in range(10, 0, -1):
        with contextlib.suppress(RuntimeError), skelly.trial("proj") as own:
            ids.append(own.id)
            for step in range(3):
                noise = skelly.Image(rng.integers(0, 256, (64, 64), np.uint8))
                own.metric(iteration=step, loss=loss, noise=noise)
            raise RuntimeError("x" * 3000)
    packed, pages = snapshot(media, 60_000), snapshot(trial, 60_000)
    for part in (packed, pages):
        assert len(to_json(part)) < 62_000
        assert part["left_out"]
    assert packed["tracks"]["image"]["noise"][ids[-1]]["cells"][0]["step"] == 2
    assert "record" in pages["pages"][ids[-1]]
    assert "record" not in pages["pages"].get(ids[0], {})


@pytest.mark.parametrize(("second", "room"), [(2100, 10**6), (5, 60_000)])
def test_a_long_table_keeps_no_other_step_out_of_a_report(second, room):
    with skelly.trial("proj") as own:
        for step, size in enumerate([5, second, 5, 2100]):
            own.metric(iteration=step, rows=skelly.Table([{"step": step}] * size))
    cells = snapshot(media, room)["tracks"]["table"]["rows"][own.id]["cells"]
    assert sorted(cell["step"] for cell in cells) == [0, 1, 2, 3]


def test_links_out_of_the_project_are_not_listed_or_read(tmp_path):
    with skelly.trial("proj") as own:
        own.metric(loss=1)
    (outside := tmp_path / "outside.txt").write_text("private")
    (own.dir / "artifacts").mkdir(exist_ok=True)
    (own.dir / "log.txt").unlink(missing_ok=True)
    for link in ("log.txt", "artifacts/linked.png"):
        (own.dir / link).symlink_to(outside)
    assert ask("trial_log", trial=own.id, bytes=100)["text"] == ""
    assert ask("trial_artifacts", trial=own.id)["files"] == []
