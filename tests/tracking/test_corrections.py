"""`reopen(replace=)`: every reader follows the new values, and no other weights pass for best."""

import contextlib
import math
import os
import random
import shutil
import signal

import pytest

import skelly
from skelly.cli.main import main
from skelly.folder.trial_dir import TrialDir
from skelly.postprocess.trial_diff import compare_metrics, diff_trials
from skelly.sweep.backends.ray.mirror import Receiver, Sender
from skelly.sweep.objective import CostCurve, Objective
from skelly.upkeep.checking import check_project


def save(step, name=None, weights=None, **options):
    path = skelly.trial_dir() / (name or f"{step}.txt")
    path.write_text(weights or f"weights {step}")
    skelly.save_checkpoint(path, iteration=step, **options)


def train(scores, *, every=1, name=None, keep_last=None, crash=False, **options):
    with contextlib.suppress(KeyboardInterrupt), skelly.trial("proj", **options) as trial:
        for step in range(skelly.restore_checkpoint(lambda _: None), len(scores)):
            skelly.metric(iteration=step, ppl=scores[step], lr=step / 10)
            if step % every == 0:
                save(step, name, monitor=scores[step] and "ppl", keep_last=keep_last)
        if crash:
            raise KeyboardInterrupt
    return trial.dir


def correct(trial, *pairs, replace=("ppl",)):
    with skelly.reopen(trial, replace=replace):
        for iteration, value in pairs:
            skelly.metric(iteration=iteration, ppl=value)


def series(name="ppl", project="proj"):
    frame = skelly.Project(project).metrics().dropna(subset=name)
    return list(zip(frame["iteration"], frame[name], strict=True))


def best(metric="ppl", project="proj", mode="min"):
    found = skelly.Project(project).best(metric, mode)
    return found.iteration, found.checkpoint and found.checkpoint.read_text()


def linked(trial):
    return (trial / "best.ckpt").read_text()


def findings(project="proj"):
    return [finding.kind for finding in check_project(project).findings]


def test_every_reader_follows(sql, capsys):
    trial = train([5, 1, 4, 3])
    journal = (trial / "metrics.jsonl").read_bytes()
    curve = CostCurve(Objective("ppl", "min"))
    curve.update(TrialDir(trial), closed=True)
    assert (best(), curve.best) == ((1, "weights 1"), 1)
    correct(trial, (2, 2), (1, 9))
    assert sql("SELECT iteration, value FROM metrics WHERE name = 'ppl' ORDER BY row") == series()
    assert series() == [(0, 5), (1, 9), (2, 2), (3, 3)]
    assert (best(), linked(trial)) == ((2, "weights 2"), "weights 2")
    project = skelly.Project("proj")
    assert project.best().row == {"ppl": 2, "lr": 0.2}
    assert [each.value for each in project.trial("last").checkpoints] == [5, 9, 2, 3]
    assert project.index.read(lambda r: r.trial_summaries(trial.name))["ppl"].last == 3
    curve.update(TrialDir(trial), closed=True)
    assert (curve.best, curve.count) == (2, 4)
    assert (trial / "metrics.jsonl").read_bytes() == journal
    assert (findings(), capsys.readouterr().err) == ([], "")
    assert main(["gc", "proj", "--yes"]) == 0
    assert sorted(path.name for path in trial.glob("?.txt")) == ["2.txt", "3.txt"]


def test_the_latest_correction_wins_and_other_metrics_are_only_added():
    trial = train([5, 1])
    correct(trial, (0, 0.5), (1, 7))
    with skelly.reopen(trial, replace="ppl") as handle:
        handle.metric({"ppl": 8}, iteration=0, lr=3)
        assert series() == [(0, 0.5), (1, 7)]
    assert (series(), series("lr")) == ([(0, 8), (1, 7)], [(0, 0), (1, 0.1), (0, 3)])
    assert linked(trial) == "weights 1"
    with pytest.raises(skelly.SkellyError) as error:
        handle.metric(iteration=0, ppl=1)
    assert error.value.kind == "outside_trial"


