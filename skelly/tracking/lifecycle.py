"""`Trial`, which `skelly.trial(...)` returns and the harness runs a function in."""

from __future__ import annotations

import contextlib
import numbers
import os
import sys
from collections.abc import Iterable, Iterator
from types import TracebackType
from typing import TYPE_CHECKING, Any, cast

from skelly.base import files, secrets, settings, stand_in
from skelly.base.messages import warn
from skelly.base.params import dataclass_marks, flatten_params
from skelly.base.text import brief
from skelly.base.values import decode, encode, same
from skelly.errors import SkellyError
from skelly.folder import liveness
from skelly.folder.labels import give_tags, label, relabel
from skelly.folder.launch import Launch
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import Attempt, Record, Status
from skelly.folder.trial_dir import TrialDir
from skelly.tracking import block_launch, current, notices, ranks, runtime
from skelly.tracking.assignment import AssignedTrial
from skelly.tracking.ending.attempt import OwnedAttempt, alert_of_rank
from skelly.tracking.handle import TrialHandle
from skelly.tracking.handover import workers
from skelly.tracking.meeting.turn import Turn, record_ranks
from skelly.tracking.provenance.capture import Provenance
from skelly.tracking.recorder import Observer, Pruned, Recorder

# Resuming, seeding and `start()` load their code on first use, which many trials never come to.
if TYPE_CHECKING:
    from pathlib import Path

    from skelly.folder.earlier_forms import Given
    from skelly.folder.forks import Parent
    from skelly.tracking.ending.crashes import CrashWatch
    from skelly.tracking.forking import ForkPoint
    from skelly.tracking.meeting.following import Follower
    from skelly.tracking.randomness import Loan


