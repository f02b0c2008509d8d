"""`wandb.log`, `define_metric` and the summary: which rows a run's calls become."""

import itertools
import math
import os
import pickle
import random
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import skelly
import skelly.interop.wandb as wandb
from skelly.base.values import decode
from skelly.folder.journal import MAX_ROW_BYTES, Journal, encode_row, parse_line
from skelly.folder.kinds import Kind, kind_of
from skelly.interop.wandb.axes import Axes, iteration_of
from skelly.tracking import current
from skelly.tracking.held_rows import LineFile
from skelly.tracking.recorder import Pruned
from skelly.tracking.rows import Rider, RowWriter


def test_steps_advance_as_wandbs_do(rows_of_run):
    with wandb.init() as run:
        wandb.log({"a": 1}, step=5)
        steps = [run.step]
        for data, options in [({"b": 1}, {}), ({"b": 2}, {"step": 7, "commit": True}), ({}, {})]:
            wandb.log(data, **options)
            steps.append(run.step)
        wandb.log(data={"c": 1}, commit=False)
        wandb.log({"d": 2}, step=np.int64(9))
    assert steps == [5, 6, 8, 9]
    assert rows_of_run() == [(5, {"a": 1, "b": 1}), (7, {"b": 2}), (9, {"c": 1, "d": 2})]


_CALLS = st.tuples(
    st.dictionaries(st.sampled_from(["a", "b", "epoch"]), st.integers(0, 5)),
    st.none() | st.integers(0, 2),
    st.none() | st.booleans(),
)


def test_any_calls_give_the_rows_of_their_merged_history(rows_of_run):
    """One trial serves every example, since each takes some time to start."""
    run, merged = wandb.init(), {}
    run.define_metric("a", step_metric="epoch")

    @settings(max_examples=40)
    @given(st.lists(_CALLS, max_size=8))
    def call(calls):
        for data, ahead, commit in calls:
            step = run.step + (ahead or 0)
            run.log(data, None if ahead is None else step, commit)
            merged.setdefault(step, {}).update(data)
            assert run.step == step + (ahead is None if commit is None else commit)

    call()
    run.finish()
    axes = Axes()
    axes.define("a", "epoch")
    expected = [row for step, values in merged.items() for row in axes.rows(step, values)]
    assert len(expected) > 50
    assert rows_of_run() == expected


def test_best_cannot_choose_a_value_that_was_replaced_in_its_open_row():
    with wandb.init():
        for step, loss in [(0, 0.1), (0, 0.9), (1, 0.2), (1, 0.8)]:
            wandb.log({"loss": loss}, step=step)
            wandb.log({"acc": 1 - loss}, step=step)
    project = skelly.Project("proj")
    best = project.best("loss")
    assert (best.value, best.iteration, best.row["acc"]) == (0.8, 1, 1 - 0.8)
    assert project.metrics()[["iteration", "loss"]].values.tolist() == [[0, 0.9], [1, 0.8]]
    assert project.summary("acc", at="loss")["mean"].tolist() == [1 - 0.8]


def test_a_step_that_goes_back_is_kept_and_leaves_the_open_row_alone(rows_of_run, capsys):
    with wandb.init() as run:
        wandb.log({"loss": 1.0}, step=10)
        wandb.log({"val": 0.5}, step=1)
        wandb.log({"loss": 2.0}, step=10)
        assert run.step == 10
    assert rows_of_run() == [(1, {"val": 0.5}), (10, {"loss": 2.0})]
    assert capsys.readouterr().err.count("warning") == 1


def test_a_step_metric_may_come_later_in_the_row_or_not_at_all(rows_of_run):
    with wandb.init():
        wandb.define_metric("*", step_metric=wandb.define_metric("global_step"))
        wandb.log({"loss": 3.0}, commit=False)
        wandb.log({"global_step": 100})
        wandb.log({"val": 1.0})
        for step in (200, np.int32(300), 400.0):
            wandb.log({"loss": 2.0, "global_step": step})
    assert [iteration for iteration, _ in rows_of_run()] == [100, 100, 200, 300, 400]
    assert rows_of_run()[:2] == [(100, {"loss": 3.0, "global_step": 100}), (100, {"val": 1.0})]


def test_metrics_of_one_call_may_name_different_steps(rows_of_run):
    with wandb.init():
        wandb.define_metric("train/*", step_metric="batch")
        wandb.define_metric("val/*", step_metric="epoch")
        wandb.define_metric("val/loss", summary="min")
        for epoch in (1, 2):
            wandb.log(
                {"train/loss": 1, "batch": 50 * epoch, "val/loss": 2, "epoch": epoch, "lr": 3}
            )
    assert rows_of_run()[3:] == [
        (100, {"train/loss": 1, "batch": 100}),
        (2, {"val/loss": 2, "epoch": 2}),
        (1, {"lr": 3}),
    ]


