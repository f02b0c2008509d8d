import skelly


def test_a_reopened_trial_takes_parameters_and_is_still_the_same_work():
    with skelly.trial("proj", {"lr": 0.1}) as trial:
        skelly.metric(x=1)
    before = skelly.Project("proj").trial("last")
    with skelly.reopen(trial.dir) as reopened:
        reopened.update_params({"test": {"split": "hard"}, "password": "hunter2-hunter2"})
    after = skelly.Project("proj").trial("last")
    assert after.params == {"lr": 0.1, "test.split": "hard", "password": "***"}
    assert (after.status, after.duration_s) == (before.status, before.duration_s)
    assert skelly.Project("proj").trials()["test.split"].tolist() == ["hard"]
    with skelly.trial("proj", {"lr": 0.1}, resume="auto") as again:
        assert again.already_completed


def test_other_ranks_add_no_parameters(monkeypatch):
    with skelly.trial("proj", {"lr": 0.1}) as trial:
        pass
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "1")
    with skelly.reopen(trial.dir) as reopened:
        reopened.update_params({"rank": 1})
    assert skelly.Project("proj").trial("last").params == {"lr": 0.1}
