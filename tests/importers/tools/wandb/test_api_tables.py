import math
from pathlib import Path

import pandas as pd
import pytest
import wandb_files as w

T = 1_700_000_000


def history(start, steps, base=0.0, **columns):
    rows = [
        {"_step": x, "_runtime": x + 1.5, "_timestamp": start + x + 1.5, "val_loss": base + x + 0.5}
        for x in steps
    ]
    return pd.DataFrame(rows).assign(**columns)


def saved(*frames, name="runs.csv", index=False):
    table = pd.concat(frames)
    if name.endswith(".csv"):
        table.to_csv(name, index=index)
    else:
        table.to_json(name, orient="records", lines=name.endswith("l"))
    return name


def curves(trials):
    return {name: trial.curve("val_loss") for name, trial in trials.items()}


@pytest.mark.parametrize("name", ["runs.csv", "runs.json", "runs.jsonl"])
@pytest.mark.parametrize("steps, gap_s", [((9, 9), 500), ((9, 30), 500), ((9, 30), 0)])
def test_a_row_for_each_run_gives_a_trial_for_each(name, steps, gap_s, bring, held):
    first = history(T, steps[:1], lr=0.1, name="calm-sun-1", id="1e5abc0x", state="finished")
    second = history(T + gap_s, steps[1:], 1, lr=0.01, name="big-2", id="k3j4h5g6", state="failed")
    bring(saved(first, second, name=name))
    trials = held()
    assert curves(trials) == {"calm-sun-1": [(9, 9.5)], "big-2": [(steps[1], steps[1] + 1.5)]}
    assert [(x.params, x.record.status, len(x.rows[0][1])) for x in trials.values()] == [
        ({"lr": 0.1}, "completed", 1),
        ({"lr": 0.01}, "failed", 1),
    ]
    assert [trial.change for trial in bring(name).trials] == ["unchanged"] * 2


@pytest.mark.parametrize("labels", [{}, {"name": "same"}])
def test_summaries_need_no_ids(labels, bring):
    frames = (history(T + 500 * at, [10 + at], seed=at, **labels) for at in range(3))
    assert [trial.rows for trial in bring(saved(*frames)).trials] == [1, 1, 1]


@pytest.mark.parametrize("extra", [{}, {"name": "a"}, {"name": list("wxyz")}, {"id": range(4)}])
def test_one_runs_history_is_one_trial(extra, bring, held):
    resumed = history(T + 9000, [7])
    bring(saved(pd.concat([history(T, [0, 2, 5]), resumed]).assign(**extra), index=True))
    assert list(curves(held()).values()) == [[(0, 0.5), (2, 2.5), (5, 5.5), (7, 7.5)]]


@pytest.mark.parametrize("key", ["id", "name", "run_id", None])
def test_joined_histories_give_a_trial_for_each_run(key, bring, held):
    labels = [{key: x} if key else {} for x in ("runs-1", "runs-2")]
    first = history(T, [0, 1], lr=0.1, **labels[0])
    bring(saved(first, history(T + 1, [0, 1, 2], 10, lr=0.2, **labels[1]), index=True))
    wanted = {"runs-1": [(0, 0.5), (1, 1.5)], "runs-2": [(0, 10.5), (1, 11.5), (2, 12.5)]}
    assert curves(held()) == wanted
    assert [trial.params for trial in held().values()] == [{"lr": 0.1}, {"lr": 0.2}]


def test_a_history_whose_runtime_lags_its_time_is_one_trial(bring):
    """W&B takes a row's runtime when the next one begins, which may be an epoch later."""
    times = [100, 230, 300, 450, 560]
    table = history(T, range(4)).assign(_timestamp=[T + x for x in times[:-1]], _runtime=times[1:])
    assert [trial.rows for trial in bring(saved(table)).trials] == [4]


def test_histories_that_are_mixed_need_their_ids(bring, held):
    table = pd.concat([history(T, [0, 1, 2], id="a"), history(T + 500, [0, 1, 2], 10, id="b")])
    table = table.sort_values("_step", kind="stable")
    account = bring(saved(table.drop(columns="id")))
    assert not account.trials and account.skipped[0].is_failure
    bring(saved(table))
    assert [len(curve) for curve in curves(held()).values()] == [3, 3]


def test_a_table_that_may_be_either_is_refused_until_its_step_is_named(bring, held):
    Path("runs.csv").write_text("_step,val_loss,name\n1,0.5,a\n2,0.4,b\n")
    account = bring("runs.csv")
    assert not account.trials and "--step _step" in account.skipped[0].why
    bring("runs.csv", step="_step")
    assert curves(held()) == {"runs": [(1, 0.5), (2, 0.4)]}


@pytest.mark.parametrize("form", ["printed", "spread", "json"])
def test_summaries_and_configs_in_their_own_columns(form, bring, held):
    own = {"_step": 4, "_runtime": 5, "_timestamp": T, "_wandb": {"runtime": 5}}
    runs = [
        {
            "summary": {"steps": 3, "val": {"f1": x}, **own},
            "config": {"loss": 0.1234567, "n": {"k": at}},
            "name": f"run-{at}",
        }
        for at, x in enumerate([0.5, math.inf if form == "printed" else "Infinity"])
    ]
    table = pd.json_normalize(runs) if form == "spread" else pd.DataFrame(runs)
    bring(saved(table, name="runs.json" if form == "json" else "runs.csv", index=form == "spread"))
    assert [(trial.params, trial.rows) for trial in held().values()] == [
        ({"loss": 0.1234567, "n.k": at}, [(4, {"steps": 3, "val.f1": x})])
        for at, x in enumerate([0.5, math.inf])
    ]
    assert list(held()) == ["run-0", "run-1"]


