"""What the server and a report file hold of curves, without a browser."""

import math

import numpy as np
import pytest
from curve_cases import CURVES, record

import skelly
from skelly.dashboard import data
from skelly.dashboard.answers import curve_lines, curves
from skelly.dashboard.answers.recent import RecentCache
from skelly.dashboard.query import Query
from skelly.errors import SkellyError
from skelly.postprocess.findings import Question
from skelly.postprocess.plots import PlotRequest, read_plot
from skelly.postprocess.view import View


def read(query):
    return View.read(skelly.Project("proj").index, query)


def line(ids, metric="loss", is_group=False, **settings):
    lines = [{"key": "line", "trials": ids, "isGroup": is_group}]
    query = Query({"metrics": [metric], "lines": lines, **settings})
    [found] = read(lambda view: curves.curves(view, query))["curves"]
    return found


def drawn(found):
    columns = found["stretches"]
    y = columns.get("smoothed", columns["mean"])
    spread = columns.get("smoothedSpread", columns.get("spread"))
    return by_x(columns["first"], y, spread)


def by_x(x, y, spread):
    points = np.column_stack([x, y, *([] if spread is None else [spread])])[~np.isnan(x)]
    return points[points[:, 0].argsort(kind="stable")]


@pytest.mark.parametrize("name", CURVES)
def test_the_plot_and_the_server_draw_each_curve(name):
    case = CURVES[name]
    record(case)
    request = PlotRequest(["loss"], by=["config"], x=case.x, smooth=case.smooth)
    [chart] = read(lambda view: read_plot(view, request)).charts
    [curve] = chart.curves
    assert chart.doubts == [set(case.doubts)]
    np.testing.assert_allclose(by_x(curve.x, curve.y, curve.spread), case.points)
    ids = read(lambda view: [trial.id for trial in view.trials])
    settings = {"x": case.x.replace("time", "logged_at"), "smooth": case.smooth}
    for is_group in {True, len(ids) > 1}:
        found = line(ids, is_group=is_group, **settings)
        np.testing.assert_allclose(drawn(found), case.points)
        assert found["doubts"] == list(case.doubts)


def test_a_fork_draws_a_metric_that_it_has_only_inherited_but_gives_it_to_no_mean():
    with skelly.trial("proj") as parent:
        for step in range(5):
            skelly.metric(iteration=step, loss=1.0, rare=step)
        (weights := parent.dir / "weights.bin").write_bytes(b"0")
        parent.save_checkpoint(weights, iteration=2)
        skelly.metric(iteration=5, test_acc=0.9)
    with skelly.trial("proj", fork=parent.id) as fork:
        skelly.metric(iteration=skelly.restore_checkpoint(lambda path: None), loss=0.5)
    found = line([fork.id], "rare")
    assert (drawn(found)[:, 1].tolist(), found["inherited"]) == ([0, 1, 2], [0, 3])
    for metric, is_group in [("rare", True), ("test_acc", False)]:
        lines = [{"key": "line", "trials": [fork.id], "isGroup": is_group}]
        query = Query({"metrics": [metric], "lines": lines})
        assert not read(lambda view, query=query: curves.curves(view, query))["curves"]

    [chart] = read(lambda v: read_plot(v, PlotRequest(["rare"], references=[fork.id]))).charts
    assert (chart.curves[0].y.tolist(), chart.gaps) == ([0, 1, 2], {"is only inherited": 1})
    file = read(lambda view: curves.snapshot(view, Question("loss"), 10**6))
    [stored] = [trial["curves"] for trial in file["trials"] if trial["id"] == fork.id]
    assert {c["name"]: "isInherited" in c for c in stored} == {"loss": False, "rare": True}


def test_a_score_that_was_added_later_is_placed_by_its_iteration():
    with skelly.trial("proj") as trial:
        for step in range(30):
            skelly.metric(epoch=step // 10)
    with skelly.reopen(trial.dir) as later:
        later.metric(iteration=19, loss=2.0)
        later.metric(iteration=9, loss=3.0)
    assert drawn(line([trial.id], x="epoch")).tolist() == [[0, 3], [1, 2]]


def test_a_metric_may_be_named_time():
    with skelly.trial("proj") as trial:
        skelly.metric(time=70, loss=1.0)
    assert drawn(line([trial.id], x="time")).tolist() == [[70, 1]]


def test_final_scores_have_a_mean_wherever_each_was_logged():
    ids = []
    for seed, (iteration, score) in enumerate([(10, 1.0), (25, 3.0)]):
        with skelly.trial("proj", {"seed": seed}) as trial:
            skelly.metric(iteration=iteration, loss=score)
        ids.append(trial.id)
    assert line(ids, is_group=True)["only"] == {"value": 2, "spread": math.sqrt(2), "seeds": 2}


def test_only_a_trial_that_changed_is_read_again(logged, monkeypatch):
    done, reads = logged("loss", [1.0, 2.0]), []
    reading = curve_lines.trial_points
    monkeypatch.setattr(
        curve_lines, "trial_points", lambda b, *rest: reads.append(b.trial_id) or reading(b, *rest)
    )
    with skelly.trial("proj") as running:
        for length in (1, 2):
            skelly.metric(loss=5.0)
            assert [len(drawn(line([each.id]))) for each in (done, running)] == [2, length]
    assert reads == [done.id, running.id, running.id]


def test_a_correction_is_drawn_although_it_adds_no_row(logged):
    trial = logged("loss", [1.0, 2.0])
    assert drawn(line([trial.id]))[:, 1].tolist() == [1, 2]
    with skelly.reopen(trial.dir, replace=["loss"]) as later:
        later.metric(iteration=1, loss=7.0)
    assert drawn(line([trial.id]))[:, 1].tolist() == [1, 7]


def test_the_cache_forgets_what_was_used_longest_ago():
    cache, made = RecentCache(2, len), []
    for key in "abacab":
        cache.get(key, lambda key=key: made.append(key) or key)
    assert made == list("abcb")


@pytest.mark.parametrize(
    "settings", [{"smooth": 1}, {"smooth": -0.1}, {"zoom": [3, 3]}, {"zoom": [1]}, {"points": "a"}]
)
def test_settings_that_make_no_sense_are_refused(logged, settings):
    with pytest.raises(SkellyError):
        line([logged("loss", [1.0]).id], **settings)


def test_a_file_keeps_to_its_room_and_gives_it_to_the_best():
    random, ids = np.random.default_rng(0), []
    for level in range(12):
        with skelly.trial("proj", {"level": level}) as trial:
            for values in random.random((150, 3)) + level:
                skelly.metric(dict(zip(["loss", "b", "c"], values.tolist(), strict=True)))
        ids.append(trial.id)

    def stored(room):
        file = read(lambda view: curves.snapshot(view, Question("loss"), room))
        assert len(data.to_json(file)) < room * 1.1 + 3000
        return file

    ample, tight = stored(10**6), stored(30_000)
    assert not ample["left_out"]
    assert all("values" in curve for trial in ample["trials"] for curve in trial["curves"])
    complete = [trial["id"] for trial in tight["trials"] if trial["isComplete"]]
    assert 0 < len(complete) < 12
    assert complete == ids[: len(complete)]
    assert len(tight["left_out"]) == 2


def test_a_final_score_that_is_text_is_nan(logged):
    assert math.isnan(line([logged("loss", ["failed"]).id])["only"]["value"])