def test_an_exception_replaces_nothing():
    trial = train([5, 1])
    with pytest.raises(ZeroDivisionError), skelly.reopen(trial, replace=["ppl"]):
        skelly.metric(iteration=0, ppl=0.1)
        raise ZeroDivisionError
    assert (series(), best(), findings()) == ([(0, 5), (1, 1)], (1, "weights 1"), [])
    assert not list(trial.glob(".tmp-*"))


@pytest.mark.skipif(os.name == "nt", reason="needs SIGKILL")
def test_a_kill_replaces_nothing(script, python):
    trial = train([5, 1])
    path = script("""
        import os, sys, skelly
        with skelly.reopen(sys.argv[1], replace=["ppl"]):
            skelly.metric(iteration=0, ppl=0.1)
            os.kill(os.getpid(), 9)
    """)
    assert python(path, trial).returncode == -signal.SIGKILL
    assert (series(), best(), linked(trial)) == ([(0, 5), (1, 1)], (1, "weights 1"), "weights 1")
    assert not check_project("proj").damage


@pytest.mark.parametrize("method", ["spawn"] if os.name == "nt" else ["fork", "spawn"])
def test_workers_replace_too(script, python, method):
    trial = train([5, 1, 3])
    path = script("""
        import multiprocessing, sys, skelly
        def score(step):
            skelly.metric(iteration=step, ppl=10 + step)
        if __name__ == "__main__":
            with skelly.reopen(sys.argv[1], replace=["ppl"]):
                with multiprocessing.get_context(sys.argv[2]).Pool(2) as pool:
                    pool.map(score, range(3))
    """)
    done = python(path, trial, method)
    assert done.returncode == 0, done.stderr
    assert (series(), linked(trial)) == ([(0, 10), (1, 11), (2, 12)], "weights 0")


def test_a_value_for_an_iteration_that_had_none_takes_its_place_in_order():
    with skelly.trial("proj") as trial:
        for step in range(2, 9):
            if step % 2 == 0:
                skelly.metric(iteration=step, lr=step, ppl=None if step == 4 else 10 + step)
            save(step)
    correct(trial.dir, (9, 19), (4, 1), (0, 10), (5, 15))
    assert series() == [(0, 10), (2, 12), (4, 1), (5, 15), (6, 16), (8, 18), (9, 19)]
    assert (best(), best("lr", mode="max")) == ((4, "weights 4"), (8, "weights 8"))
    correct(trial.dir, (5, 0.5))
    assert (best(), len(series())) == ((5, "weights 5"), 7)


def test_a_value_that_reopen_had_added_beside_the_old_one_goes_too():
    trial = train([5, 1, 3])
    correct(trial, (0, 0.1), replace=None)
    correct(trial, (0, 0.5))
    assert (series(), len(skelly.Project("proj").metrics())) == ([(0, 0.5), (1, 1), (2, 3)], 3)
    assert (best(), linked(trial), findings()) == ((0, "weights 0"), "weights 0", [])


@pytest.mark.parametrize(("new", "weights"), [([9, 0.5], "fold 1 step 0"), ([0.5], None)])
def test_folds_are_replaced_in_order_or_else_lose_their_checkpoints(new, weights):
    with skelly.trial("proj") as trial:
        for fold, step in [(0, 0), (0, 1), (1, 0), (1, 1)]:
            skelly.metric(iteration=step, ppl=1 + 2 * fold + step)
            save(step, f"{fold}-{step}.txt", f"fold {fold} step {step}", monitor="ppl")
    correct(trial.dir, *[(0, value) for value in new])
    assert [value for step, value in series() if step == 0] == new
    assert (best(), linked(trial.dir)) == ((0, weights), weights or "fold 0 step 1")
    assert main(["gc", "proj", "--yes"]) == 0
    assert (trial.dir / "1-0.txt").exists()


def test_a_best_that_was_pruned_has_no_checkpoint_and_the_user_is_told(capsys, fresh_warnings):
    trial = train([5, 1, 4, 3], keep_last=1)
    correct(trial, (1, 9), (2, 2))
    assert (best(), linked(trial), findings()) == ((2, None), "weights 3", [])
    assert "at iteration 2" in capsys.readouterr().err


