"""An evaluation job that logs beside a running trial."""

import contextlib
import subprocess
import sys
from pathlib import Path

import pytest

import skelly
from skelly.cli.main import main
from skelly.folder import liveness
from skelly.folder.trial_dir import TrialDir


class Trainer:
    """A trial whose steps the test calls for. Its weights are their attempt and iteration."""

    def __init__(self, *, log_every=1, **options):
        self._log_every, self._options = log_every, options
        self.attempt, self.trial = 0, None
        self.resume()

    def resume(self, *, restore=True):
        if self.trial:
            self.trial.__exit__(KeyboardInterrupt, KeyboardInterrupt(), None)
        self.trial = skelly.trial("proj", resume=self.trial and self.trial.id).__enter__()
        self.attempt, self.dir = self.attempt + 1, self.trial.dir
        self.step = self.trial.restore_checkpoint(lambda _: None) if restore else 0

    def run_to(self, last, before_save=lambda step: None):
        for step in range(self.step, last + 1):
            if step % self._log_every == 0:
                self.trial.metric(iteration=step, loss=1 / (step + 1))
            if step % 10 == 0:
                before_save(step)
                path = self.dir / f"weights-{self.attempt}-{step}"
                path.write_text(f"{self.attempt}:{step}")
                self.trial.save_checkpoint(path, iteration=step, **self._options)
        self.step = last + 1

    def lose(self, step):
        (self.dir / f"weights-{self.attempt}-{step}").write_text("damaged")

    def finish(self):
        self.trial.__exit__(None, None, None)


@pytest.fixture
def train():
    started = []
    yield lambda **options: started.append(Trainer(**options)) or started[-1]
    for trainer in started:
        trainer.finish()


def evaluate(trainer, scores):
    with skelly.reopen(trainer.dir) as evaluator:
        for iteration, score in scores.items():
            evaluator.metric(iteration=iteration, acc=score)


def scores():
    frame = skelly.Project("proj").metrics(["acc"])
    return sorted(zip(frame["iteration"], frame["acc"], strict=True))


def best(metric="acc"):
    checkpoint = skelly.Project("proj").best(metric).checkpoint
    return checkpoint and checkpoint.read_text()


def saved():
    return {each.iteration: each for each in skelly.Project("proj").trial("last").checkpoints}


def elsewhere(trainer):
    with TrialDir(trainer.dir).updating() as record:
        record.latest.process = liveness.this_process() | {"machine": "another"}


@pytest.mark.parametrize("options", [{}, {"monitor": "loss"}, {"log_every": 7}])
def test_the_best_checkpoint_is_known_however_far_the_evaluator_lags(train, options):
    trainer = train(**options)
    for last, scored in ((25, {0: 0.1}), (47, {20: 0.9, 10: 0.2}), (75, {30: 0.3})):
        trainer.run_to(last)
        evaluate(trainer, scored)
    assert best() == "1:20"
    if "log_every" not in options:
        assert skelly.Project("proj").best("acc").row == {"acc": 0.9, "loss": 1 / 21}
    trainer.finish()
    assert best() == "1:20"


def test_a_score_from_before_the_save_names_no_checkpoint(train):
    trainer = train()
    trainer.run_to(12)
    evaluate(trainer, {20: 0.9})
    trainer.run_to(45)
    assert best() is None


def test_its_rows_do_not_part_the_trainers_from_their_checkpoints(train):
    trainer = train()
    trainer.run_to(30, before_save=lambda step: evaluate(trainer, dict.fromkeys(range(step), 0.5)))
    assert best("loss") == "1:30"


def test_two_evaluators_may_score_one_checkpoint(train):
    trainer = train()
    trainer.run_to(35)
    with skelly.reopen(trainer.dir) as one, skelly.reopen(trainer.dir) as other:
        one.metric(iteration=10, acc=0.7)
        other.metric(iteration=10, acc=0.8)
        one.metric(iteration=20, acc=0.1)
    assert (scores(), best()) == ([(10, 0.7), (10, 0.8), (20, 0.1)], "1:10")


def test_the_score_of_the_restored_checkpoint_stays_although_no_row_has_its_number(train):
    trainer = train(log_every=7)
    trainer.run_to(29)
    evaluate(trainer, {20: 0.9, 25: 0.1})
    with skelly.reopen(trainer.dir) as evaluator:
        for resumes in range(3):
            trainer.resume()
            trainer.run_to(29)
            evaluator.metric(iteration=20, acc=resumes / 10)
            assert scores() == [*((20, n / 10) for n in range(resumes + 1)), (20, 0.9)]
            assert best() == "1:20"


