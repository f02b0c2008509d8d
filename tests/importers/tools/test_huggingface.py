import json
import math
from pathlib import Path

import pytest


def save(folder, step, closing=(), **more):
    history = [{"epoch": x / 4, "loss": 1 / x, "step": x} for x in range(1, step + 1)]
    history.insert(2, {"epoch": 0.5, "eval_loss": math.nan, "step": 2})
    state = {"global_step": step, "max_steps": 10, "log_history": [*history, *closing], **more}
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, "trainer_state.json").write_text(json.dumps(state, indent=2))


def test_an_output_folder_is_one_run_that_grows(imported):
    save("out/checkpoint-2", 2)
    save("out/checkpoint-9", 9, trial_params={"lr": 0.1}, best_metric=0.5)
    Path("out/checkpoint-9/training_args.bin").write_bytes(b"\x80not a pickle")
    (trial,) = imported("out").project.trials().to_dict("records")
    assert (trial["name"], trial["status"], trial["lr"], trial["max_steps"]) == (
        "out",
        "interrupted",
        0.1,
        10,
    )
    assert "best_metric" not in trial

    save("out/checkpoint-10", 10)
    save("out", 10, [{"step": 10, "train_runtime": 2.5}])
    Path("out/all_results.json").write_text('{"train_loss": 0.5}')
    done = imported("out")
    assert done.code == 0 and "1 trial updated" in done.out and "Skipped" not in done.out
    assert done.project.trials()[["trial_id", "status"]].values.tolist() == [
        [trial["trial_id"], "completed"]
    ]
    rows = done.project.metrics()
    assert list(rows["iteration"]) == [1, 2, 2, *range(3, 11), 10]
    assert list(rows["loss"].dropna()) == [1 / x for x in range(1, 11)]
    assert list(done.project.metrics("eval_loss")["iteration"]) == [2]


def test_a_run_that_stopped_early_is_completed(imported):
    save("out", 4, [{"step": 4, "train_runtime": 2.5}])
    assert list(imported("out/trainer_state.json").project.trials()["status"]) == ["completed"]


@pytest.mark.parametrize("text", ['{"log_history": [{"step": 1, "lo', "[]", ""])
def test_a_damaged_state_is_named_and_the_next_run_comes_in(imported, text):
    save("all/a", 3)
    save("all/b", 3)
    Path("all/a/trainer_state.json").write_text(text)
    done = imported("all")
    assert done.code == 1 and str(Path("a", "trainer_state.json")) in done.err
    assert list(done.project.trials()["name"]) == ["b"]
