"""Any order of training, killing, resuming, copying and syncing on two sites loses nothing."""

import itertools
import re
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import skelly
from skelly.cli.main import main
from skelly.remote.disk import DiskTrial

from .oracle import Copy, Evaluation, Step
from .trainer import STYLES, trainers

sites = st.sampled_from([0, 1])
scores = st.sampled_from([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8])
options = st.fixed_dictionaries(
    {"monitor": st.sampled_from(["acc", None]), "keep_last": st.sampled_from([None, 1, 1, 2])}
)
steps = st.lists(st.tuples(scores, options | options | st.none()), min_size=1, max_size=3)


def weights_in(path):
    """Return the weights in a file or under a folder, without asking skelly."""
    # A running trial's drafts come and go.
    files = [
        file for file in (path, *path.rglob("*")) if file.is_file() and ".tmp-" not in file.name
    ]
    return {int(n) for file in files for n in re.findall(rb"<weights (\d+)>", file.read_bytes())}


class Site:
    def __init__(self, path):
        self.path, self.copy, self.trainer = path, None, None

    @property
    def dir(self):
        return self.path / "trials" / self.copy.id

    @property
    def on_disk(self):
        return weights_in(self.dir) if self.copy else set()

    @property
    def is_running(self):
        return skelly.Project(self.path).trial(self.copy.id).status == "running"