def test_weights_that_only_best_ckpt_held_outlive_a_correction():
    trial = train([5, 1, 4, 3], name="last.txt")
    correct(trial, (1, 9), (2, 2))
    assert (best(), linked(trial), findings()) == ((2, None), "weights 3", [])
    correct(trial, (1, 1))
    assert (best(), linked(trial), findings()) == ((1, "weights 1"), "weights 1", [])


def test_with_only_nan_left_nothing_is_best():
    trial = train([5])
    correct(trial, (0, math.nan))
    assert (not (trial / "best.ckpt").exists(), findings()) == (True, [])


@pytest.mark.parametrize(("saved_as", "weights"), [(1, "kept"), (0, None)])
def test_weights_saved_late_are_judged_by_what_the_script_saw(saved_as, weights):
    with skelly.trial("proj") as trial:
        for step, value in enumerate([5, 1, 4, 3]):
            skelly.metric(iteration=step, ppl=value)
        save(saved_as, weights="kept", monitor="ppl")
    correct(trial.dir, (saved_as, 0.5), (2, 0.1))
    assert best() == (2, None)
    correct(trial.dir, (2, 7))
    assert best() == (saved_as, weights)


def test_a_resume_compares_with_the_new_values_and_drops_those_of_abandoned_rows():
    trial = train([5, 9, 1, 4, 3, 6], every=2, crash=True)
    correct(trial, (2, 8), (5, 0.1))
    assert (best(), linked(trial)) == ((5, None), "weights 4")
    train([0, 0, 0, 0, 0, 7, 2], every=2, keep_last=1, resume="last")
    assert series() == [(0, 5), (1, 9), (2, 8), (3, 4), (4, 3), (5, 7), (6, 2)]
    assert (best(), linked(trial), findings()) == ((6, "weights 6"), "weights 6", [])


def test_a_resume_during_the_block_stops_it():
    trial = train([5, 4], every=2, crash=True)
    with pytest.raises(skelly.SkellyError) as error, skelly.reopen(trial, replace="ppl") as handle:
        handle.metric(iteration=1, ppl=0.1)
        train([5, 3], resume="last")
    assert (error.value.kind, series()) == ("changed", [(0, 5), (1, 3)])


def test_two_copies_that_each_corrected_agree_after_a_sync():
    trial = train([5, 1, 4, 3])
    shutil.copytree("proj", "other")
    twin = trial.parents[2] / "other/trials" / trial.name
    correct(trial, (1, 9), (0, 2), (7, 6))
    correct(twin, (0, 8), (2, 0.5), (7, 7))
    correct(twin, (2, 4))
    assert main(["sync", "proj", "other"]) == main(["sync", "other", "proj"]) == 0
    for project, copy in [("proj", trial), ("other", twin)]:
        assert series(project=project) == [(0, 8), (1, 9), (2, 4), (3, 3), (7, 7)]
        assert (linked(copy), findings(project)) == ("weights 3", [])


def test_a_correction_reaches_a_copy_that_has_trained_on():
    trial = train([5, 1], crash=True)
    shutil.copytree("proj", "other")
    correct(trial.parents[2] / "other/trials" / trial.name, (1, 9))
    train([5, 1, 6], resume="last")
    assert main(["sync", "other", "proj"]) == 0
    assert (series(), linked(trial)) == ([(0, 5), (1, 9), (2, 6)], "weights 0")


def test_the_ray_mirror_carries_it(tmp_path):
    trial = train([5, 1])
    copy = tmp_path / "other/trials" / trial.name
    sender, receiver = Sender(trial), Receiver(copy, tmp_path / "staging")
    for value in (9, 0.5, 7):
        correct(trial, (1, value))
        for batch in sender.batches():
            receiver.receive(batch)
        assert (series(project="other"), linked(copy)) == (series(), linked(trial))


def test_a_rerun_goes_by_the_script_and_a_diff_by_the_new_values():
    first, second = train([5, 1]), train([5, 1])
    correct(first, (1, 2))
    comparison = compare_metrics(TrialDir(first), TrialDir(second))
    assert (comparison.partings, comparison.corrected) == ([], ["ppl"])
    trials = (skelly.Project("proj").trial(each.name) for each in (first, second))
    assert diff_trials(*trials).metrics.partings == [("ppl", 1, 2, 1)]


