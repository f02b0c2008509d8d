"""Driving a comparison's rounds, and deciding after each whether to go on."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import json
import math
import time
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from skelly.base.terminal import exiting_on_sigterm, new_console
from skelly.base.text import brief, counted, duration_text, first_few, printable
from skelly.errors import SkellyError
from skelly.folder.record import DONE, Status, new_trial_id, timestamp
from skelly.folder.trial_dir import TrialDir
from skelly.harness.commands import job as command_job
from skelly.harness.flags.harness_flags import is_seed
from skelly.harness.settling import job, rounds
from skelly.harness.settling.rounds import Lane, Run, SeedRound, seed_key
from skelly.harness.settling.template import COMMAND, seeds_of
from skelly.index.index import Index
from skelly.postprocess import comparing
from skelly.postprocess.comparing import Comparison, Sides
from skelly.postprocess.findings import Question
from skelly.postprocess.grouping import column_list
from skelly.postprocess.statistics.caveats import Caveat
from skelly.postprocess.statistics.sequential import MIN_PAIRS
from skelly.postprocess.statistics.summary import MAX_LOST_SHARE, why_left_out
from skelly.postprocess.trial_diff import differences
from skelly.postprocess.view import View
from skelly.sweep.backends.process import JobProcess
from skelly.sweep.driver import run_sweep
from skelly.sweep.options import Options
from skelly.sweep.progress import OpenEndedProgress
from skelly.sweep.work import Job, Point, Work

# Without --jobs, a cluster would take every seed at once, and none could be spared.
_MAX_ROUNDS_AT_ONCE = 4
_POLL_S = 0.02


class Request(NamedTuple):
    """What `skelly compare --run` was asked.

    Attributes:
        flags: For the scripts, which give their secrets again.
    """

    a: str
    b: str
    question: Question
    margin: float | None
    expect: str | None
    max_seeds: int
    flags: Sequence[str]


def settle(index: Index, request: Request, options: Options) -> tuple[Sides, Comparison]:
    """Add seeds until the comparison is settled or cannot be, and return it."""
    options.refuse_other_backends()
    comparison = View.read(index, lambda view: _Comparison(view, request))
    schedule = _Schedule(index, comparison, options)
    if schedule.has_work:
        start_up_s = None if options.dry_run else _check_scripts(index, comparison, options)
        _say(_forecast(comparison, options, start_up_s))
        if not options.dry_run:
            run_sweep(index.project, schedule, schedule.prepare, options, schedule.progress)
    if schedule.error is not None:
        raise schedule.error
    if schedule.why_stopped and not (options.dry_run and schedule.has_work):
        _say(schedule.why_stopped)
    return View.read(index, comparison.judge)


class _Comparison:
    """Two sides, pinned so that they stay the same while trials are added, and what they lack.

    Attributes:
        known: The ids of the trials that were there at the start.
        is_settled: Whether those already gave the answer.
        so_far: The answer at the latest look.
    """

    def __init__(self, view: View, request: Request) -> None:
        self.request, self._question = request, view.with_defaults(request.question)
        sides = comparing.read_sides(view, request.a, request.b, self._question)
        self._ids = [side.trial.id for side in sides[:2]]
        self._selected = [side.trial.id for side in sides[:2] if side.is_selected]
        self.known = {trial.id for trial in view.trials}
        self.fresh = rounds.is_fresh(sides)
        self._ignored = column_list(self._question.ignore or (), "ignore", view.groupable)
        self.so_far = ""
        self.lanes: list[Lane] = []
        self.rounds: list[SeedRound] = []
        self.is_settled = self._is_settled(self.judge(view)[1])
        added = (t for side in sides[:2] for t in side.members if t.circumstances.added)
        if self.is_settled and all(trial.status in (*DONE, "failed") for trial in added):
            return  # So it does not matter whether the sides could be run again.
        criterion, readings = comparing.scores_of(view, sides, self._question)
        scored = {each.trial.id for each in readings if why_left_out(each, criterion) is None}
        self.lanes = rounds.lanes_of(view, sides, scored, self._ignored)
        corrected = {each.trial.id for each in readings if each.is_corrected}
        for lane in self.lanes:
            with rounds.blaming(lane.side):
                if lane.template.id in corrected:
                    raise SkellyError(
                        f"The score of trial {lane.template.id} was corrected, and its saved "
                        "source would measure it as before. Run that side once on the mended code.",
                        kind="not_repeatable",
                    )
                lane.template.refuse_unrepeatable(self._flags(lane))
        self.rounds = rounds.rounds_of(view, sides, self.lanes, request.max_seeds)

    def sides(self, view: View) -> Sides:
        first, second = self._ids
        return comparing.read_sides(view, first, second, self._question, self._selected)

    def judge(self, view: View) -> tuple[Sides, Comparison]:
        sides, margin = self.sides(view), self.request.margin
        return sides, comparing.compare(view, sides, self._question, margin, fresh=self.fresh)

    def order(self, run: Run) -> job.Order:
        lane = run.lane
        task = lane.task if lane.is_borrowed else {}
        flags = self._flags(lane)
        like, written = lane.template.id, lane.template.written
        return job.Order(like, run.seeds, task, self._ignored, written, flags, self.fresh)

    def _flags(self, lane: Lane) -> list[str]:
        """A side with no secret may not know the other's flag for one."""
        is_for_others = any(each.template.has_secrets for each in self.lanes)
        return list(self.request.flags) if lane.template.has_secrets or not is_for_others else []

    def why_to_stop(self, view: View, ahead: Sequence[SeedRound], hidden: set[str]) -> str | None:
        """Look at all but the hidden trials. Return None to go on, or what to say, if anything.

        Args:
            ahead: The rounds that are yet to be looked at.
        """
        view = view.only({trial.id for trial in view.trials} - (hidden - {*self._ids}))
        sides, found = self.judge(view)
        self.so_far = found.sentence
        if self._is_settled(found):
            return ""
        added = [t for side in sides[:2] for t in side.members if t.circumstances.added]
        if any(caveat.kind == "constant" and caveat.blocks for caveat in _all_caveats(found)):
            is_telling = all(trial.row_count >= comparing.TELLING_ROWS for trial in added)
            if is_telling or len(added) >= MIN_PAIRS * len(self.lanes):
                return "No more seeds are added, since a new seed changes nothing."
        retried = {(run.lane.side, seed_key(run.seeds)) for each in ahead for run in each.runs}
        if side := self._hopeless_side(view, sides, found, retried):
            return f"No more seeds are added, since too many runs of {side} give no score."
        return None

    def _is_settled(self, found: Comparison) -> bool:
        if found.outcome == "same" and any(each.kind == "few_seeds" for each in found.caveats):
            return False
        expects_less = self.request.expect not in (None, "better")
        return found.outcome != "undecided" or (expects_less and found.not_worse)

    def _hopeless_side(
        self, view: View, sides: Sides, found: Comparison, retried: set[tuple[str, object]]
    ) -> str | None:
        """Name a side that mostly fails, or that leads and has lost too many seeds to win."""
        criterion, readings = comparing.scores_of(view, sides, self._question)
        left_out = {each.trial.id: why_left_out(each, criterion) for each in readings}
        lead = (found.difference or 0) * criterion.sign
        for name, side, leads in (("A", sides.a, lead < 0), ("B", sides.b, lead > 0)):
            tasks: dict[object, dict[object, bool]] = {}
            for trial in side.members:
                place, reason = sides.grouping.places[trial.id], left_out[trial.id]
                is_over = trial.status in ("completed", "failed")
                if is_over and (name, seed_key(trial.params)) not in retried:
                    seeds = tasks.setdefault(place.task, {})
                    seeds[place.seed] = seeds.get(place.seed, True) and reason is not None
            for seeds in tasks.values():
                lost = sum(seeds.values())
                cannot_win = lost > MAX_LOST_SHARE * self.request.max_seeds
                if lost >= MIN_PAIRS and (2 * lost > len(seeds) or (cannot_win and leads)):
                    return name
        return None

    def require_own(self, view: View, run: Run, trial_id: str) -> None:
        """Raise unless an added trial is of its side, its task and its seed."""
        entries = {trial.id: trial for trial in view.trials}
        trial, lane, like = entries[trial_id], run.lane, entries[run.lane.template.id]
        side = self.sides(view)[:2][rounds.SIDES.index(lane.side)]
        codes = [view.versions.id(each) for each in (like, trial)]
        wanted = {k: v for k, v in like.params.items() if k not in seeds_of(like.params)}
        changed = {
            each.name: f"{each.name} ({brief(each[2])}, not {brief(each[1])})"
            for each in differences(wanted | lane.task | run.seeds, trial.params)
            if not lane.template.is_free(each.name)
        }
        if codes[0] != codes[1]:
            files = first_few(view.versions.differing_files(*codes))
            cause = f"its code differs{f' in {files}' if files else ''}"
            fix = "See that the script imports nothing from the working tree by a fixed path"
        elif changed or trial not in side.members:
            cause = f"it differs in {first_few(list(changed.values())) or 'where it ran'}"
            fix = f"If that makes no difference, add --ignore {','.join(changed) or 'device'}"
            if seeds_of(changed):
                fix = "Let the script take its seed from skelly, or from a --seed flag"
        else:
            return
        raise SkellyError(
            f"The added trial {trial.id} is not a seed of {lane.side}: {cause}. {fix}. To delete "
            f"it: skelly rm {trial.id}",
            kind="changed",
        )


