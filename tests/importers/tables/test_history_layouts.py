from pathlib import Path

import pandas as pd
import pytest

from skelly.importers.runs import ImportRequest
from skelly.importers.tools import history


def runs(text, **flags):
    path = Path("mine.csv").absolute()
    path.write_text(text, encoding="utf-8")
    found = history.claim(path.parent, [path], ImportRequest(path, **flags)).runs
    return [(x.params, [(step, values) for step, _, values in x.rows()]) for x in found]


@pytest.mark.parametrize("order", [["model", "seed"], ["epoch"]])
@pytest.mark.parametrize("setting", ["seed", "lr"])
def test_runs_without_ids_are_told_apart_by_their_settings(order, setting):
    rows = [(m, s, e, s + e) for m in "ab" for s in (1, 2) for e in (0, 1)]
    frame = pd.DataFrame(rows, columns=["model", "seed", "epoch", "loss"])
    frame = frame.sort_values(order, kind="stable").rename(columns={"seed": setting})
    assert runs(frame.to_csv(index=False)) == [
        ({"model": m, setting: s}, [(0, {"loss": s}), (1, {"loss": s + 1})])
        for m in "ab"
        for s in (1, 2)
    ]


def test_a_table_of_results_gives_a_trial_for_each_row():
    text = "lr,optimizer,epochs,acc\n0.1,sgd,9,0.5\n0.01,adam,9,0.75\n"
    assert runs(text) == [
        ({"lr": 0.1, "optimizer": "sgd", "epochs": 9}, [(0, {"acc": 0.5})]),
        ({"lr": 0.01, "optimizer": "adam", "epochs": 9}, [(0, {"acc": 0.75})]),
    ]
    assert len(runs(text, step="row")) == 1
    assert len(runs("model,epoch,acc\na,30,0.5\nb,12,0.75\n")) == 2


@pytest.mark.parametrize(
    "text",
    [
        "epoch,lr,loss\n0,0.1,4\n1,0.01,3\n0,0.1,2\n1,0.01,1\n",
        "epoch,lr,loss\n0,0.1,4\n0,0.2,3\n0,0.3,2\n",
        "lr,loss\n0.1,4\n0.01,3\n",
        "epoch,optimizer,loss\n0,adam,4\n1,sgd,3\n",
        "episode,seed,reward\n0,7,1\n0,7,2\n1,3,1\n",
    ],
)
def test_a_setting_that_changes_during_a_run_does_not_split_it(text):
    ((params, rows),) = runs(text)
    assert (params, len(rows)) == ({}, text.count("\n") - 1)


def test_phases_do_not_share_a_curve():
    assert runs("epoch,Phase,loss,val_acc\n0,Train,1,\n0,val,2,3\n") == [
        ({}, [(0, {"train/loss": 1}), (0, {"val/loss": 2, "val_acc": 3})])
    ]


def test_pandas_levels_of_names_are_joined():
    frame = pd.DataFrame({("train", "loss"): [1], ("val", "loss"): [2]}).rename_axis("epoch")
    assert runs(frame.to_csv()) == [({}, [(0, {"train/loss": 1, "val/loss": 2})])]


@pytest.mark.parametrize("step", ["Epoche", "ÉPOQUE", "Época"])
def test_a_step_is_found_in_other_languages(step):
    assert runs(f"{step};x\n3;0,5\n") == [({}, [(3, {"x": 0.5})])]


def test_a_monitor_has_a_row_for_each_episode():
    assert runs('#{"t_start": 1.5, "env_id": "x"}\nr,l,t\n2.5,22,0.5\n') == [
        ({}, [(0, {"reward": 2.5, "length": 22, "time": 0.5})])
    ]


def test_units_and_totals_are_left_out_and_counted(imported):
    Path("a.csv").write_text("epoch,loss\n-,nats\n1,0.5\n2,0.25\n,0.75\n")
    done = imported("a.csv")
    assert list(done.project.metrics()["loss"]) == [0.5, 0.25]
    assert "units" in done.out and "totals" in done.out
    ((_, rows),) = runs("epoch,loss,test\n1,0.5,\n2,0.25,\n,,7\n")
    assert rows[-1] == (2, {"test": 7})


@pytest.mark.parametrize("start", ["", "Loading\n 10%| | 1/10 [00:01<00:09]"])
def test_printed_dicts_get_their_own_message(imported, start):
    Path("out.log").write_text(start + "{'loss': 0.69, 'epoch': 0.5}\n")
    done = imported("out.log")
    assert done.code == 1 and "printed Python dicts" in done.err


def test_a_search_finds_tables_in_text_files_but_not_prose(imported):
    Path("logs").mkdir()
    Path("logs/log.txt").write_text('{"epoch": 0, "loss": 1}\n{"epoch": 1, "loss": 2}\n')
    Path("logs/training.log").write_text("epoch,loss\n0,1\n")
    Path("logs/console.log").write_text("Epoch 1, loss 0.5\nEpoch 2, loss 0.4\nDone\n")
    done = imported("logs")
    assert (done.code, done.err, len(done.project.trials())) == (0, "", 2)
    assert "Not recognised as a run: logs/console.log" in done.out