def test_a_fractional_epoch_never_passes_for_the_whole_one_before_it(capsys):
    with wandb.init():
        wandb.define_metric("*", step_metric="epoch")
        for epoch in (0.5, 1.0, 1.5, 2.0):
            wandb.log({"loss": 10 - epoch, "epoch": epoch})
    assert "rounded up" in capsys.readouterr().err
    project = skelly.Project("proj")
    assert project.summary("loss", at="iteration:1")["mean"].tolist() == [9.0]
    assert project.metrics()["epoch"].tolist() == [0.5, 1.0, 1.5, 2.0]


def test_a_step_metric_is_0_until_it_is_logged_with_a_warning(rows_of_run, capsys):
    with wandb.init():
        wandb.define_metric("loss", step_metric="epoch")
        for row in ({"n_params": 7}, {"loss": 3.0}, {"loss": 2.0}, {"loss": 1.0, "epoch": 1}):
            wandb.log(row)
    assert [iteration for iteration, _ in rows_of_run()] == [0, 0, 0, 1]
    assert capsys.readouterr().err.count("epoch") == 1


@pytest.mark.parametrize(
    ("value", "iteration"),
    [(3, 3), (2.5, 3), (0.1 * 30, 3), (math.nan, None), (1e30, None), (True, None), ("3", None)],
)
def test_which_values_of_a_step_metric_are_an_iteration(value, iteration):
    assert iteration_of(value) == iteration


@pytest.mark.parametrize(
    ("definitions", "monitors"),
    [
        ({"cost": {"summary": "min"}}, {"cost": "min"}),
        ({"cost": {"summary": "best", "goal": "maximize"}}, {"cost": "max"}),
        ({"cost": {"summary": "min,max"}}, {}),
        ({"grad_norm": {"summary": "max"}, "loss": {"summary": "max"}}, {}),
        ({"never_logged": {"summary": "max"}}, {}),
    ],
)
def test_which_definitions_say_what_is_better(definitions, monitors):
    axes = Axes()
    for name, said in definitions.items():
        axes.define(name, **said)
    assert axes.monitors(["loss", "cost", "grad_norm"]) == monitors


def test_a_direction_is_obeyed_and_a_training_loss_does_not_become_the_monitor(trial_dirs):
    with wandb.init():
        wandb.define_metric("loss", summary="min")
        for cost, val_acc in [(5, 0.5), (7, 0.9), (6, 0.6)]:
            wandb.log({"loss": 1.0, "cost": cost})
            wandb.log({"val_acc": val_acc})
        wandb.define_metric("cost", summary="max")
        assert wandb.summary["cost"] == {"max": 7}
    project = skelly.Project("proj")
    assert (project.best().metric, project.best("cost").value) == ("val_acc", 7)


def test_values_are_flattened_and_what_cannot_be_kept_costs_nothing_else(rows_of_run, capsys):
    with wandb.init():
        for value in (1.0, object()):
            wandb.log({"x": value, "y": 2})
        wandb.log({"a": {"b": np.float32(0.5)}, "iteration": 3, "none": None, "": 1, "_step": 9})
    assert rows_of_run() == [
        (0, {"x": 1.0, "y": 2}),
        (1, {"y": 2}),
        (2, {"a.b": 0.5, "iteration_": 3}),
    ]
    assert capsys.readouterr().err.count("warning") == 2


def test_a_call_that_is_too_large_costs_its_open_row_nothing(rows_of_run, capsys):
    with wandb.init():
        for step in range(2):
            wandb.log({"text": "x" * MAX_ROW_BYTES}, step=step)
            wandb.log({"loss": step}, step=step)
    assert rows_of_run() == [(0, {"loss": 0}), (1, {"loss": 1})]
    assert capsys.readouterr().err.count("warning") == 1


def test_media_in_an_open_row_get_its_final_iteration():
    with wandb.init():
        wandb.define_metric("*", step_metric="epoch")
        wandb.log({"sample": wandb.Image(np.zeros((4, 4), np.uint8))}, commit=False)
        wandb.log({"epoch": 7})
    assert skelly.Project("proj").media()["iteration"].tolist() == [7]


@pytest.mark.parametrize("call", [lambda: wandb.log([1]), lambda: wandb.log({"a": 1}, step=0.5)])
def test_bad_calls_are_refused(call):
    with wandb.init(mode="disabled"), pytest.raises(wandb.UsageError):
        call()


