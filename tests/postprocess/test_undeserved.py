"""Ordinary studies in which a winner, a "better" or a "same" would not be deserved."""

import json
import math
import random
import subprocess
from pathlib import Path

import pytest

import skelly

TRAIN = """
import itertools, sys, skelly, model

name, tasks, seeds = sys.argv[1:]
for task, seed in itertools.product(tasks, map(int, seeds)):
    try:
        with skelly.trial("proj", {"task": task}, seed=seed, name=name):
            skelly.metric(model.row(task, seed))
    except ZeroDivisionError:
        pass
"""


@pytest.fixture
def version(script, python):
    """Run a version of the code, whose row is an expression of `task` and `seed`."""

    def run(name, row, tasks="x", seeds="123456"):
        script(f"def row(task, seed): return {row}", "model.py")
        done = python("-B", script(TRAIN), name, tasks, seeds)
        assert done.returncode == 0, done.stderr

    return run


def side(name, scores, *, seeds=None, **params):
    """Log a trial for each score, which may also be its rows by iteration."""
    trials = []
    for seed, rows in zip(seeds or range(len(scores)), scores, strict=True):
        with skelly.trial("proj", {"arch": name, **params}, seed=seed, name=name) as trial:
            for at, row in (rows if isinstance(rows, dict) else {0: rows}).items():
                skelly.metric(row if isinstance(row, dict) else {"val_acc": row}, iteration=at)
        trials.append(trial)
    return trials


def near(level, count=6):
    rng = random.Random(level)
    return [level + rng.gauss(0, 0.005) for _ in range(count)]


def compared(*arguments, **options):
    return skelly.Project().compare("a", "b", *arguments, **options)


def verdict(*arguments, **options):
    return skelly.Project().verdict(*arguments, **options)


def kinds(found):
    caveats = found["caveats"] if isinstance(found, dict) else [c._asdict() for c in found.caveats]
    return [caveat["kind"] for caveat in caveats]


def counts(**options):
    return sorted(row["n"] for row in verdict(**options)["configurations"])


def test_a_timing_is_not_set_aside_when_it_is_what_is_judged(version):
    version("a", "dict(val_acc=seed / 7, step_time=1 + seed / 100)")
    version("b", "dict(val_acc=seed / 7, step_time=5 + seed / 90)")
    assert (compared().outcome, counts()) == ("same", [6])
    slower = compared("step_time", mode="min", margin=0.1)
    assert (slower.outcome, slower.not_worse) == ("worse", False)
    assert counts(metric="step_time", mode="min") == [6, 6]
    assert len(skelly.Project().summary("val_acc", also=["step_time"])) == 2


def test_every_repeat_of_a_seed_must_agree(version):
    row = "dict(val_acc=0.5 + (__import__('sys').argv[1] == 'c') / 4)"
    version("a", "dict(val_acc=0.5)", seeds="1")
    version("b", row, seeds="1")
    assert (compared().outcome, counts()) == ("same", [1])
    version("c", row, seeds="1")
    assert (compared().outcome, counts()) == ("undecided", [1, 1])


def test_one_tied_seed_says_so_and_yields_to_the_other_seeds():
    side("a", [1.0], seeds=[0])
    side("b", [1.0], seeds=[0])
    assert (compared().outcome, kinds(compared())) == ("same", ["few_seeds"])
    assert "1 shared seed" in compared().sentence
    side("a", near(0.98, 8), seeds=range(10, 18))
    side("b", near(0.5, 8), seeds=range(20, 28))
    assert (compared().outcome, compared().not_worse) == ("worse", False)


def test_scores_of_pass_or_fail_that_tie_by_chance_are_not_within_a_margin():
    for name, loss in (("a", 1), ("b", 2)):
        side(name, [{0: {"val_acc": passed, "loss": loss}} for passed in (1, 0, 1)])
    found = compared(margin=0.01)
    assert (found.outcome, found.not_worse, found.ci_low) == ("undecided", False, None)


def test_an_edit_that_breaks_some_seeds_is_another_version_but_its_fix_is_not(version):
    sound, broken = "dict(val_acc=seed / 7)", "dict(val_acc=seed / 7 + 0 / (seed % 2))"
    version("a", sound)
    version("b", broken)
    assert counts() == [3, 6]
    version("c", broken + " ", tasks="y")
    version("d", sound + " or 1", tasks="y")
    assert counts(where="task == 'y'") == [6]


def test_an_edit_that_changes_one_task_is_a_version_in_all(version):
    version("a", "dict(val_acc=seed / 70)", tasks="xy")
    version("b", "dict(val_acc=seed / 70 + (task == 'y') * (1 + seed / 99))", tasks="xy")
    for options in ({"per": "task"}, {"by": "code"}):
        assert (counts(**options), "unbalanced" in kinds(verdict(**options))) == ([12, 12], False)
    assert [each.outcome for _, each in compared(per="task").tasks] == ["same", "better"]