def test_the_score_of_an_abandoned_checkpoint_goes_although_no_row_reached_it(train):
    trainer = train(log_every=7)
    trainer.run_to(20)
    evaluate(trainer, {10: 0.1, 20: 0.9})
    trainer.lose(20)
    trainer.resume()
    assert scores() == [(10, 0.1)]


def test_a_block_that_is_open_across_a_resume_follows_the_weights(train):
    trainer = train()
    trainer.run_to(35)
    with skelly.reopen(trainer.dir) as evaluator:
        evaluator.metric(iteration=20, acc=0.99)
        trainer.lose(20)
        trainer.lose(30)
        trainer.resume()
        evaluator.metric(iteration=30, acc=0.98)
        evaluator.metric(iteration=10, acc=0.1)
        assert scores() == [(10, 0.1)]
        trainer.run_to(45)
        evaluator.metric(iteration=20, acc=0.2)
        evaluator.metric(iteration=40, acc=0.4)
    assert (scores(), best()) == ([(10, 0.1), (20, 0.2), (40, 0.4)], "2:40")
    assert main(["index", "proj", "--rebuild"]) == 0
    assert (scores(), best()) == ([(10, 0.1), (20, 0.2), (40, 0.4)], "2:40")


def test_a_score_that_could_be_of_either_weights_is_left_out_with_a_warning(train, capsys):
    trainer = train()
    trainer.run_to(25)
    with skelly.reopen(trainer.dir) as evaluator:
        trainer.resume(restore=False)
        trainer.run_to(25)
        evaluator.metric(iteration=20, acc=0.9)
        assert "iteration 20" in capsys.readouterr().err
        assert evaluator.restore_checkpoint(lambda _: None) == 21
        evaluator.metric(iteration=20, acc=0.2)
    assert (scores(), best()) == ([(20, 0.2)], "2:20")


def test_weights_loaded_before_the_resume_are_not_taken_for_its_own(train):
    trainer = train()
    trainer.run_to(25)
    trainer.resume(restore=False)
    with skelly.reopen(trainer.dir) as evaluator:
        assert evaluator.restore_checkpoint(lambda _: None) == 21
        trainer.run_to(5)
        evaluate(trainer, {10: 0.8})
        trainer.run_to(25)
        evaluator.metric(iteration=20, acc=0.9)
    evaluate(trainer, {20: 0.2})
    assert scores() == [(20, 0.2)]


def test_keep_last_spares_what_an_open_block_may_be_reading(train):
    trainer = train(keep_last=1)
    trainer.run_to(10)
    with skelly.reopen(trainer.dir) as evaluator:
        trainer.run_to(30)
        assert list(saved()) == [10, 30]
        evaluator.restore_checkpoint(lambda path: trainer.run_to(50) or path.read_text())
        trainer.run_to(60)
        assert list(saved()) == [30, 60]
    trainer.run_to(70)
    assert list(saved()) == [70]


def test_blocks_back_to_back_do_not_hand_on_their_hold_for_ever(train):
    trainer = train(keep_last=1)
    trainer.run_to(0)
    for newest in range(0, 200, 20):
        with skelly.reopen(trainer.dir) as evaluator:
            trainer.run_to(newest + 20)
            evaluator.metric(iteration=newest, acc=0.5)
    assert list(saved()) == [160, 180, 200]


def test_a_killed_evaluator_holds_nothing_for_long_and_leaves_the_trial_running(
    train, python, monkeypatch
):
    trainer = train(keep_last=1)
    trainer.run_to(10)
    record = (trainer.dir / "trial.json").read_bytes()
    code = "with skelly.reopen(sys.argv[1]): skelly.metric(iteration=10, acc=0.5); os._exit(9)"
    python("-c", f"import os, sys, skelly\n{code}", trainer.dir, env={"SKELLY_TRIAL": ""})
    trainer.run_to(20)
    assert (list(saved()), scores()) == ([10, 20], [(10, 0.5)])
    assert (trainer.dir / "trial.json").read_bytes() == record
    monkeypatch.setattr(liveness, "STALE_AFTER_S", 0.0)
    trainer.run_to(30)
    assert list(saved()) == [30]


