"""`reopen`: writing to a trial that this process does not run."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator

from skelly.base import files
from skelly.errors import SkellyError
from skelly.folder.history import RowHistory
from skelly.folder.trial_dir import TrialDir
from skelly.tracking import current, ranks
from skelly.tracking.background import Indexer, Keeper
from skelly.tracking.evaluating.evaluator import Evaluator, Onlooker, runs_elsewhere
from skelly.tracking.handle import TrialHandle
from skelly.tracking.handover import workers


@contextlib.contextmanager
def reopen(
    trial_dir: files.StrPath, *, replace: Iterable[str] | str | None = None
) -> Iterator[TrialHandle]:
    """Add rows, artifacts and parameters to a trial, leaving its status and times alone.

    Use it as a `with` block. With `as`, it gives an object with a trial's methods. The trial may
    be running, on any machine. `keep_last` then spares the checkpoint that the block has
    restored, or until then those that the trial had as it opened, from the last one scored on.

    Args:
        trial_dir: The trial's directory, such as `Project("proj").trial("best").dir`.
        replace: Metrics to correct. Once the block ends cleanly, the values that it logged for
            them replace the earlier ones at the same iterations.
    """
    from skelly.folder.references import trial_at
    from skelly.tracking.correcting.block import checked_names
    from skelly.tracking.randomness import Loan

    names = [] if replace is None else checked_names(replace)
    stored = trial_at(trial_dir)
    if stored is None:
        raise SkellyError(
            f"{files.absolute(trial_dir)} is not a trial's directory. Pass one such as "
            "skelly.Project('proj').trial('best').dir.",
            kind="no_trial",
        )
    record = stored.read()
    attempt = RowHistory.of(stored, record).attempt
    if (monitored := record.monitors.keys() & names) and runs_elsewhere(stored):
        raise SkellyError(
            f"Trial {stored.id} is running on another machine, and chooses its best checkpoint by "
            f"{min(monitored)!r}. Replace that metric once it has ended.",
            kind="busy",
        )
    workers.install()
    with contextlib.ExitStack() as stack:
        recorder: current.Target
        if ranks.is_follower():
            recorder = Onlooker(stored, attempt)
        else:
            recorder = stack.enter_context(_writing_to(stored, attempt, names))
        current.push(recorder)
        stack.callback(current.pop, recorder)
        stack.callback(Loan(None).end)
        yield TrialHandle(recorder)


@contextlib.contextmanager
def _writing_to(stored: TrialDir, attempt: int, replace: list[str]) -> Iterator[Evaluator]:
    from skelly.tracking.correcting.block import replacing

    if not os.access(stored, os.W_OK):
        raise SkellyError(
            f"Cannot reopen {stored}: it is read-only. Reopen a writable copy.", kind="io"
        )
    indexer, opener = Indexer(stored), os.getpid()
    indexer.start()
    try:
        if replace:
            with replacing(stored, attempt, replace) as corrector, _kept(corrector):
                yield corrector
        else:
            with _kept(Evaluator.for_guest(stored, attempt, reopened=True)) as recorder:
                yield recorder
    finally:
        if os.getpid() == opener:
            indexer.finish()


@contextlib.contextmanager
def _kept(recorder: Evaluator) -> Iterator[Evaluator]:
    """Keep a recorder's rows flowing to the disk and its checkpoints there, then close it."""
    keeper, opener = Keeper(recorder), os.getpid()
    keeper.start()
    try:
        recorder.hold_checkpoints()
        yield recorder
    finally:
        if os.getpid() == opener:
            keeper.stop()
            recorder.close()
    if recorder.rows.lost_rows:
        raise SkellyError(
            f"{recorder.rows.lost_rows:,} row(s) could not be written to {recorder.trial}. Free "
            "some space, then log them again.",
            kind="io",
        )