def test_it_outlives_a_new_import(tmp_path):
    source = tmp_path / "log.csv"
    source.write_text("step,ppl\n0,5\n1,1\n")
    assert main(["import", str(source), "--project", "proj"]) == 0
    correct(skelly.Project("proj").trial("last").dir, (1, 9))
    source.write_text("step,ppl,lr\n0,5,1\n1,1,1\n2,3,1\n")
    assert main(["import", str(source), "--project", "proj"]) == 0
    assert series() == [(0, 5), (1, 9), (2, 3)]


def test_a_damaged_correction_is_reported_and_stops_gc(capsys, fresh_warnings):
    trial = train([5, 1, 4, 3])
    correct(trial, (0, 0.5))
    (path,) = TrialDir(trial).corrections()
    path.write_bytes(path.read_bytes()[:30])
    assert (best(), findings()) == ((1, "weights 1"), ["damaged_correction"])
    assert path.name in capsys.readouterr().err
    main(["gc", "proj", "--yes"])
    assert len(list(trial.glob("?.txt"))) == 4


@pytest.mark.parametrize("replace", [True, 3, [""], [None], "iteration", b"ppl"])
def test_replace_takes_only_names(replace):
    with pytest.raises(skelly.SkellyError) as error:
        correct(train([5]), replace=replace)
    assert error.value.kind == "invalid"


def test_slips_in_the_block(capsys, fresh_warnings):
    trial = train([5, 1])
    correct(trial)
    assert "'ppl'" in capsys.readouterr().err
    slips = {
        "invalid": lambda: correct(trial, (None, 2)),
        "unknown_name": lambda: correct(trial, (0, 2), replace=["pll"]),
    }
    for kind, slip in slips.items():
        with pytest.raises(skelly.SkellyError) as error:
            slip()
        assert error.value.kind == kind
    with pytest.raises(skelly.SkellyError) as error, skelly.reopen(trial, replace="ppl"):
        save(1, "again.txt", monitor="ppl")
    assert (error.value.kind, TrialDir(trial).corrections()) == ("conflict", [])


def test_a_metric_that_was_never_logged_is_added_once_however_often_it_is_scored(capsys):
    trial = train([5, 1])
    for value in (0.5, 0.7):
        with skelly.reopen(trial, replace=["test_acc"]):
            skelly.metric(iteration=0, test_acc=value)
    assert (series("test_acc"), best("test_acc", mode="max")) == ([(0, 0.7)], (0, "weights 0"))
    assert capsys.readouterr().err == ""


def test_the_dashboard_is_told_that_a_curve_changed():
    trial, seen = train([5, 1]), []
    for value in (2, 3):
        correct(trial, (0, value))
        seen.append(skelly.Project("proj").index.read(lambda r: r.corrected())[trial.name])
    assert seen[0] != seen[1]


@pytest.mark.parametrize("seed", range(12))
def test_any_mix_of_corrections_and_resumes_reads_as_a_dict_would(seed, sql):
    draw, expected, end = random.Random(seed), {}, 0
    for turn in range(3):
        with skelly.trial("proj", resume="last" if turn else None) as trial:
            start = skelly.restore_checkpoint(lambda _: None)
            expected = {step: value for step, value in expected.items() if step < start}
            end = max(start, end) + draw.randint(2, 4)
            for step in range(start, end):
                value = draw.random() if draw.random() < 0.6 else None
                skelly.metric(iteration=step, lr=step, ppl=value)
                expected |= {step: value} if value else {}
                if step == start or draw.random() < 0.6:
                    save(step, weights=f"{step} {turn}", monitor=value and "ppl")
        for _ in range(2):
            new = {step: draw.random() for step in draw.sample(range(-1, end), 2)}
            correct(trial.dir, *new.items())
            expected |= new
            assert series() == sorted(expected.items())
            step = min(expected, key=expected.get)
            saved = {c.iteration: c for c in skelly.Project("proj").trial("last").checkpoints}
            assert best() == (step, saved[step].path.read_text() if step in saved else None)
    query = "SELECT * FROM metrics ORDER BY row, name"
    kept_up = sql(query)
    os.remove("proj/skelly.db")
    assert (series(), sql(query), findings()) == (sorted(expected.items()), kept_up, [])