class _Schedule:
    """Hands rounds to the driver, and looks at each once it and all before it are whole.

    An undecided look commits to as many rounds beyond it as can run at once. Those are all run,
    and the look at the last of them decides, so the order in which jobs end changes nothing.

    Attributes:
        why_stopped: What to say of the end.
        error: What ended it early. The jobs that had started were left to finish.
    """

    def __init__(self, index: Index, comparison: _Comparison, options: Options) -> None:
        self._index, self._comparison, self._options = index, comparison, options
        self._rounds = comparison.rounds
        self._runs = [(at, run) for at, each in enumerate(self._rounds) for run in each.runs]
        self.total = len(self._runs)
        self.progress = OpenEndedProgress(index.project, self.total, options)
        self._waiting = deque(range(self.total))
        self._ended: dict[int, str] = {}
        self._unchecked: list[tuple[int, Status]] = []
        self._at_once = self._looked = 0
        self._committed = sum(each.is_cut_short for each in self._rounds)
        self.error: SkellyError | None = None
        self._stop = self._look() if self._rounds else "" if comparison.is_settled else None

    @property
    def has_work(self) -> bool:
        return bool(self._rounds) and (self._stop is None or self._committed > 0)

    @property
    def why_stopped(self) -> str | None:
        if self._stop is None and self._looked == len(self._rounds):
            limit = counted(self._comparison.request.max_seeds, "seed")
            return f"That is the limit of {limit}. To go on, raise --max_seeds."
        return self._stop

    def propose(self, limit: int, /) -> list[Point]:
        if not self._at_once:
            # Slurm's queue has room for any number, however few of them may run.
            running = min(limit, self._options.jobs or limit)
            self._at_once = math.ceil(running / len(self._comparison.lanes))
            if not self._options.jobs:
                self._at_once = min(self._at_once, _MAX_ROUNDS_AT_ONCE)
            self._commit()
        self._check_ended()
        while self.error is None and self._is_next_whole():
            self._looked += 1
            self._stop = self._look()
            self._commit()
            if self._looked < min(self._committed, len(self._rounds)):
                self.progress.note(f"So far, B is {self._comparison.so_far}.")
        points: list[Point] = []
        while self.error is None and self._waiting and len(points) < limit:
            at, run = self._runs[self._waiting[0]]
            if at >= self._committed:
                break
            values = {"side": run.lane.side} | run.lane.task | run.seeds
            points.append(Point(values, {"run": self._waiting.popleft()}))
        return points

    def _commit(self) -> None:
        if self._stop is None:
            self._committed = max(self._committed, self._looked + self._at_once)

    def _is_next_whole(self) -> bool:
        own = [number for number, (at, _) in enumerate(self._runs) if at == self._looked]
        return bool(own) and all(number in self._ended for number in own)

    def _look(self) -> str | None:
        ahead = self._rounds[self._looked :]
        seeds = {seed_key(each.runs[0].seeds) for each in ahead}
        ours = {trial_id for each in ahead for run in each.runs for trial_id in run.begun}
        known = self._comparison.known - ours

        def look(view: View) -> str | None:
            new = (t for t in view.trials if t.id not in known and t.circumstances.added)
            hidden = {trial.id for trial in new if seed_key(trial.params) in seeds}
            return self._comparison.why_to_stop(view, ahead, hidden)

        return View.read(self._index, look)

    def prepare(self, point: Point) -> Work:
        _, run = self._runs[point.note["run"]]
        order = self._comparison.order(run)
        text = json.dumps([order.like, order.seeds, order.task, order.fresh], sort_keys=True)
        key = f"compare-{hashlib.sha256(text.encode()).hexdigest()[:20]}"
        template = run.lane.template
        if not template.recorded.launch.command:
            return Work(point, key, run.begun, job.ARGUMENTS, order.payload(template))
        suffix = f"seed{max(filter(is_seed, order.seeds.values()))}-{key[-6:]}"
        note = {"like": order.like, "fresh": order.fresh}
        command = template.command_order(order.seeds, order.task, suffix, order.flags, note)
        payload = command.payload(self._index.project)
        return Work(point, key, run.begun, command_job.ARGUMENTS, payload)

    def finished(self, point: Point, trial: TrialDir, status: Status, /) -> None:
        self._ended[point.note["run"]] = trial.id
        self._unchecked.append((point.note["run"], status))

    def should_stop(self, point: Point, trial: TrialDir, /) -> bool:
        return False

    def _check_ended(self) -> None:
        while self._unchecked and self.error is None:
            number, status = self._unchecked.pop(0)
            try:
                self._check(self._runs[number][1], self._ended[number], status)
            except SkellyError as error:
                self.error = error

    def _check(self, run: Run, trial_id: str, status: Status) -> None:
        reason, side = self.progress.reason(trial_id), run.lane.side
        if not self._index.project.trial(trial_id).exists():
            raise _refusal(run.lane, reason)
        # Going on without it would favour the seeds that are quick or small.
        unfinished = SkellyError(
            f"The added trial {trial_id}, of {side}, did not finish: {reason}. Mend that, then run "
            "the same command again, which resumes it.",
            kind="external",
        )
        if status not in ("completed", "failed"):
            raise unfinished
        try:
            View.read(self._index, lambda view: self._comparison.require_own(view, run, trial_id))
        except SkellyError:
            if status == "failed":  # It raised before it had recorded all its parameters.
                raise unfinished from None
            raise