def test_a_cell_that_is_no_dict_leaves_no_trial(bring):
    Path("runs.csv").write_text("name,summary,config\nx,{'a': 1},{}\ny,{'a': print(1)},{}\n")
    account = bring("runs.csv")
    assert not account.trials and "line 3" in account.skipped[0].why


def download(path, form, *runs):
    """Save a row for each name, start, last step and score."""
    rows = []
    for name, start, step, score in runs:
        own = {"val_loss": score, "_step": step, "_runtime": step + 1}
        own["_timestamp"] = start + step + 1
        site = {"Name": name, "State": "finished", "Created": start, "Runtime": step + 1}
        forms = {
            "dicts": {"summary": own, "config": {"lr": 0.1}, "name": name},
            "flat": {"name": name, "lr": 0.1, **own},
            "site": {**site, "lr": 0.1, "_step": step, "val_loss": score},
        }
        rows.append(forms[form])
    return saved(pd.DataFrame(rows), name=path)


A, B, C = ("calm-sun-1", T, 7, 0.5), ("big-sky-2", T + 50, 7, 0.4), ("red-sea-3", T + 99, 7, 0.5)
B_LATER = ("big-sky-2", T + 50, 20, 0.1)


@pytest.mark.parametrize("form", ["dicts", "flat", "site"])
@pytest.mark.parametrize("files", [("a.csv", "a.csv"), ("a.csv", "b.csv"), ("b.csv", "a.csv")])
def test_a_table_that_is_downloaded_again_updates_its_trials(form, files, bring, held):
    Path("in").mkdir()
    download(f"in/{files[0]}", form, B, A)
    if files[0] == files[1]:
        bring("in")
    download(f"in/{files[1]}", form, C, B_LATER, A)
    bring("in")
    assert curves(held()) == {name: [(step, x)] for name, _, step, x in (A, B_LATER, C)}
    assert {trial.change for trial in bring("in").trials} == {"unchanged"}


def test_a_resumed_run_is_followed_in_its_table_and_doubted_in_another(bring, held, capsys):
    bring(download("a.csv", "dicts", A, B))
    bring(download("a.csv", "dicts", A, ("big-sky-2", T + 9000, 20, 0.1)))
    assert curves(held())["big-sky-2"] == [(20, 0.1)] and not capsys.readouterr().err
    account = bring(download("b.csv", "dicts", ("calm-sun-1", T + 9000, 7, 0.5)))
    assert [trial.change for trial in account.trials] == ["new"]
    assert "`id`" in capsys.readouterr().err


def test_runs_of_one_name_and_config_stay_apart(bring):
    runs = [("base", T + at, 7, 0.1 * at) for at in range(3)]
    bring(download("a.csv", "dicts", *runs[:2]))
    changes = [trial.change for trial in bring(download("a.csv", "dicts", *runs[::-1])).trials]
    assert changes == ["new", "unchanged", "unchanged"]


@pytest.mark.parametrize("name", ["calm-sun-1", None])
@pytest.mark.parametrize("order", [1, -1])
def test_a_summary_and_its_runs_folder_are_one_trial(name, order, bring, held):
    rows = (w.row(at, {"val_loss": x}) for at, x in ((6, 0.7), (7, 0.5)))
    w.write_session([w.run("abc", T, {"lr": 0.1}, name=name), *rows, w.ended()])
    for source in [download("a.csv", "dicts", A, B), "wandb"][::order] * 2:
        bring(source)
    assert sorted(curves(held()).values()) == [[(6, 0.7), (7, 0.5)], [(7, 0.4)]]


def test_one_runs_history_takes_the_config_beside_it(bring, held, write):
    write("run", {"config.json": '{"lr": 0.1}'})
    saved(history(T, [0, 1], path=[0.5, 1.5]), name="run/history.csv", index=True)
    assert not bring("run").unrecognised
    trial = held()["history"]
    assert (trial.params, trial.rows[1]) == ({"lr": 0.1}, (1, {"val_loss": 1.5, "path": 1.5}))


def test_how_far_a_run_came_is_a_metric_unless_it_alone_tells_runs_apart(bring, held, capsys):
    def table(path, **columns):
        frames = (history(T + 500 * at, [9], at, name=f"{path}-run-{at}") for at in range(3))
        bring(saved(pd.concat(frames).assign(**columns), name=f"{path}.csv"))
        return held()[f"{path}-run-1"]

    trial = table("a", seed=range(3), epoch=[4, 5, 6], best_epoch=[1, 2, 3], warmup_step=9)
    assert trial.params == {"seed": 1, "warmup_step": 9} and not capsys.readouterr().err
    assert trial.rows == [(9, {"val_loss": 10.5, "epoch": 5, "best_epoch": 2})]
    trial = table("b", seed=0, epoch=[10, 20, 30])
    assert trial.params == {"seed": 0, "epoch": 20}
    assert "--ignore epoch" in capsys.readouterr().err


def test_histories_are_told_apart_by_their_index_or_their_settings(bring, held):
    frames = [history(T + 500 * at, [0, 1, 2], 10 * at, seed=at) for at in range(2)]
    pd.concat(frames, keys=["a", "b"]).to_csv("keys.csv")
    bring("keys.csv", saved(pd.concat(frames).sort_values("_step", kind="stable")))
    assert {name: (x.params, x.rows[2]) for name, x in held().items()} == {
        name: ({"seed": at % 2}, (2, {"val_loss": 10 * (at % 2) + 2.5}))
        for at, name in enumerate(["a", "b", "runs-1", "runs-2"])
    }
