import json
import math
from datetime import datetime

import pytest

PARAMS, RESULTS = "trials/0a1b2c3d4e_param_map.json", "trials/0a1b2c3d4e_result.json"


def record(*, is_closed):
    fields = {"lr": 0.1, "trial_id": "0a1b2c3d4e", "start_time": "2019-03-01T12:00:00.250000"}
    fields |= {"invocation": "python train.py", "git_hash": "unknown", "max_iteration": 1}
    if is_closed:
        fields["end_time"] = "2019-03-01T12:01:00.250000"
    return json.dumps({**fields, "trial_completed": is_closed})


def result(values, iteration="null"):
    return f'{{{values}, "iteration": {iteration}, "trial_id": "0a1b2c3d4e"}}\n'


@pytest.mark.parametrize("source", [".", "old", "old/trials", f"old/{PARAMS}", f"old/{RESULTS}"])
def test_a_project_with_values_that_are_not_json(
    source, write, imported, trials_of, rows_of, contents
):
    odd = r'"up": inf, "a:down": -inf, "numpy": np.float64(-inf), "inf": "say \"inf\"", "nan": null'
    files = {PARAMS: record(is_closed=True), RESULTS: result(odd, 5)}
    write("old", {**files, "0a1b2c3d4e/log.csv": "epoch,loss\n0,1.5\n"})
    before = contents("old")
    [(name, trial)] = trials_of(imported(source)).items()
    assert (name, trial.params, trial.status) == ("0a1b2c3d4e", {"lr": 0.1}, "completed")
    assert trial.started_at == datetime(2019, 3, 1, 12, 0, 0, 250_000).astimezone()
    assert trial.duration_s == 60
    [(iteration, _, values)] = rows_of(trial)
    assert iteration == 5 and math.isnan(values.pop("nan"))
    assert values == {"up": math.inf, "a:down": -math.inf, "numpy": -math.inf, "inf": 'say "inf"'}
    assert contents("old") == before


def test_rows_without_a_whole_iteration_go_on_from_the_last(write, imported, trials_of, rows_of):
    text = "".join(result('"loss": 1', given) for given in ("null", "10.0", "null", "11.5"))
    write("old", {PARAMS: record(is_closed=True), RESULTS: text})
    rows = rows_of(trials_of(imported("old"))["0a1b2c3d4e"])
    assert [row[0] for row in rows] == [0, 10, 11, 12]
    assert rows[-1][2] == {"loss": 1, "given_iteration": 11.5}


def test_a_trial_is_followed_until_it_closes(write, imported, trials_of, rows_of):
    whole = result('"loss": 0.5', 0) + result('"loss": 0.25', 1)
    write("old", {PARAMS: record(is_closed=False), RESULTS: whole[:-30]})
    first = trials_of(imported("old"))["0a1b2c3d4e"]
    assert (first.status, len(rows_of(first))) == ("dead", 1)
    write("old", {PARAMS: record(is_closed=True), RESULTS: whole})
    grown = trials_of(imported("old"))["0a1b2c3d4e"]
    assert (grown.id, grown.status) == (first.id, "completed")
    assert [values["loss"] for _, _, values in rows_of(grown)] == [0.5, 0.25]


def test_a_truncated_record_is_named_and_the_others_come_in(write, imported):
    write("old", {PARAMS: record(is_closed=True), "trials/00_param_map.json": '{"lr": 0.'})
    done = imported("old")
    assert done.code == 1
    assert "00_param_map.json" in done.out + done.err
    assert done.project.trials()["name"].tolist() == ["0a1b2c3d4e"]