def _all_caveats(found: Comparison) -> list[Caveat]:
    return [*found.caveats, *(caveat for _, task in found.tasks for caveat in task.caveats)]


def _forecast(comparison: _Comparison, options: Options, start_up_s: float | None) -> str:
    runs = [run for each in comparison.rounds for run in each.runs]
    seeds = counted(len(comparison.rounds), "fresh seed" if comparison.fresh else "seed")
    text = f"Adding at most {counted(len(runs), 'run')}, for {seeds}"
    times = [run.lane.duration_s for run in runs if run.lane.duration_s is not None]
    if times:
        times = [each + (start_up_s or 0) for each in times]
        at_once = min(options.jobs or 1, len(runs))
        seconds = max(sum(times) / len(times) * len(runs) / at_once, *times)
        besides = " and each run's start-up" if start_up_s is None else ""
        text += f": up to about {duration_text(seconds)}{besides}, {at_once} at a time"
    else:
        text += ". No trial has completed, so how long they take is unknown"
    return f"{text}. It stops as soon as it can tell."


def _check_scripts(index: Index, comparison: _Comparison, options: Options) -> float | None:
    """Run each side's script as far as its trial, so that neither starts if one cannot.

    Returns:
        How many seconds that took for each, which a trial's own duration leaves out.
    """
    firsts: dict[object, Run] = {}
    began = time.monotonic()
    for run in (run for each in comparison.rounds for run in each.runs):
        launch = run.lane.template.recorded.launch
        # What comes before a block may need the cluster's machines. A command runs to its end.
        if not launch.command and (options.backend == "local" or launch.has_flags):
            firsts.setdefault((run.lane.side, run.lane.is_borrowed), run)
    for run in firsts.values():
        order = dataclasses.replace(comparison.order(run), is_check=True)
        check = Job(new_trial_id(timestamp()), job.ARGUMENTS, order.payload(run.lane.template))
        with exiting_on_sigterm(), contextlib.ExitStack() as stack:
            process = JobProcess(check, index.project)
            stack.callback(process.stop)
            while (end := process.poll()) is None:
                time.sleep(_POLL_S)
        if end.reason:
            raise _refusal(run.lane, end.reason)
    return (time.monotonic() - began) / len(firsts) if firsts else None


def _refusal(lane: Lane, reason: str | None) -> SkellyError:
    """Describe a job that ended before its trial began."""
    hint = f" The script's flags go last: {COMMAND} FLAGS" * lane.template.has_secrets
    cause = f"{reason}".rstrip(".")
    return SkellyError(
        f"Cannot add seeds to {lane.side}, from trial {lane.template.id}. {cause}.{hint}",
        kind="not_repeatable",
    )


def _say(line: str) -> None:
    new_console(stderr=True).print(printable(line), markup=False, highlight=False, soft_wrap=True)
