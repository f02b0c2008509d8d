import json
import math
from pathlib import Path

import pytest

START = 1_700_000_000
NAME = "train_1a2b3_00000"
TRIAL = Path(f"search/{NAME}_0_lr=0.1000_2024-01-31_12-00-00")


def result(iteration, **values):
    own = {"timestamp": START + iteration, "done": False, "training_iteration": iteration}
    own |= {"trial_id": "1a2b3_00000", "time_total_s": 1.5, "pid": 7, "hostname": "node"}
    return json.dumps({**own, "date": "2024-01-31", "config": {"lr": 0.1}, **values}) + "\n"


def snapshot(status, layout="pairs"):
    trial = {"status": status, "relative_logdir": TRIAL.name}
    if layout == "pairs":
        return {"trial_data": [[json.dumps(trial), json.dumps({"start_time": START - 5.5})]]}
    trial = {"status": status, "logdir": f"C:\\ray\\{TRIAL.name}", "start_time": START - 5.5}
    return {"checkpoints": [json.dumps(trial) if layout == "texts" else trial]}


@pytest.fixture
def trial(write):
    files = {"params.json": '{"lr": 0.1}', "params.pkl": "not a pickle"}
    return write(TRIAL, {**files, "result.json": result(1, loss=0.5)})


@pytest.mark.parametrize("source", [".", "search", TRIAL, TRIAL / "result.json"])
def test_a_trial_is_imported_once_without_rays_bookkeeping(
    source, trial, write, imported, trials_of, rows_of, contents
):
    second = result(2, loss=math.nan, narrow="null", val={"acc": 1}, hist=[1, 2], note=None)
    files = {
        "result.json": result(1, loss=0.5) + second,
        "progress.csv": "training_iteration,time_total_s,loss\n1,1.5,0.5\n",
        "checkpoint_000000/log.csv": "epoch,loss\n0,1.5\n",
    }
    write(trial, files)
    before = contents("search")
    done = imported(source)
    [(name, made)] = trials_of(done).items()
    assert (name, made.params, made.tags) == (NAME, {"lr": 0.1}, ["search"])
    first, (iteration, _, values) = rows_of(made)
    assert first == (1, START + 1, {"time_total_s": 1.5, "loss": 0.5})
    assert math.isnan(values.pop("loss")) and math.isnan(values.pop("narrow"))
    assert (iteration, values) == (2, {"time_total_s": 1.5, "val/acc": 1})
    assert "checkpoints (1)" in done.out and "lists (1)" in done.out
    assert contents("search") == before


@pytest.mark.parametrize("layout", ["pairs", "texts", "objects"])
def test_the_latest_snapshot_gives_status_and_start(layout, trial, write, imported, trials_of):
    states = {"2024-01-31": snapshot("RUNNING", layout), "2024-02-01": snapshot("ERROR", layout)}
    write("search", {f"experiment_state-{day}.json": json.dumps(s) for day, s in states.items()})
    write(trial, {"error.txt": "\x1b[36mray::train()\x1b[39m\nValueError: no\n"})
    made = trials_of(imported(trial))[NAME]
    assert (made.status, made.error) == ("failed", "ray::train()\nValueError: no")
    assert made.started_at.timestamp() == START - 6


@pytest.mark.parametrize(
    ("state", "has_error", "is_done", "status"),
    [
        (None, False, False, "completed"),
        (None, True, False, "failed"),
        (None, True, True, "completed"),
        ("TERMINATED", True, False, "completed"),
        ("RUNNING", False, False, "dead"),
        ("RUNNING", False, True, "completed"),
        ("PAUSED", False, False, "interrupted"),
    ],
)
def test_statuses(state, has_error, is_done, status, trial, write, imported, trials_of):
    write(trial, {"result.json": result(1, loss=0.5, done=is_done)})
    if has_error:
        write(trial, {"error.txt": "Failure # 1"})
    if state:
        write("search", {"experiment_state-1.json": json.dumps(snapshot(state))})
    assert trials_of(imported("search"))[NAME].status == status


@pytest.mark.parametrize("text", ['{"trial_data": [["{', '{"trial_data": [3]}', ""])
def test_a_damaged_snapshot_is_named_and_costs_no_trial(text, trial, write, imported, trials_of):
    write("search", {"experiment_state-1.json": text})
    done = imported("search")
    assert list(trials_of(done)) == [NAME]
    assert "experiment_state-1.json" in done.out


def test_a_growing_trial_with_a_torn_line(trial, write, imported, trials_of, rows_of):
    whole = result(1, loss=0.5) + result(2, loss=0.25)
    write(trial, {"result.json": whole[:-20]})
    done = imported("search")
    first = trials_of(done)[NAME]
    assert len(rows_of(first)) == 1 and "unfinished lines" in done.out
    write(trial, {"result.json": whole})
    Path("search").rename("moved")
    grown = trials_of(imported("moved"))[NAME]
    assert grown.id == first.id
    assert [values["loss"] for _, _, values in rows_of(grown)] == [0.5, 0.25]


def test_a_damaged_line_leaves_no_half_trial(trial, write, imported):
    write(trial, {"result.json": result(1, loss=0.5) + "{oops\n" + result(3, loss=0.1)})
    done = imported("search")
    assert done.code == 1
    assert "Line 2 of" in done.out + done.err
    assert not Path("proj").exists()


@pytest.mark.parametrize("separator", [",", ";"])
def test_the_csv_stands_in_for_the_json(separator, write, imported, trials_of, rows_of):
    text = "loss,hist,training_iteration,timestamp,time_total_s,done,trial_id\r\n"
    text += f"inf,[1],1,{START},1.5,False,1e5\r\n,[2],2,{START},2.5,True,1e5\r\n"
    if separator == ";":
        text = text.replace(",", ";").replace(".", ",")
    write("search/mine", {"progress.csv": text, "params.json": '{"lr": 0.1}'})
    assert rows_of(trials_of(imported("search"))["mine"]) == [
        (1, START, {"loss": math.inf, "time_total_s": 1.5}),
        (2, START, {"time_total_s": 2.5}),
    ]


def test_a_parameter_that_a_scheduler_changes_is_also_a_metric(
    trial, write, imported, trials_of, rows_of
):
    text = "".join(result(n, config={"lr": lr, "seed": 1}) for n, lr in enumerate([0.4, 0.1], 1))
    write(trial, {"result.json": text, "params.json": '{"lr": 0.1, "seed": 1}'})
    assert [row[2] for row in rows_of(trials_of(imported("search"))[NAME])] == [
        {"time_total_s": 1.5, "config/lr": 0.4},
        {"time_total_s": 1.5, "config/lr": 0.1},
    ]


def test_other_scripts_files_of_the_same_names_are_not_rays(write, imported):
    write("mine/a", {"result.json": '{"step": 1, "loss": 0.5}\n' * 2, "params.json": "{}"})
    trials = json.loads(imported("mine", "--format", "json").out)["trials"]
    assert [(trial["tool"], trial["rows"]) for trial in trials] == [("History files", 2)]


@pytest.mark.parametrize("label", ["Total", ""])
def test_units_and_totals_in_the_csv_are_no_results(label, write, imported, trials_of, rows_of):
    text = f"loss,training_iteration,time_total_s\n,,s\n0.5,1,1.5\n0.25,2,2.5\n0.75,{label},4\n"
    write("search/mine", {"progress.csv": text})
    done = imported("search")
    assert [row[2]["loss"] for row in rows_of(trials_of(done)["mine"])] == [0.5, 0.25]
    assert "units" in done.out and "is not a number (1)" in done.out
