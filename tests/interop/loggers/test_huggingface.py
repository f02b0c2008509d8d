import pickle
import shutil
import sys

import pytest

import skelly
from skelly.cli.main import main

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def k(kit):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HUB_OFFLINE", "1")
        yield kit("huggingface_run.py")


def best(metric="eval_loss"):
    return skelly.Project("proj").best(metric)


def assert_best_is_right(k):
    assert 1 < best().iteration < 6
    assert k.loss_of(best().checkpoint) == pytest.approx(best().value, abs=1e-6)


@pytest.mark.parametrize("keeps_best", [False, True])
def test_the_best_checkpoint_outlives_the_trainers_own(k, trials, keeps_best):
    callback = pickle.loads(pickle.dumps(k.SkellyCallback(name="n")))
    trainer = k.trainer(callback, save_total_limit=1, load_best_model_at_end=keeps_best)
    trainer.train()
    trainer.evaluate()
    trainer.predict(k.EVAL)
    shutil.rmtree("out")
    assert_best_is_right(k)
    (trial,) = trials()
    assert trial.status == "completed" and len(list(trial.dir.glob("checkpoints/*"))) <= 2
    assert (trial.params["learning_rate"], trial.params["model.hidden_size"]) == (0.05, 8)
    assert "output_dir" not in trial.params
    assert best("test_loss").checkpoint is None
    logged = skelly.Project("proj").metrics()["eval_loss"].dropna().tolist()
    assert len(logged) == 7  # Six epochs, and the evaluation afterwards.
    assert logged == [row["eval_loss"] for row in trainer.state.log_history if "eval_loss" in row]


def test_a_later_evaluation_of_other_data_gets_no_checkpoint(k):
    trainer = k.trainer(k.SkellyCallback(), load_best_model_at_end=True)
    trainer.train()
    score = trainer.evaluate(k.TRAIN)["eval_loss"]
    assert (best().value, best().iteration, best().checkpoint) == (score, 6, None)


def test_inside_a_trial_with_several_evaluation_sets(k, trials):
    with skelly.trial() as trial:
        sets = {"held": k.EVAL, "seen": k.TRAIN}
        k.trainer(k.SkellyCallback(), eval_dataset=sets, output_dir=trial.dir / "out").train()
        assert [trial.status for trial in trials()] == ["running"]
    for name, rows in sets.items():
        found = best(f"eval_{name}_loss")
        assert found.checkpoint.parent == trial.dir / "out"
        assert k.loss_of(found.checkpoint, rows) == pytest.approx(found.value, abs=1e-6)


def test_the_best_survives_rotation_inside_the_trial(k):
    with skelly.trial() as trial:
        k.trainer(k.SkellyCallback(), output_dir=trial.dir / "out", save_total_limit=1).train()
    assert_best_is_right(k)
    assert len(list(trial.dir.glob("checkpoints/*"))) == 1 and main(["check", "proj"]) == 0


def test_a_search_makes_a_trial_of_each_run(k, trials):
    def space(trial):
        return {"learning_rate": [0.05, 1e-5][trial.number]}

    k.trainer(k.SkellyCallback()).hyperparameter_search(space, n_trials=2, backend="optuna")
    assert [trial.params["learning_rate"] for trial in trials()] == [0.05, 1e-5]
    assert_best_is_right(k)


def test_a_rerun_in_the_same_folder_harms_no_earlier_trial(k, trials):
    for rate in (0.05, 1e-5):
        k.trainer(k.SkellyCallback(), learning_rate=rate).train()
    assert len(trials()) == 2
    assert_best_is_right(k)


def test_a_crashed_run_is_closed_by_the_next_which_can_resume_it(k, trials, monkeypatch):
    with pytest.raises(ValueError) as raised:
        k.trainer(k.SkellyCallback(), k.Crash(), save_strategy="steps", save_steps=3).train()
    monkeypatch.setattr(sys, "last_value", raised.value, raising=False)  # As a notebook does.
    k.trainer(k.SkellyCallback("other"), max_steps=1, output_dir="elsewhere").train()
    assert trials()[0].status == "failed" and "ValueError: boom" in trials()[0].error
    k.trainer(k.SkellyCallback(resume="last")).train(resume_from_checkpoint=True)
    assert [trial.status for trial in trials()] == ["completed"]
    frame = skelly.Project("proj").metrics().dropna(subset="eval_loss")
    assert frame["iteration"].tolist() == [1, 2, 3, 4, 5, 6]


def test_an_evaluation_before_training_is_in_the_same_trial(k, trials):
    trainer = k.trainer(k.SkellyCallback(), max_steps=1)
    trainer.evaluate()
    assert [trial.status for trial in trials()] == ["completed"]
    trainer.train()
    frame = skelly.Project("proj").metrics().dropna(subset="eval_loss")
    assert len(trials()) == 1 and frame["iteration"].tolist() == [0, 1]
