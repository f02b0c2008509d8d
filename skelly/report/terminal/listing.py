"""Tables of trials: `skelly ls`, and the parts that `report` and `watch` share with it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from rich.cells import cell_len, set_cell_size

from skelly.base.text import counted, duration_text, first_few
from skelly.folder.identity import ParamTable
from skelly.postprocess.findings import Listing, TrialEntry
from skelly.report import wording
from skelly.report.terminal.screen import Line, Screen, status_style
from skelly.report.terminal.table import ABSENT, Column, lay_out

# No screen has room for more, and each costs a pass over every trial.
MAX_PARAM_COLUMNS = 24

_MAX_NAMED_COLUMNS = 8
_MAX_ID_WIDTH = 40
_MAX_HEADLINES = 5
_MIN_ALERT_WIDTH = 12
_LEVEL_STYLES = {"info": "cyan", "warn": "yellow"}


def listing_lines(screen: Screen, listing: Listing, limit: int | None = None) -> list[Line]:
    """Lay out one line per trial, the newest nearest the prompt."""
    if not listing.trials:
        return _no_trials(screen, listing)
    trials = listing.trials[:limit]
    fixed = [
        *identity_columns(listing, trials),
        status_column(trials),
        Column("started", [wording.time_text(trial.started_at) for trial in trials]),
        time_column(trials),
    ]
    params = [trial.params for trial in trials]
    names = ParamTable(params).differing
    tags = [", ".join(trial.tags) for trial in trials]
    optional = alert_columns(trials) + [Column("tags", tags)] * any(tags)
    optional += origin_columns(listing, trials)
    optional += param_columns(names[:MAX_PARAM_COLUMNS], params)
    table, left_out = lay_out(screen, fixed, optional)
    notes = table_notes(
        screen, len(listing.trials) - len(trials), left_out + names[MAX_PARAM_COLUMNS:]
    )
    return [*heading(screen, listing), [], *table, *notes, *alert_lines(screen, listing)]


def alert_lines(screen: Screen, listing: Listing, most: int = _MAX_HEADLINES) -> list[Line]:
    """After a blank line, give one to each of the trials with the latest alerts."""
    alerted = [(trial.alerts, trial.id) for trial in listing.trials if trial.alerts]
    alerted.sort(key=lambda pair: pair[0].written_at)
    lines: list[Line] = [[]] if alerted else []
    for alerts, trial_id in alerted[-most:]:
        lead = f"{listing.short_ids.get(trial_id, trial_id)}  "
        lead += f"{wording.time_text(alerts.written_at)}  "
        tail = ", before a resume" * alerts.is_past
        tail += f" (+{alerts.total - 1:,})" * (alerts.total > 1)
        said, room = screen.clean(alerts.heading), screen.width - len(lead + tail)
        if cell_len(said) > (room := max(room, _MIN_ALERT_WIDTH)):  # Its start says the most.
            said = set_cell_size(said, room - len(screen.ellipsis)) + screen.ellipsis
        style = "dim" if alerts.is_past else level_style(alerts.level)
        lines.append([screen.span(lead, "dim"), screen.span(said, style), screen.span(tail, "dim")])
    if (hidden := len(alerted) - most) > 0:
        more = f"Earlier alerts in {counted(hidden, 'more trial')}; `skelly show` gives a trial's."
        lines.append([screen.span(screen.cut(more, screen.width), "dim")])
    return lines


def alert_columns(trials: Sequence[TrialEntry]) -> list[Column]:
    """Return how many alerts each trial has, if any has one."""
    found = [trial.alerts for trial in trials]
    counts = [f"{each.total:,}" if each else "" for each in found]
    styles = [level_style(each.level) if each else "" for each in found]
    return [Column("alerts", counts, right=True, styles=styles)] if any(found) else []


def _no_trials(screen: Screen, listing: Listing) -> list[Line]:
    if listing.condition:
        return screen.prose(f"No trial matches {listing.condition}. `skelly ls` lists them all.")
    return screen.prose(
        f"{wording.path_text(listing.project)} has no trials yet. Start one with "
        "`skelly run train.py`, or try the built-in classifier with `skelly run`."
    )


def heading(screen: Screen, listing: Listing) -> list[Line]:
    """Name the project and count its trials by status."""
    project, where, trials = listing[:3]
    counts = wording.status_counts(trial.status for trial in trials)
    total = counted(len(trials), "trial") + (f" where {where}" if where else "")
    parts = [[screen.span(wording.path_text(project), "bold")], [screen.span(total)]]
    parts += [
        [screen.span(f"{count:,} {status}", status_style(status))] for status, count in counts
    ]
    return screen.flow(parts, gap=" · " if screen.unicode else " | ")


def identity_columns(listing: Listing, trials: Sequence[TrialEntry]) -> list[Column]:
    """Return the ids, and the names if there are any."""
    ids = [listing.short_ids.get(trial.id, trial.id) for trial in trials]
    columns = [Column("trial", ids, max_width=_MAX_ID_WIDTH)]
    if any(trial.name for trial in trials):
        columns.append(Column("name", [trial.name or "" for trial in trials], max_width=18))
    return columns


def origin_columns(listing: Listing, trials: Sequence[TrialEntry]) -> list[Column]:
    """Return the versions of the code, if these trials ran several, and any forks' parents."""
    ids = listing.versions.ids(trials)
    columns = [Column("code", [key or ABSENT for key in ids])] * (len(set(ids) - {None}) > 1)
    parents = [
        f"{listing.short_ids.get(parent.trial_id, parent.trial_id)}@{parent.iteration}"
        if parent
        else ABSENT
        for parent in (trial.parent for trial in trials)
    ]
    return columns + [Column("fork of", parents)] * bool(set(parents) - {ABSENT})


def status_column(trials: Sequence[TrialEntry]) -> Column:
    """Return the statuses, each in its colour."""
    statuses = [trial.status for trial in trials]
    return Column("status", statuses, styles=[status_style(status) for status in statuses])


def level_style(level: str) -> str:
    """Return the colour in which an alert is shown."""
    return _LEVEL_STYLES.get(level, "red")


def time_column(trials: Sequence[TrialEntry]) -> Column:
    """Return how long each trial has run."""
    return Column("time", [duration_text(trial.duration_s) for trial in trials], right=True)


def param_columns(names: Sequence[str], params: Sequence[Mapping[str, Any]]) -> list[Column]:
    """Return a column for each name, with a cell for each trial's or configuration's parameters."""
    columns = []
    for name in names:
        values = [each.get(name) for each in params]
        texts = zip(params, wording.distinct_texts(values), strict=True)
        cells = [text if name in each else ABSENT for each, text in texts]
        is_numeric = all(type(value) in (int, float, type(None)) for value in values)
        columns.append(Column(name, cells, right=is_numeric))
    return columns


def table_notes(screen: Screen, hidden: int, no_room: Sequence[str]) -> list[Line]:
    """Say how many rows are below the last, and name the parameters that found no room."""
    notes = [f"{screen.ellipsis} and {hidden:,} more; --top 0 shows all."] if hidden else []
    if no_room:
        listed = first_few([screen.cut(name, 30) for name in no_room], _MAX_NAMED_COLUMNS)
        notes.append(f"No room for {listed}: widen the window, or use --format json.")
    return [line for note in notes for line in screen.prose(note, "dim")]
