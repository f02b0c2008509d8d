"""The answers that the workspace builds on, held to those of the API."""

import math
import random
import shutil
from pathlib import Path

import orjson
import pytest

import skelly
from skelly.dashboard.answers import overview
from skelly.dashboard.changes import changes
from skelly.dashboard.query import Query
from skelly.errors import SkellyError
from skelly.postprocess.findings import Question
from skelly.postprocess.view import View


def read(query):
    return View.read(skelly.Project("proj").index, query)


def reply(name="overview", **query):
    return read(lambda view: overview.ANSWERS[name](view, Query(query)))


def ask(name="overview", **query):
    return reply(name, **query)["whole"]


def log(rows, **params):
    with skelly.trial("proj", params) as trial:
        for row in rows:
            trial.metric(row)
    return trial.id


@pytest.fixture
def study():
    rng = random.Random(0)
    names = ("val_acc", "test_acc", "train_loss", "cost")
    return [
        log([{name: rng.random() for name in names} for _ in range(3)], lr=lr, depth=depth, seed=n)
        for lr in (0.1, 0.01)
        for depth in (2, 3)
        for n in (0, 1)
    ]


def test_the_ranking_is_the_reports(study):
    for asked in ({}, {"metric": "cost", "mode": "min"}, {"metric": "test_acc", "at": "val_acc"}):
        found = ask(**asked)
        ranking = read(lambda view, asked=asked: view.findings(Question(**asked)).ranking)
        standings, is_high = found["standings"], found["merit_mode"] == "max"
        order = sorted(standings.items(), key=lambda each: each[1][2], reverse=is_high)
        assert (found["metric"], found["mode"]) == (ranking.metric, ranking.mode)
        assert [(key, score) for key, (score, _, _) in order] == [
            (entry.trial.id, entry.best.value) for entry in ranking.entries
        ]


def test_nothing_is_ranked_without_a_direction_or_by_another_metric(study):
    for metric, kind, kept in [("cost", "no_direction", "cost"), ("gone", "unknown_name", None)]:
        found = ask(metric=metric)
        assert (found["problem"]["kind"], found["metric"], found["mode"]) == (kind, kept, None)
        assert [found["standings"][key][::2] for key in study] == [[None, None]] * 8
    Path("proj/skelly.toml").write_text('metric = "cost"\n[direction]\ncost = "min"\n')
    found = ask()
    assert (found["problem"], found["metric"], found["mode"]) == (None, "cost", "min")


def test_groups_are_the_summarys_and_say_what_they_pool(study):
    for column, by, pooled in [("config", None, []), ("lr", ["lr"], ["depth"])]:
        groups = list(ask(group=[column])["groups"].values())
        summary = skelly.Project("proj").summary("val_acc", by=by)
        for field in ("mean", "std", "n"):
            assert [group[field] for group in groups] == list(summary[field])
        assert [group["pooled"] for group in groups] == [pooled] * len(summary)
    assert ask(group=["nothing"])["group_error"]
    assert ask(group=["lr"], filter="depth == 2")["groups"].popitem()[1]["pooled"] == []


def test_a_bad_filter_keeps_every_trial_and_says_why(study):
    assert list(ask(filter="lr < 0.05")["standings"]) == study[4:]
    found = ask(filter="nothing < 1")
    assert found["filter_error"]
    assert list(found["standings"]) == study


def test_every_numeric_metric_is_listed_and_the_scores_lead():
    norms = {f"grad/{n}": 1.0 for n in range(400)}
    wide = log([norms | {"train/loss": 1.0, "note": "text", "mixed": "text"}] * 2)
    other = log([{"val/acc": 0.5, "mixed": 1, "train/loss": math.nan}])
    found = ask()
    assert set(found["metrics"]) == {*norms, "train/loss", "val/acc", "mixed"}
    assert found["leading"] == ["val/acc", "train/loss"]
    assert [found["trials"][key]["diverged"] for key in (wide, other)] == [None, "train/loss"]
    assert set(ask("logged", trials=[other])["metrics"]) == {"val/acc", "mixed", "train/loss"}


def test_cells_are_the_frames(study):
    frame = skelly.Project("proj").trials().set_index("trial_id")
    rows = ask("cells", statistics=["mean:cost", "max:val_acc", "last:gone"])["rows"]
    assert rows == {key: [*frame.loc[key, ["cost.mean", "val_acc.max"]], None] for key in study}
    with pytest.raises(SkellyError):
        ask("cells", statistics=["median:cost"])


def test_an_update_holds_only_the_trial_that_changed(study):
    with skelly.trial("proj", {"lr": 0.1, "depth": 2, "seed": 2}) as trial:
        trial.metric(val_acc=0.1)
        first = reply()
        trial.metric(val_acc=0.2)
        second = reply(since=first["mark"])
    assert second["whole"] == {}
    assert {name: list(changed) for name, changed in second["entries"].items()} == {
        "trials": [trial.id],
        "standings": [trial.id],
    }
    assert reply(since="forgotten")["whole"].keys() == first["whole"].keys()


def test_changes_add_up_to_the_document():
    rng = random.Random(0)
    held, mark = {}, None
    for _ in range(300):
        table = {key: rng.choice([1, 1.0, True, None]) for key in rng.sample("abcde", 3)}
        document = {"table": rng.choice([table, table, {}, None]), "plain": rng.choice([[], [1]])}
        found = changes(document, mark)
        held, mark = held | found["whole"], found["mark"]
        for name, changed in found["entries"].items():
            kept = {key: held[name][key] for key in held[name].keys() - found["removed"][name]}
            held[name] = kept | changed
        assert orjson.dumps(held, option=orjson.OPT_SORT_KEYS) == orjson.dumps(
            document, option=orjson.OPT_SORT_KEYS
        )


def test_a_small_file_names_every_metric_and_says_what_it_lacks():
    log([{f"grad/{n}": 0.123456789 for n in range(400)} | {"val/loss": 1.0}])
    held = read(lambda view: overview.snapshot(view, Question(), 20_000))
    assert len(held["study"]["metrics"]) == 401
    assert held["statistics"][0]["name"] == "val/loss"
    assert 1 < len(held["statistics"]) < 401
    assert held["left_out"]
    assert len(orjson.dumps(held)) < 21_000


def test_a_revision_changes_with_the_defaults_and_with_an_ancestor():
    with skelly.trial("proj", {"lr": 1}) as parent:
        parent.metric(loss=1)
        (weights := parent.dir / "weights.bin").write_text("1")
        parent.save_checkpoint(weights, iteration=0)
    with skelly.trial("proj", {"lr": 2}, fork=parent.id) as fork:
        fork.restore_checkpoint(print)
        fork.metric(loss=0.5)
    seen = {ask()["trials"][fork.id]["revision"]}
    Path("proj/skelly.toml").write_text('ignore = ["lr"]')
    seen.add(ask()["trials"][fork.id]["revision"])
    shutil.rmtree(parent.dir)
    seen.add(ask()["trials"][fork.id]["revision"])
    assert len(seen) == 3
