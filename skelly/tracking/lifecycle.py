"""`Trial`: what `skelly.trial(...)` returns, and what the harness runs a function in."""

from __future__ import annotations

import contextlib
import itertools
import numbers
import os
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any

from skelly.base import files, mounts, secrets, settings
from skelly.base.params import dataclass_marks, flatten_params
from skelly.base.text import brief, storable
from skelly.base.values import decode, encode, same
from skelly.errors import SkellyError, warn
from skelly.folder import liveness
from skelly.folder.launch import Launch
from skelly.folder.names import TRIALS
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import Attempt, Record, Status
from skelly.folder.trial_dir import TrialDir
from skelly.tracking import crashes, current, ranks, resuming
from skelly.tracking.handle import TrialHandle, masked_launch, record_params
from skelly.tracking.launch import block_launch
from skelly.tracking.ownership import OwnedAttempt, create_trial
from skelly.tracking.provenance.capture import Provenance
from skelly.tracking.recorder import Pruned

if TYPE_CHECKING:
    from skelly.tracking.randomness import Loan

_turns = itertools.count()
_started_without_block = threading.local()


class Trial(TrialHandle):
    """One trial. Use it as a `with` block, or call `start()` and `finish()`.

    Attributes:
        project_dir: The project's absolute path.
        already_completed: Whether `resume="auto"` found this work done, so writes do nothing.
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
        launch: Mapping[str, Any] | None = None,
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
        settings.check_switches()
        self.project_dir = ProjectDir(project).path
        self.already_completed = False
        self._source, self._params = params, flatten_params(params)
        self._seed = _checked_seed(seed)
        if self._seed is not None:
            self._params.setdefault("seed", self._seed)
        self._resume, self._allow_changes = resume, allow_changes
        self._reserved_id = reserved_id
        secrets.masked_argv(sys.argv)  # A secret from a flag may be a parameter of another name.
        self._masked = secrets.masked_params(self._params)
        self._launch = masked_launch(_plain(launch or block_launch()))
        if marks := dataclass_marks(params):
            self._launch.setdefault("dataclasses", marks)
        self._name = None if name is None else _label(name)
        self._tags = [_label(tag) for tag in ([tags] if isinstance(tags, str) else tags or ())]
        self._provenance: Provenance | None = None
        self._attempt: OwnedAttempt | None = None
        self._loan: Loan | None = None
        self._keeps_generators = False
        self._is_owner = not ranks.is_follower()

    @property
    def is_owner(self) -> bool:
        """Whether this process speaks for the trial: False on ranks other than 0."""
        return self._is_owner

    @property
    def params(self) -> dict[str, Any]:
        """The flattened parameters; in a resumed trial, the recorded ones too."""
        return dict(self._params)

    def start(self) -> Trial:
        """Begin without a block. A trial begun this way and still open is closed as interrupted."""
        previous: Trial | None = getattr(_started_without_block, "trial", None)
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
        _started_without_block.trial = self.__enter__()
        current.hold_for_thread(self._target)
        if self._attempt is not None:
            self._attempt.crash_watch = crashes.CrashWatch()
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
        if self._recorder is None or not self.is_owner or self.already_completed:
            return
        secrets.announce(added, masked)
        record_params(self.dir, masked)
        if self._provenance is not None and not same(masked, added):
            self._provenance.refresh()

    def __enter__(self) -> Trial:
        if self._recorder is not None:
            raise SkellyError(
                "This trial has been started already. Call skelly.trial(...) again for a new one, "
                "with resume= to go on with this one."
            )
        turn = next(_turns) if ranks.is_distributed() else None
        if self.is_owner:
            try:
                self._begin(turn)
            except OSError as error:
                raise SkellyError(
                    f"Cannot write to the project {self.project_dir}: {error.strerror}. Choose "
                    "another folder with --project, or mend this one."
                ) from None
        else:
            # Where rank 0 starts the other ranks itself, as in Lightning, they inherit its trial.
            inherited = None if "TORCHELASTIC_RUN_ID" in os.environ else current.inherited_address()
            self._recorder = current.join(inherited or f"rank:{turn}:{self.project_dir}")
        current.push(self._target)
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
        try:
            if self._attempt is not None:
                self._attempt.end_by(error)
            elif self._recorder is not None:
                current.pop(self._recorder)
        finally:
            self._return_generators()
        return isinstance(error, Pruned) and self._reserved_id is not None

    def _return_generators(self) -> None:
        if self._loan is not None and not self._keeps_generators:
            self._loan.end()

    def _begin(self, turn: int | None) -> None:
        mounts.is_shared(self.project_dir)  # A bad switch is refused before anything is made.
        secrets.announce(self._params, self._masked)
        provenance = Provenance(self._launch, self._seed)
        trial_dir, record = self._resumed() or self._created(provenance)
        self._params = {
            name: self._params[name] if self._stands_for_given(name, value) else value
            for name, value in decode(record.params).items()
        }
        number = record.latest.number
        if self.already_completed:
            number += 1
            self._recorder = current.join(f"observer:{number}:{trial_dir}")
        else:
            self._attempt = OwnedAttempt(trial_dir, number)
            self._recorder, self._provenance = self._attempt.recorder, provenance
            self._attempt.before_end.append(provenance.finish)
            provenance.begin(trial_dir, record)
            if self._reserved_id is not None:
                self._attempt.obey_stop_file()
        if turn is not None:
            ranks.announce(trial_dir, number, turn)

    def _stands_for_given(self, name: str, recorded: object) -> bool:
        return name in self._masked and same(recorded, self._masked[name])

    def _created(self, provenance: Provenance) -> tuple[Path, Record]:
        record = Record.new(Attempt.new(1, liveness.this_process()))
        record.name, record.tags = self._name, list(dict.fromkeys(self._tags))
        record.params, record.launch = encode(self._masked), Launch(encode(self._launch))
        record.provenance = provenance.at_start
        record.id = self._reserved_id or record.id
        return create_trial(self.project_dir, record), record

    def _resumed(self) -> tuple[Path, Record] | None:
        if self._reserved_id is not None:
            reserved = self.project_dir / TRIALS / self._reserved_id
            return (
                self._done([reserved]) or self._continued(reserved) if reserved.exists() else None
            )
        if self._resume is None:
            return None
        if self._resume != "auto":
            return self._continued(resuming.locate(self.project_dir, self._resume))
        candidates = resuming.same_work(self.project_dir, self._launch, self._masked, self._source)
        if done := self._done(candidates):
            return done
        for trial_dir in candidates:
            with contextlib.suppress(resuming.TrialBusy):
                return self._continued(trial_dir)
        return None

    def _done(self, candidates: list[Path]) -> tuple[Path, Record] | None:
        for trial_dir in candidates:
            if (record := TrialDir(trial_dir).read()).is_done:
                self.already_completed = True
                return trial_dir, record
        return None

    def _continued(self, trial_dir: Path) -> tuple[Path, Record]:
        self.project_dir = trial_dir.parents[1]
        is_auto = self._resume == "auto" or self._reserved_id is not None
        record = resuming.begin_attempt(
            trial_dir,
            self._masked,
            allow_changes=self._allow_changes,
            unless_done=is_auto,
            source=self._source,
        )
        if self._name is not None or self._tags:
            with TrialDir(trial_dir).updating() as record:
                record.name = self._name or record.name
                record.tags = list(dict.fromkeys([*record.tags, *self._tags]))
        return trial_dir, record


def end_as(trial: Trial, status: Status, reason: str | None) -> None:
    """End a trial with a status that no exception implies."""
    if trial._attempt is not None:
        trial._attempt.end(status, reason)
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


def _label(text: object) -> str:
    return storable(secrets.scrub(str(text)))


def _plain(launch: Mapping[str, Any]) -> dict[str, Any]:
    """Inside a list, a mapping becomes plain values without being flattened."""
    plain: dict[str, Any] = flatten_params({"launch": [launch]})["launch"][0]
    return plain