class TwoSites(RuleBasedStateMachine):
    def __init__(self, start_trainer, styles):
        super().__init__()
        self.start_trainer, self.styles = start_trainer, styles
        self.folder = Path(tempfile.mkdtemp(dir=Path.cwd()))
        self.sites = [Site(self.folder / name) for name in ("here", "there")]
        self.numbers = itertools.count(1)

    def teardown(self):
        for site in self.sites:
            if site.trainer:
                site.trainer.kill()
        shutil.rmtree(self.folder)

    def choose(self, index, condition):
        """Return the site asked for, or else the other, so that few steps are wasted."""
        pair = (self.sites[index], self.sites[1 - index])
        return next((site for site in pair if site.copy and condition(site)), None)

    def other(self, site):
        return self.sites[site is self.sites[0]]

    @initialize(style=st.integers(0, 3), steps=steps)
    def start(self, style, steps):
        site, style = self.sites[0], self.styles[style % len(self.styles)]
        site.trainer = self.start_trainer()
        site.copy = Copy(site.trainer.call("start", site.path, style, None), style)
        self.train(0, steps)

    @precondition(lambda self: any(site.trainer for site in self.sites))
    @rule(index=sites, steps=steps)
    def train(self, index, steps):
        site = self.choose(index, lambda site: site.trainer)
        for score, save in steps:
            self.step(site, score, save)

    def step(self, site, score, save):
        copy, before = site.copy, site.on_disk
        step = Step(len(copy.steps), next(self.numbers), score)
        site.trainer.call("step", *step, save)
        copy.events.append(step.weights)
        copy.steps.append(step)
        if save is not None:
            copy.saves[step.weights] = copy.steps[:]
            copy.monitored |= {step.weights} if save["monitor"] else set()
            assert step.weights in site.on_disk
        if save is None or not (save["keep_last"] or copy.style.startswith("same")):
            assert before <= site.on_disk, "a save overwrote weights"
        self.check_best_stayed(site, before)

    def check_best_stayed(self, site, before):
        best = site.copy.best_monitored()
        if best and best.weights in before and not site.copy.is_stripped:
            assert best.weights in site.on_disk, "the best weights are gone"

    @precondition(lambda self: any(site.trainer for site in self.sites))
    @rule(index=sites, how=st.sampled_from(["finish", "kill", "kill", "kill in a write"]))
    def stop(self, index, how):
        site = self.choose(index, lambda site: site.trainer)
        if how == "finish":
            site.trainer.call("finish")
            site.copy.events.append(next(self.numbers))
        elif how == "kill in a write":
            site.trainer.call("write", next(self.numbers))
            site.copy.is_stripped |= site.copy.style.startswith("same")
        site.trainer.kill()
        site.trainer = None

    @precondition(lambda self: not all(site.trainer for site in self.sites))
    @rule(index=sites, restores=st.sampled_from([True, True, True, False]), steps=steps)
    def resume(self, index, restores, steps):
        site = self.choose(index, lambda site: not site.trainer and not site.is_running)
        if site is None:
            return None
        copy, newest = site.copy, site.copy.newest(site.on_disk)
        site.trainer = self.start_trainer()
        site.trainer.call("start", site.path, copy.style, copy.id)
        copy.events.append(next(self.numbers))
        if restores and copy.saves:
            restored = site.trainer.call("restore")
            if restored is None:
                assert newest is None, "a resume found none of the checkpoints"
                assert copy.is_stripped
                return self.stop(self.sites.index(site), "finish")
            start, (loaded,) = restored
            (weights,) = weights_in(loaded)
            assert weights == newest
            copy.steps = copy.saves[newest][:]
            assert start == len(copy.steps)
            self.frames_and_best_are_right()
        else:
            copy.steps = []
        return self.train(self.sites.index(site), steps)

    @rule(index=sites, back=st.lists(st.integers(0, 4) | st.none(), min_size=1, max_size=2))
    def reopen(self, index, back):
        site = self.choose(index, lambda site: True)
        copy = site.copy
        with skelly.reopen(site.dir):
            for distance in sorted(back, key=lambda distance: distance is not None):
                step = copy.steps[-1 - (distance or 0) % len(copy.steps)]
                made = Evaluation(next(self.numbers), step.weights, distance is not None)
                iteration = step.iteration if made.is_numbered else None
                skelly.metric(iteration=iteration, test_acc=made.number)
                copy.evaluations.add(made)

    @rule(index=sites)
    def collect(self, index):
        site = self.choose(index, lambda site: True)
        before, named = site.on_disk, self.named(site, "acc")
        assert main(["gc", str(site.path), "--yes", "--metric", "acc"]) == 0
        assert site.copy.newest(site.on_disk) == site.copy.newest(before)
        assert self.named(site, "acc") == named
        self.check_best_stayed(site, before)

    @rule(index=sites, how=st.sampled_from(["cp -r", "cp -a", "without weights"]))
    def copy(self, index, how):
        source = self.choose(index, lambda site: not self.other(site).trainer)
        if source is None:
            return
        target = self.other(source)
        if target.copy:
            shutil.rmtree(target.dir)
        target.copy = source.copy.clone()
        target.copy.is_stripped |= how == "without weights"
        ignored = ["*.ckpt", "*.pt"] if how == "without weights" else []
        shutil.copytree(
            source.dir,
            target.dir,
            ignore=shutil.ignore_patterns(".tmp-*", *ignored),
            copy_function=shutil.copy2 if how == "cp -a" else shutil.copy,
        )

    @rule(index=sites, meanwhile=st.none() | st.tuples(scores, options))
    def sync(self, index, meanwhile):
        source = self.choose(index, lambda site: True)
        target, sent = self.other(source), source.copy.clone()
        had, offered = target.on_disk, source.on_disk
        waiting = [meanwhile] if meanwhile and source.trainer else []

        def overtaken(*arguments, fetch=DiskTrial.fetch):
            if waiting:
                self.step(source, *waiting.pop())
            fetch(*arguments)

        with mock.patch.object(DiskTrial, "fetch", overtaken):
            status = main(["sync", str(source.path), str(target.path)])
        target.copy = target.copy or Copy(sent.id, sent.style)
        is_ahead, vouched = sent.follows(target.copy), had & target.copy.saves.keys()
        is_merged = target.copy.receive(sent)
        assert (status == 0) == is_merged or (is_merged and target.copy.is_stripped)
        # A script that writes over its own file means to lose what training went on from.
        is_meant = set(sent.weights) if sent.style.startswith("same") else set()
        if not sent.style.startswith("same") or not is_ahead:
            assert vouched - is_meant <= target.on_disk, "a sync overwrote weights"
        # A torn file cannot be told from a script's later work, so a sync leaves it.
        may_be_torn = target.copy.is_stripped and sent.style.startswith("same")
        if is_ahead and (newest := sent.newest(offered)) and not may_be_torn:
            assert newest in target.on_disk, "the target cannot resume"
        if not is_merged and not target.trainer:
            self.keep_both(source, target)

    def keep_both(self, source, target):
        """Do as the manual says for a trial that has diverged."""
        name = f"apart-{next(self.numbers)}"
        target.dir.rename(target.dir.with_name(name))
        assert main(["sync", str(source.path), str(target.path)]) == 0
        assert self.frame(target, name)["weights"].dropna().tolist() == target.copy.weights
        shutil.rmtree(target.dir.with_name(name))
        target.copy = source.copy.clone()

    def frame(self, site, trial_id):
        frame = skelly.Project(site.path).metrics()
        return frame[frame["trial_id"] == trial_id]

    def named(self, site, metric):
        checkpoint = skelly.Project(site.path).best(metric).checkpoint
        return checkpoint and weights_in(checkpoint)

    @invariant()
    def frames_and_best_are_right(self):
        for site in [site for site in self.sites if site.copy]:
            copy, frame = site.copy, self.frame(site, site.copy.id)
            trained = frame.dropna(subset="acc")[["iteration", "weights", "acc"]]
            assert list(trained.itertuples(index=False)) == copy.steps
            self.check_evaluations(site, frame["test_acc"].dropna() if "test_acc" in frame else [])

            top = max(copy.steps, key=lambda step: step.score)
            best = skelly.Project(site.path).best("acc")
            assert (best.value, best.row["weights"]) == (top.score, top.weights)
            named = best.checkpoint and weights_in(best.checkpoint)
            assert named in ({top.weights}, None)
            if top.weights in copy.monitored & site.on_disk and not copy.is_stripped:
                assert named, "the best weights are there, and are not named"
            if "test_acc" in best.row:
                (made,) = [e for e in copy.evaluations if e.number == best.row["test_acc"]]
                assert made.weights == top.weights

    def check_evaluations(self, site, shown):
        copy, shown = site.copy, sorted(shown)
        counting = {e.number for e in copy.evaluations if e.weights in copy.weights}
        # With no iteration, nothing says which weights were scored, and in doubt a row stays.
        doubtful = {e.number for e in copy.evaluations if not e.is_numbered}
        assert len(set(shown)) == len(shown)
        assert counting <= set(shown) <= counting | doubtful
        if shown:
            (made,) = [e for e in copy.evaluations if e.number == shown[-1]]
            assert self.named(site, "test_acc") in ({made.weights}, None)

    @invariant()
    def check_finds_no_damage(self):
        for site in self.sites:
            if site.copy and not site.copy.is_stripped:
                assert main(["check", str(site.path)]) == 0


def explore(styles, examples, steps, *preloaded):
    chosen = settings(
        max_examples=examples, stateful_step_count=steps, suppress_health_check=list(HealthCheck)
    )
    with trainers(*preloaded) as start:
        run_state_machine_as_test(lambda: TwoSites(start, styles), settings=chosen)


@pytest.fixture(autouse=True)
def quick_starts(monkeypatch):
    monkeypatch.setenv("SKELLY_SNAPSHOT", "0")
    monkeypatch.setenv("SKELLY_MACHINE_USE", "0")


def test_files_that_a_script_registers():
    explore(STYLES[1:], 12, 15)


def test_checkpoints_that_skelly_writes():
    pytest.importorskip("torch")
    explore(STYLES[:1], 8, 15, "skelly.tracking.checkpoints.torch_files")


@pytest.mark.system
def test_at_length():
    explore(STYLES, 60, 30, "skelly.tracking.checkpoints.torch_files")
