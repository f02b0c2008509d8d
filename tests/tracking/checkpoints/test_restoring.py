import contextlib
import random
import subprocess
import sys

import numpy as np
import pytest
import torch

import skelly


def run(until, saves=(), *, score=0, restore=True, crash=False, params=None, **options):
    """Log `score + step` up to `until`, saving at some steps, and return the trial."""
    with contextlib.suppress(KeyboardInterrupt), skelly.trial("proj", params, **options) as trial:
        for step in range(skelly.restore_checkpoint({"w": 0}) if restore else 0, until):
            skelly.metric(iteration=step, acc=score + step)
            if step in saves:
                skelly.save_checkpoint({"w": score + step}, iteration=step, monitor="acc")
        if crash:
            raise KeyboardInterrupt
    return trial


def history():
    return skelly.Project("proj").metrics()["acc"].tolist()


def test_resuming_keeps_the_history_in_one_trial():
    first = run(5, saves=[4])
    assert run(10, resume=first.id).id == first.id
    assert history() == list(range(10))
    assert len(skelly.Project("proj").trial("last").attempts) == 2


def test_the_abandoned_tail_stays_on_disk_but_cannot_win(sql):
    trial = run(10, saves=[5], score=100, crash=True)
    run(8, resume="last")
    project = skelly.Project("proj")
    assert history() == [100, 101, 102, 103, 104, 105, 6, 7]
    assert [value for (value,) in sql("SELECT value FROM metrics ORDER BY row")] == history()
    assert (project.best("acc").value, project.trials()["acc.max"][0]) == (105, 105)
    assert len((trial.dir / "metrics.jsonl").read_text().splitlines()) == 10


def test_without_a_restore_everything_earlier_is_superseded():
    trial = run(3, saves=[1, 2], score=100)
    run(3, saves=[0], restore=False, resume="last")
    assert history() == [0, 1, 2]
    assert skelly.Project("proj").best("acc").checkpoint is None
    assert torch.load(trial.dir / "best.ckpt", weights_only=True)["w"] == 0


def test_an_attempt_that_dies_before_restoring_costs_nothing():
    run(4, saves=[2])
    run(0, restore=False, crash=True, resume="last")
    assert history() == [0, 1, 2, 3]
    run(1, score=50, restore=False, crash=True, resume="last")
    run(5, saves=[3], score=10, resume="last")
    run(6, score=20, resume="last")
    assert history() == [0, 1, 2, 13, 24, 25]
    assert [c.iteration for c in skelly.Project("proj").trial("last").checkpoints] == [2, 3]


def test_rows_of_the_checkpoints_iteration_stay_though_logged_after_it():
    with skelly.trial("proj"):
        skelly.save_checkpoint({"w": 0}, iteration=0)
        skelly.metric(iteration=0, acc=0)
        skelly.metric(iteration=1, acc=99)
    with skelly.trial("proj", resume="last"):
        skelly.restore_checkpoint({"w": 0})
        skelly.metric(acc=1)
    frame = skelly.Project("proj").metrics()
    assert frame[["iteration", "acc"]].values.tolist() == [[0, 0], [1, 1]]


def test_a_damaged_checkpoint_is_passed_over_with_a_warning(capsys):
    trial = run(4, saves=[1, 3], score=100)
    (trial.dir / "best.ckpt").write_bytes(b"torn")
    run(4, resume="last")
    assert history() == [100, 101, 2, 3]
    assert "000003.ckpt is missing or has changed" in capsys.readouterr().err
    assert torch.load(trial.dir / "best.ckpt", weights_only=True)["w"] == 101


def test_objects_load_in_place_and_the_generators_go_on():
    def fresh():
        model = torch.nn.Linear(2, 1)
        extras = {"generator": torch.Generator(), "mean": torch.zeros(2), "seen": []}
        return {"model": model, "best": 0.0, "extras": extras}

    def draws(state):
        own = torch.rand(1, generator=state["extras"]["generator"]).item()
        return random.random(), np.random.rand(), torch.rand(1).item(), own

    saved, loaded = fresh(), fresh()
    saved["best"] = 0.9
    saved["extras"]["mean"] += 1
    saved["extras"]["seen"].append(3)
    with skelly.trial("proj"):
        draws(saved)
        skelly.save_checkpoint(saved, iteration=7)
        expected = draws(saved)
    model, mean, seen = loaded["model"], loaded["extras"]["mean"], loaded["extras"]["seen"]
    with skelly.trial("proj", resume="last"):
        assert skelly.restore_checkpoint(loaded) == 8
        assert draws(loaded) == expected
    assert torch.equal(model.weight, saved["model"].weight)
    assert (loaded["best"], mean.tolist(), seen) == (0.9, [1, 1], [3])


