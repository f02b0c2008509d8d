from pathlib import Path

import pytest

import skelly


def test_every_way_to_name_a_trial(command, record, monkeypatch):
    best = record([0.9], project="runs", name="baseline")
    record([0.1], project="runs")

    def shown(*arguments):
        return command("show", *arguments, "--format", "json").json()["trial_id"]

    assert shown("runs/", "best") == best.id
    assert shown("baseline", "--project", "runs") == best.id
    assert shown(f"runs/trials/{best.id}/") == best.id
    assert shown("runs", best.dir) == best.id
    monkeypatch.setenv("SKELLY_PROJECT", "runs")
    assert shown(best.id[-6:]) == best.id
    assert shown("last") != best.id


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Name a TRIAL"),
        (["proj"], "Name a TRIAL"),
        (["proj", "best", "last"], "got 3 arguments"),
        (["proj", "best", "--project", "other"], "Name one project"),
        (["bset"], "no trial 'bset'"),
    ],
)
def test_mistakes(command, record, arguments, message):
    record([0.5])
    result = command("show", *arguments)
    assert result.code != 0
    assert message in result.err


def test_shows_what_the_trial_recorded(command, record):
    trial = record([0.25, 0.75, 0.5], {"lr": 0.1}, saved=[1], tags=["baseline"])
    result = command("show", "last")
    assert "lr=0.1" in result.prose
    assert "baseline" in result.prose
    assert "val_acc 0.5 0.25 0.75 0.5 ▁█▄" in result.prose
    assert "weights-1.bin" in result.prose
    assert f"proj/trials/{trial.id}\n" in result.out


def test_shows_the_traceback_and_artifacts_of_a_failed_trial(command):
    Path("notes.txt").write_text("notes")
    with pytest.raises(ValueError), skelly.trial("proj"):
        skelly.artifact("notes.txt")
        raise ValueError("diverged \x1b[2J")
    result = command("show", "last")
    assert "failed" in result.prose
    assert "artifacts/notes.txt" in result.prose
    assert r"ValueError: diverged \x1b[2J" in result.out
    assert "diverged" in command("show", "last", "--format", "json").json()["error"]