def test_a_loss_that_diverged_before_any_score_counts_as_diverged():
    side("a", near(0.5, 10))
    side("b", [*near(0.9, 4), *[{0: {"loss": math.nan}}] * 6])
    assert (verdict()["kind"], kinds(verdict())) == ("unfair", ["diverged"])
    assert (compared().outcome, kinds(compared())) == ("undecided", ["diverged"])


def test_seeds_that_ended_without_a_score_are_not_dropped_in_silence():
    side("a", near(0.5, 10))
    side("b", [*near(0.9, 6), *[{0: {"loss": 1.0}}] * 4])
    assert "no_score" in kinds(verdict()) and kinds(compared()) == ["no_score"]


def test_divergence_after_the_score_or_before_another_try_is_a_caveat():
    side("a", near(0.5))
    side("b", [{0: score, 1: math.nan} for score in near(0.9)])
    assert "diverged" in kinds(compared(at="best"))
    side("b", near(0.9))
    assert (compared().outcome, kinds(compared())) == ("better", ["diverged"])


@pytest.mark.parametrize("at", ["iteration:900", "last:3", "last"])
def test_one_curve_that_is_read_at_other_iterations_gets_a_caveat(at):
    for name, steps in (("a", (0, 250, 500, 750 if at == "last" else 1000)), ("b", range(1001))):
        steps = [step for step in steps if step % 50 == 0]
        curves = [{i: i / 1000 + x for i in steps} for x in near(0, 3)]
        side(name, [{1000: {"lr": 0.0}} | dict(curve) for curve in curves])
    assert "lengths" in kinds(verdict("val_acc", at=at))
    assert "lengths" in kinds(compared("val_acc", at=at))
    assert "lengths" not in kinds(compared("val_acc", at="iteration:500"))


def test_a_test_on_only_some_of_the_seeds_says_so():
    side("a", [*near(0.5, 4), *near(0.9, 4)])
    side("b", near(0.6, 4))
    assert (verdict()["kind"], kinds(verdict())) == ("no_clear_winner", ["unpaired"])


def test_corrected_scores_beside_uncorrected_ones_get_a_caveat():
    trials = side("a", near(0.8, 3)) + side("b", near(0.81, 3))
    for count, trial in enumerate(trials, 1):
        with skelly.reopen(trial.dir, replace=["val_acc"]):
            skelly.metric(iteration=0, val_acc=0.7 + count / 1000)
        assert ("corrected" in kinds(verdict())) == (count < 6)


def test_a_margin_must_be_met_in_every_task():
    for task in range(8):
        side("a", near(0.5 + task / 100), task=task)
        side("b", near(0.9 + task / 100 if task else 0.1), task=task)
    found = compared(per="task", margin=0.01)
    assert (found.outcome, found.not_worse) == ("better", False)


def test_a_parameter_that_follows_the_task_is_part_of_it():
    for task, steps in (("x", 10), ("y", 20)):
        side("a", near(steps), task=task, steps=steps)
        side("b", near(steps + 1), task=task, steps=steps)
    found = verdict(per="task")
    assert (found["winner"], kinds(found)) == ({"arch": "b"}, ["scaled", "ignored"])
    assert [task for task, _ in compared(per="task").tasks] == ["x", "y"]


def test_a_task_that_neither_side_has_is_named():
    for name, task, lr in (("a", "x", 1), ("b", "x", 2), ("c", "y", 3)):
        side(name, near(lr), task=task, lr=lr)
    assert "unbalanced" in kinds(compared(per="task"))
    assert "--ignore task" not in verdict(per="task")["sentence"]


def test_a_seed_is_no_task():
    side("a", near(0.5))
    with pytest.raises(skelly.SkellyError) as raised:
        verdict(per="seed")
    assert raised.value.kind == "conflict"


def test_the_report_names_no_winner_on_added_seeds_that_repeat_one_run():
    for name, score in (("a", 0.5), ("b", 0.6)):
        for trial in side(name, [score] * 6)[1:]:
            record = json.loads((trial.dir / "trial.json").read_text())
            record["launch"]["compare"] = {}
            (trial.dir / "trial.json").write_text(json.dumps(record))
    assert (compared().outcome, verdict()["kind"]) == ("undecided", "unfair")


@pytest.mark.parametrize("is_committed", [False, True])
def test_an_edit_to_a_file_that_the_script_reads_is_named(version, is_committed):
    def commit():
        identity = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
        for words in (["add", "gain.json", "notes.md"], [*identity, "commit", "-qm", "Edit"]):
            subprocess.run(["git", *words], check=True)

    subprocess.run(["git", "init", "-q"], check=True)
    for name, task, gain in (("a", "x", "0.1"), ("b", "y", "0.2")):
        Path("gain.json").write_text(gain)
        Path("notes.md").write_text(gain)
        if name == "a" or is_committed:
            commit()
        version(name, "dict(val_acc=seed / 7 + float(open('gain.json').read()))", tasks=task)
    [caveat] = compared().caveats
    assert caveat.kind == "other_files"
    assert "gain.json" in caveat.text and "notes.md" not in caveat.text
