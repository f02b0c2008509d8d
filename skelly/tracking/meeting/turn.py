"""`Turn`: one opening of a trial, which every rank of a launch comes to."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from skelly.base.messages import warn
from skelly.base.text import first_few
from skelly.base.values import decode, encode
from skelly.errors import SkellyError, UsageError
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import Record
from skelly.folder.trial_dir import TrialDir
from skelly.tracking import notices, ranks, runtime
from skelly.tracking.process.places import Address

# Only other ranks than 0 load it.
if TYPE_CHECKING:
    from skelly.tracking.meeting.following import Follower

_TELL_EARLY = (
    "Tell skelly of the ranks before the trial starts: join the process group first, or set "
    "WORLD_SIZE and RANK, of which srun and mpirun need only the first."
)


class Turn:
    """Decides whether this process owns the trial or follows rank 0, and tells the other ranks.

    Args:
        site: Where the script opens it, from `notices.call_site`.
        given: This process's parameters, masked.
        resume: What the trial was asked to resume. The harness has made it a `TrialDir`.
        asked: The trial's other arguments that tell one trial from another, such as its name.
        has_flags: Whether the parameters came from a command line that skelly parsed.
    """

    def __init__(
        self,
        project: ProjectDir,
        site: str,
        given: Mapping[str, Any],
        resume: object,
        asked: Mapping[str, str | list[str] | None],
        *,
        has_flags: bool,
    ) -> None:
        if resume is not None and (named := _trial_at(resume)):
            project = ProjectDir.of(named)
        self._project, self._given, self._resume = project, dict(given), resume
        self._asked = {**asked, "resume": _text(resume)}
        self._topic, self._has_flags = notices.next_topic(site), has_flags

    def follower(self, *, may_be_a_task: bool) -> Follower | None:
        """Return what this process follows rank 0 with, or None if it owns its trial."""
        if ranks.is_follower() and not ranks.is_declared():
            return self._following_member()
        if ranks.is_follower():
            follower = self._new_follower(self._seat(), _inherited())
            follower.begin()
            return follower
        is_unsure = may_be_a_task and not ranks.is_distributed() and ranks.task_number()
        return self._following_task() if is_unsure and self._resume is not None else None

    def _following_member(self) -> Follower | None:
        """A group may hold an ensemble, so only the same request as rank 0's shares its trial."""
        from skelly.tracking.meeting.differences import is_seed

        seat, rank = self._seat(), ranks.rank()
        notice = seat.wait(afresh=notices.is_first(self._topic))
        if not notice:
            warn(
                f"Rank {rank} keeps a trial of its own, as rank 0 has opened none at this line. If "
                "they are to share one, set WORLD_SIZE, or call torch.distributed.barrier() first."
            )
        elif not (unlike := self._unlike(notice)):
            follower = self._new_follower(seat)
            follower.accept(notice)
            return follower
        elif all(map(is_seed, unlike)):
            warn(
                f"Rank {rank} keeps a trial of its own, as it has another seed than rank 0. If the "
                "ranks train one model, set WORLD_SIZE, or give them one seed and reseed inside "
                "the trial. If not, give each trial its own name."
            )
        runtime.kept_apart.add(self)
        return None

    def _unlike(self, notice: notices.Notice) -> list[str]:
        """Name what this process has asked for, and rank 0 has not."""
        from skelly.tracking.meeting.differences import unshared

        # A logger's copy resumes its trial if rank 0 has made that by now, and starts it if not.
        if "trial" in notice and self._asked["resume"] == notice["trial"]:
            return []
        found = [name for name, value in self._asked.items() if notice["asked"][name] != value]
        if not notices.is_about(notice, self._project):
            found = ["project"]
        return found + unshared(decode(notice["given"]), self._given)

    def end(self) -> None:
        """Be a rank again, if this trial was kept apart from rank 0's."""
        runtime.kept_apart.discard(self)

    def _following_task(self) -> Follower | None:
        """Tasks that will join a group only inside the trial did so before, if it is resumed."""
        seat = self._seat()
        notice, follower = seat.wait(), self._new_follower(seat)
        if not notice or not notice.get("was_ranked") or self._unlike(notice):
            return None
        follower.accept(notice)
        return follower

    def _seat(self) -> notices.Seat:
        return notices.Seat.take(self._project, self._topic)

    def _new_follower(
        self, seat: notices.Seat, inherited: tuple[TrialDir, int] | None = None
    ) -> Follower:
        from skelly.tracking.meeting.following import Follower

        expected = self._resume if isinstance(self._resume, TrialDir) else None
        return Follower(seat, self._given, expected, inherited, is_from_flags=self._has_flags)

    @contextlib.contextmanager
    def passing_on_failure(self) -> Iterator[None]:
        """Let the other ranks stop for the same reason, if the trial cannot start."""
        try:
            yield
        except SkellyError as error:
            self._post({"error": str(error), "kind": error.kind})
            self.end()
            raise
        except BaseException:
            self.end()
            raise

    def announce(self, trial: TrialDir, record: Record, attempt: int, *, is_done: bool) -> None:
        """As the owner, say which trial this is."""
        if not is_done:
            record_ranks(trial, attempt)
        self._post(
            {
                "trial": str(trial),
                "is_in_project": ProjectDir.of(trial).path == self._project.path,
                "attempt": attempt,
                "is_done": is_done,
                "was_ranked": any(each.ranks > 1 for each in record.attempts),
                "params": dict(record.params),
            }
        )

    def _post(self, content: notices.Notice) -> None:
        content = content | {"asked": self._asked, "given": encode(self._given)}
        is_awaited = ranks.is_distributed() or ranks.task_number() == 0
        notices.post(self._project, self._topic, content, is_awaited=is_awaited)

    def late_follower(self, own_attempt: int) -> Follower | None:
        """As an owner that has turned out not to be rank 0, return what to follow that with."""
        seat, rank = self._seat(), ranks.rank()
        notice, follower = seat.wait(afresh=True), self._new_follower(seat)
        if not notice or "trial" not in notice:
            warn(f"Rank {rank} keeps a trial of its own, as rank 0 has none here. {_TELL_EARLY}")
            runtime.kept_apart.add(self)
            return None
        if unlike := self._unlike(notice):
            warn(
                f"Rank {rank} keeps a trial of its own, as it differs from rank 0 in "
                f"{first_few(unlike)}. If the ranks train one model, neither trial describes it."
            )
            runtime.kept_apart.add(self)
            return None
        if own_attempt > 1 or notice["attempt"] > 1:
            raise UsageError(
                f"Rank {rank} and rank 0 began different trials before they joined a process "
                f"group, and one of those was resumed. {_TELL_EARLY}",
                kind="conflict",
            )
        follower.accept(notice)
        return follower

    def set_aside(self, own: TrialDir, follower: Follower) -> None:
        """Take a trial that rank 0's has replaced out of the project, keeping what it holds."""
        aside = self._project.launches / own.id
        aside.parent.mkdir(exist_ok=True)
        os.rename(own, aside)
        warn(
            f"Rank {ranks.rank()} began a trial before it joined a process group, and now follows "
            f"{follower.dir.name}. Its own is moved to {aside}, so any path that it has taken from "
            f"trial_dir() is stale. {_TELL_EARLY}"
        )


def record_ranks(trial: TrialDir, attempt: int) -> None:
    """Note how many ranks an attempt has, if there are several."""
    if ranks.is_distributed():
        with contextlib.suppress(OSError), trial.updating() as record:
            record.attempt(attempt).ranks = ranks.world_size()


def _trial_at(resume: Any) -> TrialDir | None:
    """A directory may lie in another project than the one given, which need not exist."""
    from skelly.folder.references import KEYWORDS, trial_at

    return None if resume in ("auto", *KEYWORDS) else trial_at(resume)


def _text(resume: object) -> str | None:
    return None if resume is None else str(resume)


def _inherited() -> tuple[TrialDir, int] | None:
    """Return the trial of a parent that may be rank 0, and has started this rank by hand."""
    role, number, folder = Address.parse(runtime.places.parent.address)
    is_by_hand = not ranks.is_elastic() and ranks.parent_process() is None
    is_known = role in ("guest", "observer") and number.isdigit()
    return (TrialDir(folder), int(number)) if is_by_hand and is_known else None
