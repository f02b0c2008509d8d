"""Noticing, at a save, that a script numbers its rows and its checkpoints differently.

This only warns, and sees only the journal's end. `postprocess.timeline` decides, from all the rows,
which checkpoint is named for a value.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from skelly.base.messages import warn
from skelly.base.metric_names import Mode
from skelly.base.values import decode
from skelly.folder.journal import Row, is_only_media, rows_backwards, training_rows_backwards

_RECENT_ROWS = 20


class Moment(NamedTuple):
    """The fields of a checkpoint's record that are known before its weights are written."""

    iteration: int
    lines: dict[str, int]
    monitor: str | None
    value: float | None


def warn_if_out_of_step(
    journal: Path, record: Moment, previous: Moment | None, mode: Mode | None
) -> None:
    """Warn if the latest rows are counted otherwise than the checkpoint just saved.

    Args:
        journal: That of the process which saved it.
        previous: The checkpoint that this process saved before.
        mode: The direction of the checkpoint's monitor.
    """
    recent = _recent_rows(journal, record.iteration)
    ahead = _row_ahead(recent, record.iteration)
    if ahead and _may_be_meant(journal, record, previous, mode):
        return
    if row := ahead or _row_behind(recent, record, previous, journal):
        warn(
            f"The checkpoint of iteration {record.iteration} is saved after a row of iteration "
            f"{row['iteration']}, so rows and checkpoints seem to be counted differently. Where "
            "it is unclear which weights scored a value, no checkpoint is named for it. Give "
            "metric() and save_checkpoint() the same iteration, such as the step.",
            key=f"out of step {journal.parent}",
        )


def _recent_rows(journal: Path, iteration: int) -> list[Row]:
    """Return the latest rows, newest first, up to the first that is below an iteration."""
    recent = []
    for row in itertools.islice(training_rows_backwards(journal, None), _RECENT_ROWS):
        recent.append(row)
        if row["iteration"] < iteration:
            break
    return recent


def _row_ahead(recent: list[Row], iteration: int) -> Row | None:
    """Return a row past the checkpoint's iteration, if training went there and not a side note."""
    after = list(itertools.takewhile(lambda row: row["iteration"] == iteration, recent))
    rest = recent[len(after) :]
    ahead = list(itertools.takewhile(lambda row: row["iteration"] > iteration, rest))
    if not ahead:
        return None
    # The same metrics at a lower number are a loop that starts again, as for the next fold.
    if any(name in ahead[0]["values"] for row in after for name in row["values"]):
        return None
    compared = ahead if after else rest[: len(ahead) + 1]
    names = [name for row in compared for name in row["values"]]
    return ahead[0] if len(set(names)) < len(names) else None


def _row_behind(
    recent: list[Row], record: Moment, previous: Moment | None, journal: Path
) -> Row | None:
    """Return a row since the last save that has not even reached that save's iteration."""
    if not (previous and recent and recent[0]["iteration"] < previous.iteration < record.iteration):
        return None
    return None if all(map(is_only_media, _rows_since(journal, record, previous))) else recent[0]


def _rows_since(journal: Path, record: Moment, previous: Moment | None) -> Iterator[Row]:
    """Yield the rows between two saves, newest first."""
    since = previous.lines.get(journal.name, 0) if previous else 0
    count = max(0, record.lines.get(journal.name, 0) - since)
    return itertools.islice(rows_backwards(journal, None), count)


def _may_be_meant(
    journal: Path, record: Moment, previous: Moment | None, mode: Mode | None
) -> bool:
    """Say whether a save is of the monitor's latest value, or of a best that was kept in memory."""
    if record.monitor is None:
        return previous is None
    rows = _rows_since(journal, record, previous)
    values = (decode(row["values"].get(record.monitor)) for row in rows)
    sign = 1 if mode == "min" else -1
    scores = (sign * value for value in values if isinstance(value, int | float))
    own = sign * (record.value or 0)
    latest = next(scores, own)
    return latest == own or (own < latest and not any(score < own for score in scores))