def test_an_evaluators_monitor_keeps_its_best_and_moves_no_resume(train):
    trainer = train(keep_last=1)
    for step, score in ((10, 0.5), (20, 0.9), (30, 0.7)):
        trainer.run_to(step)
        with skelly.reopen(trainer.dir) as evaluator:
            checkpoint = saved()[step]
            trainer.run_to(step + 10)
            evaluator.metric(iteration=step, acc=score)
            evaluator.save_checkpoint(checkpoint, iteration=step, monitor="acc")
    trainer.resume()
    assert trainer.step == 41
    trainer.run_to(50)
    assert (list(saved()), best()) == ([20, 50], "1:20")
    trainer.finish()
    assert main(["gc", "proj", "--metric", "loss", "--yes"]) == 0
    assert (best(), main(["check", "proj"])) == ("1:20", 0)


def test_its_best_follows_a_correction(train):
    trainer = train(keep_last=2)
    trainer.run_to(10)
    elsewhere(trainer)
    with skelly.reopen(trainer.dir) as evaluator:
        for step, score in ((0, 0.9), (10, 0.5)):
            evaluator.metric(iteration=step, acc=score)
            evaluator.save_checkpoint(saved()[step], iteration=step, monitor="acc")
    with skelly.reopen(trainer.dir, replace="acc") as evaluator:
        trainer.run_to(15)
        evaluator.metric(iteration=0, acc=0.1)
    trainer.run_to(40)
    assert (list(saved()), scores(), best()) == ([10, 30, 40], [(0, 0.1), (10, 0.5)], "1:10")


@pytest.mark.parametrize("replace", [None, "other"])
@pytest.mark.parametrize(
    ("call", "kind"),
    [
        (lambda t: t.update_params({"split": "test"}), "busy"),
        (lambda t: t.save_checkpoint({"step": 1}, iteration=10), "busy"),
        (lambda t: t.save_checkpoint(saved()[10], iteration=10, keep_last=1), "conflict"),
        (lambda t: t.save_checkpoint(saved()[10], iteration=0, monitor="acc"), "conflict"),
        (lambda t: t.save_checkpoint(saved()[0], iteration=0, monitor="acc"), "unknown_name"),
    ],
)
def test_what_would_race_with_the_trainer_is_refused(train, call, kind, replace):
    trainer = train()
    trainer.run_to(10)
    elsewhere(trainer)
    before = {file: file.read_bytes() for file in trainer.dir.rglob("*.json")}
    with pytest.raises(skelly.SkellyError) as raised:  # noqa: SIM117
        with skelly.reopen(trainer.dir, replace=replace) as evaluator:
            evaluator.metric(iteration=10, acc=0.5)
            call(evaluator)
    assert raised.value.kind == kind
    assert {file: file.read_bytes() for file in trainer.dir.rglob("*.json")} == before


def test_the_monitor_of_a_trial_that_runs_elsewhere_cannot_be_replaced(train):
    trainer = train(monitor="loss")
    trainer.run_to(10)
    elsewhere(trainer)
    with pytest.raises(skelly.SkellyError) as raised, skelly.reopen(trainer.dir, replace="loss"):
        pass
    assert raised.value.kind == "busy"


def test_a_block_that_outlives_the_trial_does_not_revive_it(train):
    trainer = train()
    trainer.run_to(10)
    with contextlib.suppress(ValueError), skelly.reopen(trainer.dir) as evaluator:
        trainer.finish()
        evaluator.metric(iteration=10, acc=0.5)
        raise ValueError
    trial = skelly.Project("proj").trial("last")
    assert (trial.status, trial.alerts, best()) == ("completed", [], "1:10")
    assert not (trainer.dir / "heartbeat").exists()


def test_an_evaluator_on_a_copy_sends_its_scores_and_its_best_back(train):
    trainer = train(keep_last=2)
    trainer.run_to(10)
    assert main(["sync", "proj", "copy"]) == 0
    with skelly.reopen(f"copy/trials/{trainer.trial.id}") as evaluator:
        evaluator.metric(iteration=10, acc=0.5)
        evaluator.save_checkpoint("weights-1-10", iteration=10, monitor="acc")
        trainer.run_to(20)
        assert main(["sync", "copy", "proj"]) == 0
    trainer.run_to(50)
    assert (list(saved()), best()) == ([10, 40, 50], "1:10")


