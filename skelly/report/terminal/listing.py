"""`skelly ls`: trials in the order they started."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from skelly.base.text import duration_text
from skelly.index.queries import TrialEntry
from skelly.report.terminal import trial_columns as columns
from skelly.report.terminal.screen import Line, Screen
from skelly.report.terminal.table import Column, lay_out
from skelly.report.wording import time_text

# No screen has room for more, and each costs a pass over every trial.
_MAX_PARAM_COLUMNS = 24


def listing_lines(
    screen: Screen,
    project: Path,
    trials: Sequence[TrialEntry],
    where: str | None,
    limit: int | None = None,
) -> list[Line]:
    """Lay out one line per trial, the newest nearest the prompt."""
    if not trials:
        return columns.no_trials(screen, project, where)
    heading = columns.heading(screen, project, trials, where)
    hidden, trials = len(trials) - len(trials[:limit]), trials[:limit]
    fixed = [
        *columns.identity_columns(project, trials),
        columns.status_column(trials),
        Column("started", [time_text(trial.started_at) for trial in trials]),
        Column("time", [duration_text(trial.duration_s) for trial in trials], right=True),
    ]
    names = columns.differing_params(trials)
    params = [columns.param_column(name, trials) for name in names[:_MAX_PARAM_COLUMNS]]
    tags = [", ".join(trial.tags) for trial in trials]
    table, left_out = lay_out(screen, fixed, [Column("tags", tags)] * any(tags) + params)
    return [
        *heading,
        [],
        *table,
        *columns.hidden_note(screen, hidden),
        *columns.left_out_note(screen, left_out + names[_MAX_PARAM_COLUMNS:]),
    ]
