"""What the driver needs of a back end."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple, Protocol

from skelly.sweep.work import Job


class Exit(NamedTuple):
    """A job's end. Whether the work is done is for the trial's own status to say.

    Attributes:
        reason: Why the process did not succeed, in a line, or None if it did.
        lost: Whether its machine went away. It is then run again without spending a retry.
    """

    trial_id: str
    reason: str | None = None
    lost: bool = False


class Backend(Protocol):
    """Runs jobs. Each back end is built as `Class(project, options)`.

    By the time it reports an exit, the trial's directory in the driver's project is whole, and
    does not read as running. The driver prunes with that directory's `ask_to_stop`.

    Attributes:
        capacity: How many jobs to hand over at a time.
    """

    capacity: int

    def recover(self) -> set[str]:
        """Return the trial ids of an earlier driver's jobs that `wait` will report on."""

    def submit(self, jobs: Sequence[Job]) -> None:
        """Start or queue jobs."""

    def wait(self, timeout_s: float) -> list[Exit]:
        """Return the jobs that have ended since the last call, waiting at most this long."""

    def close(self, recovered: Collection[str] = ()) -> None:
        """Stop its own jobs, and an earlier driver's for these trials, leaving them resumable."""