class Trial(TrialHandle):
    """One trial. Use it as a `with` block, or call `start()` and `finish()`.

    Attributes:
        project_dir: The project's absolute path.
    """

    def __init__(
        self,
        project: files.StrPath | None = None,
        params: object = None,
        *,
        name: str | None = None,
        tags: Iterable[str] | str = (),
        seed: int | None = None,
        resume: files.StrPath | None = None,
        allow_changes: bool = False,
        fresh_code: bool = False,
        fork: files.StrPath | ForkPoint | None = None,
        launch: Launch | None = None,
        reserved_id: str | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(project, str | os.PathLike | None):
            raise SkellyError(
                f"The project must be a folder's path, not {brief(project)}. For example: "
                "skelly.trial('proj', params={'lr': 0.1})."
            )
        if not isinstance(resume, str | os.PathLike | None):
            raise SkellyError(f"resume must be a trial's id or name, or 'auto', not {resume!r}.")
        if fresh_code and resume not in (None, "auto"):
            raise SkellyError(
                f"fresh_code chooses among trials for resume='auto', and resume names {resume!r}. "
                "Keep one of the two.",
                kind="conflict",
            )
        settings.check_switches()
        self._assignment = assignment = AssignedTrial.current()
        self._asked_id = reserved_id
        if assignment is not None:
            project, resume = assignment.project, assignment.resumed(resume)
            # Its parameters may hold a time or a fresh folder. Any change is recorded.
            allow_changes, fresh_code = True, False
            name = None if assignment.is_a_repeat else name
            reserved_id = assignment.trial.id if assignment.is_for_this_task() else None
        self.project_dir = ProjectDir(project).path
        self._is_done = False
        self._source, self._params = params, flatten_params(params)
        self._seed = _checked_seed(seed)
        if self._seed is not None:
            self._params.setdefault("seed", self._seed)
        self._fork: ForkPoint | None = None
        if fork is not None:
            self._take_fork(fork, resume, is_block=not (launch and launch.function))
        self._resume, self._allow_changes = resume, allow_changes
        self._fresh_code, self._reserved_id = fresh_code, reserved_id
        secrets.masked_argv(sys.argv)  # A secret from a flag may be a parameter of another name.
        self._masked = secrets.masked_params(self._params)
        if assignment is not None:
            self._masked = assignment.as_original(self._masked)
        self._launch = (launch or block_launch.next_block()).plain().masked()
        if stand_in.is_on():
            self._launch.wandb = True
        if not self._launch.dataclasses and (marks := dataclass_marks(params)):
            self._launch.dataclasses = marks
        self._name = None if name is None else label(name)
        self._tags = [label(tag) for tag in ([tags] if isinstance(tags, str) else tags or ())]
        self._provenance: Provenance | None = None
        self._attempt: OwnedAttempt | None = None
        self._loan: Loan | None = None
        self._keeps_generators = False
        self._site = notices.call_site(self._launch.function)
        self._turn: Turn | None = None
        self._is_alone = False
        self._follower: Follower | None = None

    def _take_fork(
        self, fork: files.StrPath | ForkPoint, resume: object, *, is_block: bool
    ) -> None:
        """The harness has laid its parameters over the parent's. A block's are laid here."""
        from skelly.tracking.forking import ForkPoint, inherited

        if not isinstance(fork, ForkPoint):
            fork = ForkPoint.for_trial(ProjectDir(self.project_dir), fork, resume, self._params)
        self._fork = fork
        if is_block:
            parent = fork.parent_record()
            self._params, self._source = inherited(parent, self._params), None
            if self._seed is None:
                self._seed = _checked_seed(parent.provenance.get("seed"))
        if self._assignment is not None and self._fork.project.path != self.project_dir:
            raise SkellyError(
                f"A fork is made in its parent's project, {self._fork.project}, and this sweep's "
                f"is {self.project_dir}. Give the sweep that one, with --project.",
                kind="conflict",
            )
        self.project_dir = self._fork.project.path

    @property
    def parent(self) -> Parent | None:
        """The `trial_id` and `iteration` that a fork goes on from, once it has restored."""
        from skelly.folder.forks import parent_of

        return parent_of(self._target.trial.read())

    @property
    def is_owner(self) -> bool:
        """Whether this process speaks for the trial: False on ranks other than 0."""
        if self._recorder is None:
            return not ranks.is_follower()
        is_left = isinstance(self._recorder, Observer) and not self._is_done
        return not is_left and self._recorder not in runtime.stand_ins

    @property
    def already_completed(self) -> bool:
        """Whether `resume="auto"` found this work done, so writes do nothing."""
        if self._follower is not None and (self._resume == "auto" or self._reserved_id):
            return bool(self._follower.notice["is_done"])
        return self._is_done

    @property
    def params(self) -> dict[str, Any]:
        """The flattened parameters; in a resumed trial, the recorded ones too."""
        if self._follower is not None and self._resume is not None:
            recorded: dict[str, Any] = decode(self._follower.notice["params"])
            return recorded | self._params
        return dict(self._params)

    def start(self) -> Trial:
        """Begin without a block. A trial begun this way and still open is closed as interrupted."""
        from skelly.tracking.ending.crashes import CrashWatch

        previous: Trial | None = getattr(runtime.started, "trial", None)
        if previous is not None and previous is not self:
            is_seeded = previous._seed is not None and current.is_open(previous._target)
            if is_seeded and self._params.keys() - {"seed"}:
                warn(
                    "This trial's parameters were chosen while the last one, which has a seed, was "
                    "still open, so any that were drawn at random repeat from trial to trial. "
                    "Call finish() before you draw them."
                )
            if previous._attempt is not None:
                reason = "Another trial was started before finish() was called."
                previous._attempt.end_unfinished(reason)
            previous.__exit__(None, None, None)
        runtime.started.trial = self.__enter__()
        runtime.places.hold_for_thread(self._target)
        if self._attempt is not None:
            self._attempt.crash_watch = CrashWatch()
        return self

    def finish(self) -> None:
        """End a trial begun with `start()`. Calling it again does nothing."""
        self.__exit__(None, self._attempt.crash_at_finish() if self._attempt else None, None)

    def update_params(self, params: object) -> None:
        """Add parameters, or replace their values."""
        added = flatten_params(params)
        self._params |= added
        masked = secrets.masked_params(added)
        self._masked |= masked
        self._source = None  # It no longer tells what the parameters are.
        if not self.is_owner or not isinstance(self._recorder, Recorder):
            return
        self._recorder.add_params(added, masked)
        if self._provenance is not None and not same(masked, added):
            self._provenance.refresh()

    def __enter__(self) -> Trial:
        if self._recorder is not None:
            raise SkellyError(
                "This trial has been started already. Call skelly.trial(...) again for a new one, "
                "with resume= to go on with this one.",
                kind="conflict",
            )
        workers.install()  # Before any thread of ours can import a library that it wraps.
        turn = self._turn = Turn(
            ProjectDir(self.project_dir),
            self._site,
            self._masked,
            self._resume,
            {"name": self._name, "tags": self._tags, "fork": self._fork and str(self._fork.origin)},
            has_flags=self._launch.has_flags,
        )
        if not self._is_alone:
            self._follower = turn.follower(may_be_a_task=self._reserved_id is None)
        self._recorder = self._follower
        if self._follower is None:
            with turn.passing_on_failure():
                try:
                    self._begin(turn)
                except OSError as error:
                    raise SkellyError(
                        f"Cannot write to the project {self.project_dir}: {error.strerror}. Choose "
                        "another folder with --project, or mend this one.",
                        kind="io",
                    ) from None
        current.push(self._target)
        runtime.group_listeners.append(self._on_new_group)
        if self._seed is not None:
            from skelly.tracking.randomness import Loan

            self._loan = Loan(self._seed)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> bool:
        if self._on_new_group in runtime.group_listeners:
            runtime.group_listeners.remove(self._on_new_group)
        try:
            if self._attempt is not None:
                if self._fork is not None and error is None:
                    from skelly.tracking.forking import warn_if_unrestored

                    warn_if_unrestored(self._target.trial)
                self._attempt.end_by(error)
            elif self._recorder is not None:
                current.pop(self._recorder)
                alert_of_rank(self._recorder.alerts, ranks.rank(), error)
                # Each rank hears that a sharded save failed, unless it has worse news already.
                with contextlib.suppress(SkellyError) if error else contextlib.nullcontext():
                    self._recorder.finish_saves()
        finally:
            self._return_generators()
            if self._turn is not None:
                self._turn.end()
            if self._follower is not None:
                self._follower.leave(has_failed=isinstance(error, Exception))
        # The rest of a swept command would go on as if its training had finished.
        is_swallowed = self._reserved_id is not None and self._assignment is None
        return isinstance(error, Pruned) and is_swallowed

    def _on_new_group(self) -> None:
        """The script may join the other ranks only now, and this process may not be the first."""
        if self._follower is not None:
            self._follower.hear_through_group()
        elif self._turn is not None and self._attempt in runtime.running:
            own = cast("Recorder", self._recorder)
            if not ranks.is_follower():
                record_ranks(own.trial, own.journal.attempt)
            elif not self._is_alone and (follower := self._turn.late_follower(own.journal.attempt)):
                cast("OwnedAttempt", self._attempt).end(
                    "interrupted", "Rank 0's trial replaced it."
                )
                self._turn.set_aside(own.trial, follower)
                self._attempt = self._provenance = None
                self._recorder = self._follower = runtime.stand_ins[own] = follower
                current.push(follower)
                if getattr(runtime.started, "trial", None) is self:
                    runtime.places.hold_for_thread(follower)

    def _return_generators(self) -> None:
        if self._loan is not None and not self._keeps_generators:
            self._loan.end()

    def _begin(self, turn: Turn) -> None:
        secrets.announce(self._params, self._masked)
        assignment = self._assignment if self._reserved_id else None
        is_first = assignment is not None and assignment.take(
            self._launch, self._asked_id, may_go_on=self._resume is not None
        )
        point = self._assignment
        provenance = Provenance(self._launch, self._seed, point.inputs if point else None)
        trial, record = self._resumed(is_first) or self._created(provenance)
        if self._assignment is not None and not self._is_done:
            self._assignment.note_begun(trial, record.latest.number)
        self._params = {
            name: self._params[name] if self._stands_for_given(name, value) else value
            for name, value in decode(record.params).items()
        }
        number = record.latest.number
        if self._is_done:
            number += 1
            self._recorder = Observer.of(trial, number)
        else:
            self._attempt = OwnedAttempt(trial, number, before_end=provenance.finish)
            self._recorder, self._provenance = self._attempt.recorder, provenance
            provenance.begin(trial, record)
            if self._reserved_id is not None:
                self._attempt.obey_stop_file()
        turn.announce(trial, record, number, is_done=self._is_done)

    def _stands_for_given(self, name: str, recorded: object) -> bool:
        return name in self._masked and same(recorded, self._masked[name])

    def _created(self, provenance: Provenance) -> tuple[TrialDir, Record]:
        record = Record.new(Attempt.new(1, liveness.this_process()))
        record.name = self._name
        give_tags(record, self._tags)
        record.params, record.launch = encode(self._masked), self._launch.encoded()
        if script := record.launch.script:
            record.launch.script = runtime.original_path(script)
        record.provenance = provenance.published
        record.id = self._reserved_id or record.id
        if self._assignment is not None and self._reserved_id is not None:
            self._assignment.describe(record)
        if self._fork is not None:
            return self._fork.create_trial(record), record
        return ProjectDir(self.project_dir).create_trial(record), record

    def _resumed(self, is_assigned_anew: bool) -> tuple[TrialDir, Record] | None:
        project = ProjectDir(self.project_dir)
        if self._assignment is not None and self._reserved_id and not is_assigned_anew:
            return self._continued(self._assignment.trial, even_if_done=True)
        if self._reserved_id is not None:
            reserved = project.trial(self._reserved_id)
            if not reserved.path.exists():
                return None
            return self._done([reserved]) or self._continued(reserved)
        if self._resume is None:
            return None
        from skelly.tracking import resuming

        if self._resume != "auto":
            return self._continued(resuming.locate(project, self._resume, in_block=True))
        candidates = resuming.earlier_trials(
            project,
            self._launch,
            self._given(),
            fresh_code=self._fresh_code,
            start=self._fork.start if self._fork else None,
        )
        if done := self._done(candidates):
            return done
        for trial in candidates:
            with contextlib.suppress(resuming.TrialBusy):
                return self._continued(trial)
        return None

    def _given(self) -> Given:
        from skelly.folder.earlier_forms import Given

        return Given(self._masked, self._source)

    def _done(self, candidates: list[TrialDir]) -> tuple[TrialDir, Record] | None:
        for trial in candidates:
            if (record := trial.read()).is_done:
                self._is_done = True
                return trial, record
        return None

    def _continued(self, trial: TrialDir, *, even_if_done: bool = False) -> tuple[TrialDir, Record]:
        from skelly.tracking import resuming

        self.project_dir = ProjectDir.of(trial).path
        is_auto = self._resume == "auto" or self._reserved_id is not None
        record = resuming.claim_attempt(
            trial,
            self._given(),
            allow_changes=self._allow_changes,
            unless_done=is_auto and not even_if_done,
        )
        if record.launch.command:
            from skelly.folder.swept_values import reconcile

            with trial.updating() as record:
                reconcile(record, record.latest.changed_params)
        if self._name is not None or self._tags:
            with trial.updating() as record:
                relabel(record, name=self._name or None, add=self._tags)
        return trial, record


def followed_dir(trial: Trial) -> Path | None:
    """Return the directory of rank 0's trial, if this rank follows that and has heard where."""
    return trial.dir if trial._follower is not None and trial._follower.has_heard else None


def opened_from(site: str, trial: Trial) -> Trial:
    """Return a trial that ranks match by this place in the script, wherever each starts it."""
    trial._site = site
    return trial


def alone(trial: Trial) -> Trial:
    """Return a trial that this process will own, whatever its rank, without waiting for another."""
    trial._is_alone = True
    return trial


def finish_watched(trial: Trial, watch: CrashWatch | None) -> None:
    """End a trial as `finish` does, by any exception that is passing through the caller."""
    if trial._attempt is not None:
        trial._attempt.crash_watch = watch
    trial.finish()


def end_as(trial: Trial, status: Status, reason: str | None) -> None:
    """End a trial with a status that no exception implies."""
    if trial._attempt is not None:
        trial._attempt.end(status, reason, is_news=False)
    trial.__exit__(None, None, None)


@contextlib.contextmanager
def generators_kept(trial: Trial) -> Iterator[None]:
    """Let what follows a trial in this block draw on from its seed, before the caller's return."""
    trial._keeps_generators = True
    try:
        yield
    finally:
        trial._keeps_generators = False
        trial._return_generators()


def _checked_seed(seed: Any) -> int | None:
    if seed is None:
        return None
    if isinstance(seed, bool) or not isinstance(seed, numbers.Integral) or int(seed) < 0:
        raise SkellyError(f"seed must be a whole number, 0 or more, not {brief(seed)}.")
    return int(seed)