def test_a_worker_of_the_block_follows_a_resume_too(train, script):
    trainer = train()
    trainer.run_to(15)
    path = script("import sys, skelly; input(); skelly.metric(iteration=20, acc=0.5)", "work.py")
    with skelly.reopen(trainer.dir):
        worker = subprocess.Popen([sys.executable, path], stdin=subprocess.PIPE)
        trainer.resume()
        trainer.run_to(25)
        worker.communicate(b"\n", timeout=60)
    assert (scores(), best()) == ([(20, 0.5)], "2:20")


@pytest.mark.system
def test_ranks_of_an_evaluator_load_one_checkpoint_beside_a_trainer_that_is_killed(
    script, offline, eventually
):
    trainer = script("""
        import itertools, time, skelly

        with skelly.trial("proj", resume="auto") as trial:
            for step in itertools.count(skelly.restore_checkpoint(lambda path: None)):
                skelly.metric(iteration=step, loss=1.0)
                (trial.dir / f"{step}.txt").write_text(str(step))
                skelly.save_checkpoint(f"{step}.txt", iteration=step, keep_last=1)
                time.sleep(0.1)
    """)
    evaluator = script(
        """
        import os, time, torch.distributed as dist, skelly

        dist.init_process_group("gloo")
        with skelly.reopen(skelly.Project("proj").trial("last").dir):
            for score in (0.5, 0.9, 0.7):
                paths, loaded = [], [None, None]
                time.sleep(0.5 * dist.get_rank())
                step = skelly.restore_checkpoint(paths.append) - 1
                time.sleep(0.3)
                dist.all_gather_object(loaded, paths[0].read_text())
                assert loaded == [str(step)] * 2, loaded
                skelly.metric(iteration=step, acc=score)
                skelly.save_checkpoint(paths[0], iteration=step, monitor="acc")
                if dist.get_rank() == 1:
                    skelly.alert(f"Scored {score}")
                while score == 0.5 and not os.path.exists("resumed"):
                    time.sleep(0.05)
                dist.barrier()
        """,
        "evaluate.py",
    )
    launcher = ["-m", "torch.distributed.run", "--nproc_per_node=2", "--master_addr=127.0.0.1"]
    started = [subprocess.Popen([sys.executable, trainer])]
    try:
        eventually(lambda: list(trainer.parent.glob("proj/trials/*/records/checkpoint*")))
        started.append(subprocess.Popen([*offline, sys.executable, *launcher, evaluator]))
        project = skelly.Project("proj")
        eventually(lambda: project.trial("last").alerts or started[1].poll() is not None, 200)
        started[0].kill()
        started[0].wait()
        started.append(subprocess.Popen([sys.executable, trainer]))
        eventually(lambda: list(trainer.parent.glob("proj/trials/*/records/checkpoint-2-*")))
        (trainer.parent / "resumed").touch()
        assert started[1].wait(100) == 0
        trial = skelly.Project("proj").trial("last")
        assert (trial.status, len(trial.attempts), len(trial.alerts)) == ("running", 2, 3)
        assert [score for _, score in scores()] == [0.5, 0.9, 0.7]
        eventually(lambda: scores()[2][0] not in saved())
        assert best() == str(scores()[1][0])
    finally:
        for process in started:
            process.terminate()
            process.wait(60)


def stop(trainer, status):
    """Leave the trial as a later `reopen` may find it."""
    if status == "completed":
        trainer.finish()
    elif status != "running":
        error = ValueError() if status == "failed" else KeyboardInterrupt()
        trainer.trial.__exit__(type(error), error, None)
    if status == "dead":
        with TrialDir(trainer.dir).updating() as record:
            record.status = record.latest.status = "dead"
    assert TrialDir(trainer.dir).status() == status


def enter(trainer, scores, name="elo", **options):
    with skelly.reopen(trainer.dir) as evaluator:
        for step, score in scores.items():
            evaluator.metric({name: score}, iteration=step)
            evaluator.save_checkpoint(saved()[step], iteration=step, monitor=name, **options)


@pytest.mark.parametrize("status", ["interrupted", "failed", "dead", "completed", "running"])
def test_a_monitor_that_comes_later_makes_the_best_and_moves_no_resume(train, status):
    trainer = train()
    trainer.run_to(15)
    trainer.resume()
    trainer.run_to(35)
    stop(trainer, status)
    enter(trainer, {30: 2.0, 10: 9.0, 0: 1.0}, mode="max")
    for _ in range(2):
        assert (best("elo"), (trainer.dir / "best.ckpt").read_text()) == ("1:10", "1:10")
        assert skelly.Project("proj").trial("last").monitors == {"elo": "max"}
        assert main(["check", "proj"]) == 0
        trainer.resume()
        assert trainer.step == 31
    trainer.run_to(40)
    assert list(skelly.Project("proj").metrics(["loss"])["iteration"]) == list(range(41))