@pytest.mark.parametrize(
    ("state", "kind", "named"),
    [
        ({"modle": torch.nn.Linear(2, 1)}, "unknown_name", "'model'"),
        ({"model": torch.nn.Linear(3, 1)}, "changed", "'model'"),
        (torch.nn.Linear(2, 1), "invalid", "Linear"),
    ],
)
def test_a_state_that_does_not_fit_is_explained_and_supersedes_nothing(state, kind, named):
    with skelly.trial("proj"):
        skelly.metric(acc=1)
        skelly.save_checkpoint({"model": torch.nn.Linear(2, 1)}, iteration=0)
    with skelly.trial("proj", resume="last"), pytest.raises(skelly.SkellyError, match=named) as e:
        skelly.restore_checkpoint(state)
    assert e.value.kind == kind
    assert history() == [1]


def test_a_registered_file_is_restored_by_a_function():
    with skelly.trial("proj") as trial:
        (trial.dir / "model.txt").write_text("weights")
        skelly.save_checkpoint(trial.dir / "model.txt", iteration=2)
    loaded = []
    with skelly.trial("proj", resume=trial.dir):
        with pytest.raises(skelly.SkellyError, match="a function that takes the path"):
            skelly.restore_checkpoint({})
        assert skelly.restore_checkpoint(lambda path: loaded.append(path.read_text())) == 3
    assert loaded == ["weights"]


def test_changed_parameters_are_refused_by_name_or_else_recorded():
    run(1, params={"epochs": 1, "lr": 0.1})
    with pytest.raises(skelly.SkellyError, match="epochs was 1 and is now 2"):
        run(2, params={"epochs": 2, "lr": 0.1}, resume="last")
    assert len(skelly.Project("proj").trial("last").attempts) == 1
    run(2, params={"epochs": 2}, resume="last", allow_changes=True)
    assert run(2, resume="last").params == {"epochs": 2, "lr": 0.1}
    attempts = skelly.Project("proj").trial("last").attempts
    assert [a["changed_params"] for a in attempts] == [{}, {"epochs": {"from": 1, "to": 2}}, {}]


def test_auto_starts_then_continues_then_does_nothing():
    first = run(3, saves=[1], crash=True, params={"lr": 1}, resume="auto")
    assert run(4, params={"lr": 1}, resume="auto").id == first.id
    done = run(9, saves=[8], params={"lr": 1}, resume="auto")
    assert (done.id, done.already_completed, history()) == (first.id, True, [0, 1, 2, 3])
    assert run(1, params={"lr": 2}, resume="auto").id != first.id


def test_of_many_processes_resuming_at_once_only_one_gets_the_trial(script):
    run(1)
    path = script("""
        import sys, skelly
        trial = skelly.trial("proj", resume="last")
        print("ready", flush=True)
        sys.stdin.readline()
        try:
            trial.start()
            print("won", flush=True)
        except skelly.SkellyError as error:
            print(error, flush=True)
        sys.stdin.readline()
        """)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    racers = [subprocess.Popen([sys.executable, path], **pipes) for _ in range(6)]
    assert all(racer.stdout.readline() == "ready\n" for racer in racers)
    for racer in racers:
        racer.stdin.write("go\n")
    answers = [racer.stdout.readline() for racer in racers]
    for racer in racers:
        racer.communicate("\n")
    assert answers.count("won\n") == 1
    assert sum("is running" in answer for answer in answers) == 5


def test_reopen_adds_rows_and_leaves_status_and_times_alone(sql):
    trial = run(3, saves=[1], crash=True)
    before = (trial.dir / "trial.json").read_bytes()
    with skelly.reopen(trial.dir):
        skelly.metric(iteration=1, test_acc=0.5)
        skelly.artifact(__file__)
    assert sql("SELECT value FROM metrics WHERE name = 'test_acc'") == [(0.5,)]
    assert (trial.dir / "trial.json").read_bytes() == before
    run(3, resume="last")
    assert (
        torch.load(skelly.Project("proj").best("test_acc").checkpoint, weights_only=True)["w"] == 1
    )
    with pytest.raises(skelly.SkellyError, match="not a trial's"), skelly.reopen("proj"):
        pass
