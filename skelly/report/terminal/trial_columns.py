"""What the ranking and the listing both say about a set of trials."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from skelly.base.values import same
from skelly.folder.identity import param_values
from skelly.folder.project_dir import ProjectDir
from skelly.index.queries import TrialEntry
from skelly.report.terminal.screen import Line, Screen, status_style
from skelly.report.terminal.table import Column
from skelly.report.wording import counted, distinct_texts, path_text, status_counts

ABSENT = "-"

_RANDOM_PART = re.compile(r"-([a-z][a-z2-9]{5})")
_MAX_NAMED_COLUMNS = 8
_MAX_ID_WIDTH = 40


def short_ids(project: Path) -> dict[str, str]:
    """Map each id to its six random characters, where those name no other trial."""
    ids = ProjectDir(project).trial_ids()
    uses = Counter(_RANDOM_PART.findall(" ".join(ids)))
    return {trial_id: trial_id[-6:] for trial_id in ids if uses[trial_id[-6:]] == 1}


def heading(
    screen: Screen, project: Path, trials: Sequence[TrialEntry], where: str | None
) -> list[Line]:
    """Name the project and count its trials by status."""
    counts = status_counts(trial.status for trial in trials)
    total = counted(len(trials), "trial") + (f" where {where}" if where else "")
    parts = [[screen.span(path_text(project), "bold")], [screen.span(total)]]
    parts += [
        [screen.span(f"{count:,} {status}", status_style(status))] for status, count in counts
    ]
    return screen.flow(parts, gap=" · " if screen.unicode else " | ")


def no_trials(screen: Screen, project: Path, where: str | None) -> list[Line]:
    """Explain an empty table."""
    if where:
        return screen.prose(f"No trial matches {where}. `skelly ls` lists them all.")
    return screen.prose(
        f"{path_text(project)} has no trials yet. Start one with `skelly run train.py`, or try "
        "the built-in classifier with `skelly run`."
    )


def identity_columns(project: Path, trials: Sequence[TrialEntry]) -> list[Column]:
    """Return the ids, and the names if there are any."""
    short = short_ids(project)
    ids = [short.get(trial.id, trial.id) for trial in trials]
    columns = [Column("trial", ids, max_width=_MAX_ID_WIDTH)]
    if any(trial.name for trial in trials):
        columns.append(Column("name", [trial.name or "" for trial in trials], max_width=18))
    return columns


def status_column(trials: Sequence[TrialEntry]) -> Column:
    """Return the statuses, each in its colour."""
    statuses = [trial.status for trial in trials]
    return Column("status", statuses, styles=[status_style(status) for status in statuses])


def differing_params(trials: Sequence[TrialEntry]) -> list[str]:
    """Name the parameters that are not the same in every trial, the most widely used first."""
    params = [trial.params for trial in trials]
    uses = Counter(chain.from_iterable(params))
    shared = param_values(params, [name for name, count in uses.items() if count == len(trials)])
    return [name for name, _ in uses.most_common() if name not in shared or _varies(shared[name])]


def _varies(values: Sequence[object]) -> bool:
    first = values[0]
    # The plain comparison settles nearly every parameter, and is far quicker than `same`.
    if values.count(first) == len(values) and len(set(map(type, values))) == 1:
        return False
    return not all(same(value, first) for value in values)


def param_column(name: str, trials: Sequence[TrialEntry]) -> Column:
    """Return one parameter's values."""
    values = [trial.params.get(name) for trial in trials]
    texts = zip(trials, distinct_texts(values), strict=True)
    cells = [text if name in trial.params else ABSENT for trial, text in texts]
    return Column(name, cells, right=all(type(v) in (int, float, type(None)) for v in values))


def hidden_note(screen: Screen, count: int) -> list[Line]:
    """Say how many trials are below the last row."""
    note = f"{screen.ellipsis} and {count:,} more; --top 0 shows all."
    return screen.prose(note, "dim") if count else []


def left_out_note(screen: Screen, names: Sequence[str]) -> list[Line]:
    """Name the parameters that found no room."""
    if not names:
        return []
    listed = ", ".join(screen.cut(name, 30) for name in names[:_MAX_NAMED_COLUMNS])
    if len(names) > _MAX_NAMED_COLUMNS:
        listed += f" and {len(names) - _MAX_NAMED_COLUMNS:,} more"
    return screen.prose(f"No room for {listed}: widen the window, or use --format json.", "dim")