def test_a_later_monitor_goes_with_the_checkpoint_that_a_resume_gives_up(train):
    trainer = train()
    trainer.run_to(25)
    stop(trainer, "interrupted")
    enter(trainer, {20: 9.0, 10: 2.0, 0: 3.0}, mode="max")
    trainer.lose(20)
    (trainer.dir / "best.ckpt").unlink()
    trainer.resume()
    assert (trainer.step, (trainer.dir / "best.ckpt").read_text()) == (11, "1:0")
    trainer.run_to(20)
    assert (best("elo"), saved()[20].path.read_text()) == ("1:0", "2:20")
    assert main(["check", "proj"]) == 0


@pytest.mark.parametrize("status", ["interrupted", "running"])
def test_a_block_may_monitor_what_the_trainer_logged_and_prune(train, status):
    trainer = train()
    trainer.run_to(40)
    stop(trainer, status)
    with skelly.reopen(trainer.dir) as evaluator:
        evaluator.save_checkpoint(saved()[40], iteration=40, monitor="loss")
        assert (trainer.dir / "best.ckpt").read_text() == "1:40"
    enter(trainer, {10: 1.0}, mode="max", keep_last=2)
    assert list(saved()) == [10, 30, 40]


def test_readers_know_the_mode_of_a_score_beside_a_trainer_elsewhere(train):
    trainer = train()
    trainer.run_to(20)
    elsewhere(trainer)
    record = (trainer.dir / "trial.json").read_bytes()
    with skelly.reopen(trainer.dir) as evaluator:
        evaluator.metric(iteration=10, elo=9.0)
        evaluator.metric(iteration=20, elo=2.0)
        assert len(skelly.Project("proj").metrics(["elo"])) == 2
        evaluator.save_checkpoint(saved()[10], iteration=10, monitor="elo", mode="max")
        assert best("elo") == "1:10"
        evaluator.save_checkpoint(saved()[20], iteration=20, monitor="elo")
        evaluator.save_checkpoint(saved()[20], iteration=20, monitor="loss")
        with pytest.raises(skelly.SkellyError) as raised:
            evaluator.save_checkpoint(saved()[20], iteration=20, monitor="elo", mode="min")
    assert raised.value.kind == "conflict"
    assert skelly.Project("proj").trial("last").monitors == {"elo": "max", "loss": "min"}
    assert (trainer.dir / "trial.json").read_bytes() == record


def test_scoring_a_copy_that_passes_for_dead_does_not_part_it_from_the_trainer(train, monkeypatch):
    trainer = train(keep_last=2)
    trainer.run_to(10)
    elsewhere(trainer)
    assert main(["sync", "proj", "copy"]) == 0
    copy = f"copy/trials/{trainer.trial.id}"
    with monkeypatch.context() as patch:
        patch.setattr(liveness, "STALE_AFTER_S", 0.0)
        with skelly.reopen(copy) as evaluator:
            evaluator.metric(iteration=10, acc=0.5)
            evaluator.save_checkpoint("weights-1-10", iteration=10, monitor="acc")
    trainer.run_to(20)
    assert main(["sync", "copy", "proj"]) == main(["sync", "proj", "copy"]) == 0
    trainer.run_to(50)
    assert (list(saved()), best()) == ([10, 40, 50], "1:10")


def test_a_sync_does_not_take_a_scored_checkpoint_for_the_newest():
    with skelly.trial("proj") as trial:
        for step in range(3):
            trial.metric(iteration=step, loss=1.0)
            (trial.dir / "last.txt").write_text(str(step))
            trial.save_checkpoint("last.txt", iteration=step)
            if step == 0:
                with skelly.reopen(trial.dir) as evaluator:
                    evaluator.save_checkpoint("last.txt", iteration=0, monitor="loss")
            assert main(["sync", "proj", "copy"]) == 0
            if step == 1:  # As if that had not arrived yet.
                next(Path("copy").glob("trials/*/records/checkpoint-1-???*.json")).unlink()
    assert Path(f"copy/trials/{trial.id}/last.txt").read_text() == "2"