def test_a_summary_is_kept_and_points_to_no_weights_or_row(rows_of_run):
    with wandb.init() as run:
        for epoch, acc in enumerate([0.5, 0.9, 0.7]):
            wandb.log({"acc": acc}, step=epoch)
            run.summary["best_acc"] = [0.99, 0.9, 0.9][epoch]
            weights = skelly.trial_dir() / f"{epoch}.bin"
            weights.write_text(str(epoch))
            skelly.save_checkpoint(weights, iteration=epoch + 1)
        assert (run.summary.acc, dict(run.summary)["_step"]) == (0.7, 2)
        wandb.summary.update({"acc": 0.9, "test": {"f1": 0.4}})
    assert rows_of_run()[3:] == [(3, {"best_acc": 0.9, "summary/acc": 0.9, "test.f1": 0.4})]
    project = skelly.Project("proj")
    best = project.best("best_acc")
    assert (best.value, best.checkpoint, "acc" in best.row) == (0.9, None, False)
    assert project.summary("acc", at="last")["mean"].tolist() == [0.7]


def test_changes_inside_a_summarys_dict_are_stored_at_once(trial_dirs, rows_of_run):
    with wandb.init() as run:
        wandb.log({"loss": 1.0, "val": {"acc": 0.5}})
        run.summary["test"] = given = {"acc": 0.1, "gone": 0}
        given["unseen"] = 1
        run.summary["test"]["acc"] = 0.8
        run.summary.test.setdefault("by_class", {}).update(cat=0.7)
        del run.summary["test"]["gone"], run.summary["loss"]
        run.summary["val"]["best"] = 0.6
        assert "loss" not in run.summary
        assert pickle.loads(pickle.dumps(run.summary["val"])) == {"acc": 0.5, "best": 0.6}
        expected = {"test.acc": 0.8, "test.by_class.cat": 0.7, "val.best": 0.6}
        assert rows_of_run()[-1][1] == expected
        wandb.log({"loss": 2.0, "val": {"acc": 0.5}})
        assert run.summary["loss"] == 2.0
    assert rows_of_run()[-1][1] == expected


def test_a_logged_value_takes_the_place_of_a_summarys(rows_of_run):
    with wandb.init() as run:
        wandb.log({"acc": 0.1})
        run.summary["acc"] = 0.0
        wandb.log({"acc": 0.5})
        assert run.summary["acc"] == 0.5
    assert rows_of_run() == [(0, {"acc": 0.1}), (1, {"acc": 0.5})]


def test_a_checkpoint_finds_the_score_in_an_open_row():
    with wandb.init():
        for epoch, loss in enumerate([0.5, 0.2, 0.4]):
            wandb.log({"val_loss": loss}, step=epoch)
            weights = skelly.trial_dir() / f"{epoch}.bin"
            weights.write_text(str(epoch))
            skelly.save_checkpoint(weights, iteration=epoch, monitor="val_loss")
    assert skelly.Project("proj").best().checkpoint.read_text() == "1"


def test_a_reader_sees_an_open_row_only_once_it_cannot_change(sql):
    with wandb.init():
        project = skelly.Project("proj")
        wandb.log({"loss": 1.0}, step=0)
        wandb.log({"loss": 0.0}, step=1)
        assert project.best("loss").value == 1.0
        wandb.log({"loss": 0.5}, step=1)
    assert project.best("loss").value == 0.5
    assert sql("SELECT value FROM metrics ORDER BY row") == [(1.0,), (0.5,)]


def test_a_search_can_prune_a_run_that_gives_steps(trial_dirs, rows_of_run):
    with pytest.raises(Pruned), wandb.init():
        current.target().prune_at_next_row()
        wandb.log({"loss": 1.0}, step=0)
    assert (trial_dirs()[0].status(), rows_of_run()) == ("pruned", [(0, {"loss": 1.0})])


def test_watched_values_join_the_row_that_followed_them(rows_of_run):
    with wandb.init():
        for step in range(2):
            rider = Rider({}, lambda _, step=step: ({"norm": step}, {}))
            current.target().rows.add_rider("watch", rider)
            wandb.log({"loss": 1.0}, step=step)
    assert rows_of_run() == [(0, {"loss": 1.0, "norm": 0}), (1, {"loss": 1.0, "norm": 1})]


