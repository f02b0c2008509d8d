"""Noticing, at a save, that a script numbers its rows and its checkpoints differently."""

from __future__ import annotations

import itertools
from pathlib import Path

from skelly.errors import warn
from skelly.store.checkpoint_records import CheckpointRecord
from skelly.store.journal import Row, rows_backwards
from skelly.store.trial_file import Mode
from skelly.values import decode

_RECENT_ROWS = 200


def warn_if_out_of_step(
    journal: Path, record: CheckpointRecord, previous: CheckpointRecord | None, mode: Mode | None
) -> None:
    """Warn if the latest rows are counted otherwise than the checkpoint just saved.

    Args:
        journal: That of the process which saved it.
        previous: The checkpoint that this process saved before.
        mode: The direction of the checkpoint's monitor.
    """
    recent = _recent_rows(journal, record.iteration)
    ahead = _row_ahead(recent, record.iteration)
    if ahead and mode and _is_best_so_far(journal, record, mode):
        return
    if row := ahead or _row_behind(recent, record, previous, journal.name):
        warn(
            f"The checkpoint of iteration {record.iteration} is saved after a row of iteration "
            f"{row['iteration']}, so rows and checkpoints seem to be counted differently. Where "
            "it is unclear which weights scored a value, no checkpoint is named for it. Give "
            "metric() and save_checkpoint() the same iteration, such as the step.",
            key=f"out of step {journal.parent}",
        )


def _recent_rows(journal: Path, iteration: int) -> list[Row]:
    """Return the latest rows, newest first, back to the second iteration that is not this one."""
    recent, others = [], set()
    for row in itertools.islice(rows_backwards(journal, None), _RECENT_ROWS):
        recent.append(row)
        others |= {row["iteration"]} - {iteration}
        if len(others) == 2:
            break
    return recent


def _row_ahead(recent: list[Row], iteration: int) -> Row | None:
    """Return a row past the checkpoint's iteration, if it is more than a side note."""
    others = [row for row in recent if row["iteration"] != iteration]
    if not others or (latest := others[0])["iteration"] < iteration:
        return None
    own = [row for row in recent if row["iteration"] == iteration]
    if own and recent[0] is own[0]:
        # The same metrics at a lower number are a loop that starts again, as for the next fold.
        names = {name for row in recent[: recent.index(latest)] for name in row["values"]}
        return latest if names.isdisjoint(latest["values"]) else None
    earlier = next((row for row in others if row["iteration"] != latest["iteration"]), None)
    is_repeated = own and not own[0]["values"].keys().isdisjoint(latest["values"])
    return (
        latest if is_repeated or not own or (earlier or own[0])["iteration"] > iteration else None
    )


def _row_behind(
    recent: list[Row], record: CheckpointRecord, previous: CheckpointRecord | None, journal: str
) -> Row | None:
    """Return a row since the last save that has not even reached that save's iteration."""
    if previous is None or record.lines.get(journal) == previous.lines.get(journal) or not recent:
        return None
    is_behind = max(row["iteration"] for row in recent) < previous.iteration < record.iteration
    return recent[0] if is_behind else None


def _is_best_so_far(journal: Path, record: CheckpointRecord, mode: Mode) -> bool:
    """A script may keep its best weights in memory, and save them later."""
    sign = 1 if mode == "min" else -1
    rows = rows_backwards(journal, None)
    values = (decode(row["values"].get(record.monitor or "")) for row in rows)
    scores = (sign * value for value in values if isinstance(value, int | float))
    is_latest = next(scores, None) == sign * (record.value or 0)
    return not is_latest and not any(score < sign * (record.value or 0) for score in scores)
