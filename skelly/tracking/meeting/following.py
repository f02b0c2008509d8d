"""`Follower`: a trial as a rank other than 0 has it."""

from __future__ import annotations

import _thread
import contextlib
import os
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from skelly.base.messages import print_error, warn
from skelly.base.values import decode
from skelly.errors import SkellyError, UsageError
from skelly.folder import notes
from skelly.folder.project_dir import ProjectDir
from skelly.folder.trial_dir import TrialDir
from skelly.tracking import ranks, runtime
from skelly.tracking.meeting.differences import Differences, compare
from skelly.tracking.notices import PATIENCE_S, POLL_S, Notice, Seat
from skelly.tracking.recorder import Observer

_WAIT_S = 600.0
_WATCH_S = 0.5
_GIVE_THE_SAME = (
    "Ranks share one trial, so give them the same values, and work out inside the trial what is "
    "meant to differ. Independent tasks get a trial each if WORLD_SIZE is not set."
)


class Follower(Observer):
    """Learns its trial from rank 0, and never goes on in silence with other parameters.

    A rank that asks nothing of the trial need not hear from rank 0 at all, which may be slow to
    start, or on a disk of its own. A thread then listens on.

    Args:
        given: This rank's parameters, masked.
        expected: The trial that this rank has read recorded parameters from.
        inherited: The trial and attempt of the process that started this one, as a last resort.
        is_from_flags: Whether they came from a command line. What a script works out for each rank
            may be meant to differ.
    """

    def __init__(
        self,
        seat: Seat,
        given: Mapping[str, Any] | None = None,
        expected: TrialDir | None = None,
        inherited: tuple[TrialDir, int] | None = None,
        *,
        is_from_flags: bool = False,
    ) -> None:
        super().__init__(f"rank:0:{seat}", self._visible_place)
        self._seat, self._given = seat, dict(given or {})
        self._expected, self._inherited = expected, inherited
        self._is_from_flags = is_from_flags
        self._rank = ranks.rank() or ranks.task_number() or 0
        self._notice: Notice | None = None
        self._problem: SkellyError | None = None
        self._opened_at = time.monotonic()
        self._is_rank = ranks.is_follower()
        self._has_left = threading.Event()
        self._interrupting, self._pid = threading.Lock(), os.getpid()

    def begin(self) -> None:
        """Give rank 0 a moment to speak, and else listen in the background."""
        self._seat.wait(lambda: self._look() or self._look_alike())
        if self._notice is None:
            threading.Thread(target=self._listen, name="skelly-rank", daemon=True).start()

    def hear_through_group(self) -> None:
        """Ask the process group that has just formed, which needs no shared disk."""
        self._is_rank, self._rank = True, ranks.rank()
        if self._notice is None:
            self._seat.wait(lambda: self._look() or self._look_alike(), afresh=True)

    def leave(self, *, has_failed: bool) -> None:
        """Stop listening. Raise if what was heard meanwhile stops this rank."""
        if os.getpid() != self._pid or self._has_left.is_set():
            return
        with self._interrupting:
            self._has_left.set()
        if self._problem is not None:
            raise self._problem from None
        self._forget_if_inherited()
        if has_failed:
            return
        if not self._look() and not self._look_alike() and self._inherited is None:
            warn(f"{self._silence()} What this rank logged is not recorded.", key="silence")
        elif not self._is_rank and not self.notice["is_done"]:
            warn(
                f"Task {self._rank} followed trial {self.dir.name}, which had run on several "
                "ranks, but joined no process group. What it logged is not recorded."
            )

    def _forget_if_inherited(self) -> None:
        """A rank that rank 0 started inside this trial must not take it for the next one's too."""
        if self._notice and runtime.places.parent.address.endswith(f":{self._notice['trial']}"):
            runtime.places.adopt("", "")

    @property
    def has_heard(self) -> bool:
        """Whether rank 0 has said which trial this is."""
        return self._notice is not None

    @property
    def notice(self) -> Notice:
        """What rank 0 said of the trial. Asking waits for that."""
        if self._problem is not None:
            raise self._problem
        deadline = time.monotonic() + _WAIT_S
        while not (found := self._look()):
            is_overdue = time.monotonic() > self._opened_at + PATIENCE_S
            if is_overdue and (found := self._last_resort()):
                break
            if time.monotonic() > deadline:
                raise SkellyError(self._silence(), kind="no_trial")
            if is_overdue:
                waiting = f"It waits for up to {_WAIT_S / 60:.0f} minutes."
                warn(f"{self._silence()} {waiting}", key=f"waiting at {self._seat}")
            time.sleep(_WATCH_S if is_overdue else POLL_S)
        return found

    @property
    def dir(self) -> Path:
        """The trial's directory, which this machine may not see."""
        return self._seat.trial_of(self.notice).path

    def artifact(self, source: Any, name: str | None) -> Path:
        """Return where rank 0 puts this artifact."""
        return Observer.of(*self._named_place()).artifact(source, name)

    def save_checkpoint(self, state: Any, iteration: Any, *options: Any) -> Path:
        """Do as any observer does. Only sharded state needs a disk that rank 0 shares."""
        from skelly.tracking.checkpoints.saves import Saves

        self._saves = self._saves or Saves(self._named_place, None, self.alerts)
        return super().save_checkpoint(state, iteration, *options)

    def _named_place(self) -> tuple[TrialDir, int]:
        """Return the place for a call that need only name a file, and is not worth a long wait."""
        if self._problem or self._look() or self._look_alike() or self._inherited:
            return _refreshed(TrialDir(self.dir)), self.notice["attempt"]
        warn(f"{self._silence()} The paths that it is given name no real trial.", key="no name")
        return self._seat.project.trial("unknown"), 0

    def differences(self, notice: Notice) -> Differences:
        """Compare this rank's parameters with those that rank 0 was given."""
        return compare(decode(notice["given"]), self._given, self._rank)

    def accept(self, notice: Notice) -> Notice:
        """Take a notice's trial for this rank's, or raise why it cannot be."""
        if "error" in notice:
            raise SkellyError(
                f"Rank 0 could not start the trial: {notice['error']}", kind=notice["kind"]
            )
        trial, found = self._seat.trial_of(notice), self.differences(notice)
        if self._expected is not None and self._expected.id != trial.id:
            raise UsageError(
                f"Rank {self._rank} was told to resume {self._expected.id}, and rank 0 runs "
                f"{trial.id}. Give every rank the same trial, by its id.",
                kind="conflict",
            )
        said = f"Rank {self._rank} was given other parameters than rank 0: {found}."
        if found.settings or found.doubtful:
            _note(trial, notice, said, str(found))
        if found.settings and self._is_from_flags:
            raise UsageError(f"{said} {_GIVE_THE_SAME}", kind="conflict")
        if found.settings or found.doubtful:
            warn(f"{said} The trial records rank 0's.")
        self._notice = notice
        if trial.exists():
            self.address = Observer.of(trial, notice["attempt"]).address
            if found.settings:
                title = "The ranks have different parameters"
                self.alerts.alert(title, f"{said} {_GIVE_THE_SAME}", "error")
        return notice

    def _look(self, *, in_store: bool = True) -> Notice | None:
        if self._notice is None and (found := self._seat.look(in_store=in_store)):
            self.accept(found)
        return self._notice

    def _look_alike(self) -> Notice | None:
        """A script may open its trial on one line for rank 0, and on another for the rest."""
        others = self._seat.from_other_lines()[::-1]
        return next((each for each in others if not self.differences(each).settings), None)

    def _last_resort(self) -> Notice | None:
        if found := self._look_alike():
            self._seat.sign(found)
        elif self._inherited is not None:
            trial, attempt = self._inherited
            found = {"trial": str(trial), "is_in_project": False, "attempt": attempt}
            found |= {"given": {}, "params": {}, "is_done": False}
        else:
            return None
        warn(
            f"Rank 0 opened no trial at the line where rank {self._rank} did, so that rank takes "
            f"{TrialDir(found['trial']).id} for its trial. Open it at the same line on every rank."
        )
        return self.accept(found)

    def _listen(self) -> None:
        while self._notice is None and not self._has_left.wait(_WATCH_S):
            try:
                self._look(in_store=False)  # The store's connection is the main thread's.
            except SkellyError as problem:
                with self._interrupting:
                    if not self._has_left.is_set():
                        self._problem = problem
                        print_error(str(problem))
                        _thread.interrupt_main()
                return

    def _silence(self) -> str:
        said = f"Rank {self._rank} has not heard of its trial from rank 0."
        if others := self._seat.from_other_lines():
            other = others[-1]
            return (
                f"{said} That opened {TrialDir(other['trial']).id} at another line of the script, "
                f"with other parameters: here {self.differences(other)}."
            )
        if self._seat.has_store():
            return f"{said} That is in its process group, and has opened no trial at this line."
        return (
            f"{said} That may not have reached this line of the script, may have another project "
            f"than {self._seat.project} or another MASTER_ADDR or MASTER_PORT, or may be on a "
            "machine that does not share that folder."
        )

    def _visible_place(self) -> tuple[TrialDir, int]:
        notice, deadline = self.notice, time.monotonic() + PATIENCE_S
        while not (trial := _refreshed(self._seat.trial_of(notice))).exists():
            if time.monotonic() > deadline:
                raise SkellyError(
                    f"Rank {self._rank} cannot see {trial}, where rank 0 keeps the trial. To "
                    "restore a checkpoint or save a sharded one, put the project on a filesystem "
                    "that every machine shares.",
                    kind="no_trial",
                )
            time.sleep(POLL_S)
        return trial, notice["attempt"]


def _refreshed(trial: TrialDir) -> TrialDir:
    """Make an NFS client forget that the trial was missing."""
    if not trial.exists():
        with contextlib.suppress(OSError):
            os.listdir(ProjectDir.of(trial).trials)
    return trial


def _note(trial: TrialDir, notice: Notice, text: str, gist: str) -> None:
    """Keep a message with the trial, since few read the output of other ranks."""
    with contextlib.suppress(OSError, SkellyError):
        is_running = trial.exists() and not notice["is_done"]
        if is_running and not any(gist in note.text for note in notes.read_notes(trial)):
            notes.add_note(trial, notes.checked_text(text))