@pytest.mark.parametrize("after_the_write", [False, True])
def test_an_interrupt_while_a_row_is_appended_neither_loses_nor_repeats_it(
    monkeypatch, rows_of_run, after_the_write
):
    append, calls = RowWriter._append, itertools.count()

    def interrupted(writer, line):
        is_first = next(calls) == 0
        if after_the_write or not is_first:
            append(writer, line)
        if is_first:
            raise KeyboardInterrupt

    monkeypatch.setattr(RowWriter, "_append", interrupted)
    with wandb.init():
        wandb.log({"a": 0}, step=0)
        with pytest.raises(KeyboardInterrupt):
            wandb.log({"a": 1}, step=1)
        wandb.log({"a": 1}, step=1)
    assert rows_of_run() == [(0, {"a": 0}), (1, {"a": 1})]


def test_a_held_row_that_a_kill_left_beside_its_appended_form_counts_once(trial_dirs, rows_of_run):
    with wandb.init():
        wandb.log({"a": 1, "b": 2})
    held = trial_dirs()[0].journal(Journal(1).held(0))
    assert kind_of(held.name) is Kind.HELD_ROW
    held.write_bytes(encode_row(0, 1.0, {"a": 0})[:-1])
    assert rows_of_run() == [(0, {"a": 1, "b": 2})]


@pytest.mark.parametrize("call", ["open", "write"])
def test_an_interrupt_as_the_journal_is_begun_does_not_repeat_its_first_row(
    monkeypatch, rows_of_run, call
):
    real = getattr(os, call)

    def interrupted(*args):
        found = real(*args)
        if sys._getframe(1).f_globals["__name__"] == RowWriter.__module__:
            monkeypatch.setattr(os, call, real)
            raise KeyboardInterrupt
        return found

    with pytest.raises(KeyboardInterrupt), wandb.init():
        wandb.log({"a": 0}, step=0)
        monkeypatch.setattr(os, call, interrupted)
        wandb.log({"a": 1}, step=1)
    assert rows_of_run() == [(0, {"a": 0})]


@pytest.mark.parametrize("step_metric", [None, "epoch"])
def test_a_call_writes_as_much_however_wide_its_row_is(monkeypatch, rows_of_run, step_metric):
    written, write, overwrite = [], LineFile.write, LineFile.overwrite

    def within_a_page(file, data, offset):
        assert offset // 4096 == (offset + len(data) - 1) // 4096
        return written.append(len(data)) or overwrite(file, data, offset)

    monkeypatch.setattr(LineFile, "overwrite", within_a_page)
    monkeypatch.setattr(LineFile, "write", lambda f, b: written.append(len(b)) or write(f, b))
    expected, draw = {"epoch": 0}, random.Random(0)
    with wandb.init():
        wandb.define_metric("*", step_metric=step_metric)
        for number in range(2000):
            row = {f"layer{draw.randrange(1500)}": number, "epoch": 0}
            wandb.log(row, step=0)
            expected |= row
        assert rows_of_run() == [(0, expected)]  # As a kill would leave it.
        assert sum(written) < 2000 * 200
    assert rows_of_run() == [(0, expected)]


def test_media_and_odd_values_are_added_to_an_open_row_where_it_lies(trial_dirs):
    shown = wandb.Histogram([1, 2])
    with wandb.init():
        rows = current.target().rows
        for row in [{"a": shown}, {"b": shown}, {"c": 1}, {"d": math.inf, "e": shown}, {"a": "}}"}]:
            wandb.log(row, step=0)
            (held,) = rows.held.rows
            kept = parse_line(trial_dirs()[0].journal(Journal(1).held(0)).read_bytes())
            assert (decode(kept["values"]), kept["media"]) == (held.values, held.items)
        assert (held.values, [*held.items]) == ({"a": "}}", "c": 1, "d": math.inf}, ["b", "e"])


def test_a_kill_while_a_value_moves_between_held_rows_leaves_it_once(monkeypatch, rows_of_run):
    states, write = [], LineFile.write

    def watched(file, line):
        is_written = write(file, line)
        states.append(sorted(name for _, values in rows_of_run() for name in values))
        return is_written

    with wandb.init():
        for name in "abc":
            wandb.define_metric(name, step_metric=f"{name}_step")
        wandb.log({"a": 1, "b": 1, "c": 1, "a_step": 0, "b_step": 0, "c_step": 0}, step=0)
        monkeypatch.setattr(LineFile, "write", watched)
        for steps in ({"a_step": 5}, {"b_step": 6}, {"a_step": 6}, {"c_step": 6}):
            wandb.log(steps, step=0)
    assert len(states) > 10
    assert {tuple(state) for state in states} == {("a", "a_step", "b", "b_step", "c", "c_step")}
