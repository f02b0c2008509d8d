"""How a project, a trial and a best value look in a notebook.

Colours are inherited or translucent, so that they suit any theme, and every text is escaped.
"""

from __future__ import annotations

import html
import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from skelly.base.text import printable
from skelly.errors import SkellyError
from skelly.index.database import DatabaseError
from skelly.index.index import Index
from skelly.index.queries import Reader, TrialEntry
from skelly.postprocess.catalog import STATISTICS, TrialTable, param_names
from skelly.postprocess.selection import Best, Ranking, rank_in

if TYPE_CHECKING:
    from skelly.postprocess.project import Project
    from skelly.postprocess.stored_trial import StoredTrial

_MAX_TRIALS = 10
_MAX_PARAM_COLUMNS = 6
_MAX_ITEMS = 20
_MAX_CHARACTERS = 60
_MAX_PATH_CHARACTERS = 500
_CELL = "text-align:left;padding:2px 10px;border-bottom:1px solid rgba(128,128,128,.3)"
_READ_ERRORS = (SkellyError, OSError, DatabaseError)


def project_html(project: Project) -> str:
    """Show the count of trials and the leaders, or the latest where there is no ranking."""

    def describe(reader: Reader) -> str:
        table = TrialTable(reader)
        if not table.trials:
            return _note("No trials yet.")
        counts = Counter(trial.status for trial in table.trials).most_common()
        statuses = _note(", ".join(f"{count:,} {status}" for status, count in counts))
        try:
            ranking = rank_in(table, project.path, None, None, None)
        except SkellyError as reason:
            latest = _trials(table.trials[::-1], {})
            return statuses + latest + _note(f"Latest first. {reason}")
        return statuses + _ranked(ranking)

    try:
        body = project.index.read(describe)
    except _READ_ERRORS as error:
        body = _note(f"Cannot be read: {error}")
    return _card(f"Project {project.path}", body)


def trial_html(trial: StoredTrial) -> str:
    """Show a trial's status, parameters, metrics and the last line of any error."""
    fields = {
        "status": _text(f"{trial.status}, ran {trial.duration_s:,.1f} s"),
        "tags": _text(", ".join(trial.tags), _MAX_PATH_CHARACTERS),
        "parameters": _pairs(trial.params),
        "directory": _text(trial.dir, _MAX_PATH_CHARACTERS),
        "error": _text((trial.error or "").strip().rpartition("\n")[2], _MAX_PATH_CHARACTERS),
    }
    try:
        index = Index(trial.dir.parents[1])
        summaries = index.read(lambda reader: reader.trial_summaries(trial.id))
    except _READ_ERRORS as error:
        metrics = _note(f"The metrics cannot be read: {error}")
    else:
        rows = [
            [name, *(_score(pick(summary)) for pick in STATISTICS.values())]
            for name, summary in itertools.islice(summaries.items(), _MAX_ITEMS)
        ]
        metrics = _table(["metric", *STATISTICS], rows, len(summaries))
    return _card(f"Trial {trial.id} {trial.name or ''}".strip(), _fields(fields) + metrics)


def best_html(best: Best) -> str:
    """Show a best value with its trial, parameters and checkpoint."""
    fields = {
        "trial": _text(f"{best.trial_id}, iteration {best.iteration}"),
        "parameters": _pairs(best.params),
        "logged with it": _pairs({k: _score(v) for k, v in best.row.items() if k != best.metric}),
        "checkpoint": _text(best.checkpoint or "none saved at this value", _MAX_PATH_CHARACTERS),
    }
    return _card(f"Best {best.metric} ({best.mode}): {_score(best.value)}", _fields(fields))


def _ranked(ranking: Ranking) -> str:
    scores = [_score(entry.best and entry.best.value) for entry in ranking.entries[:_MAX_TRIALS]]
    trials = [entry.trial for entry in ranking.entries]
    return _trials(trials, {f"{ranking.metric} ({ranking.mode})": scores})


def _trials(trials: Sequence[TrialEntry], scores: Mapping[str, Sequence[str]]) -> str:
    shown = trials[:_MAX_TRIALS]
    varying = (n for n in param_names(shown) if len({repr(t.params.get(n)) for t in shown}) > 1)
    names = list(itertools.islice(varying, _MAX_PARAM_COLUMNS))
    rows = [
        [
            f"{trial.id[-6:]} {trial.name or ''}".strip(),
            trial.status,
            *(column[row] for column in scores.values()),
            *(trial.params.get(name, "") for name in names),
        ]
        for row, trial in enumerate(shown)
    ]
    return _table(["trial", "status", *scores, *names], rows, len(trials))


def _score(value: object) -> str:
    if value is None:
        return ""
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _text(value: object, width: int = _MAX_CHARACTERS) -> str:
    text = str(value)
    escaped = html.escape(printable(text if len(text) <= width else f"{text[: width - 1]}…"))
    # Notebooks typeset what stands between dollar signs, unless a tag parts them.
    return escaped.replace("$", "<span>$</span>")


def _pairs(values: Mapping[str, object]) -> str:
    shown = itertools.islice(values.items(), _MAX_ITEMS)
    items = [f"{_text(name)}={_text(value)}" for name, value in shown]
    hidden = len(values) - len(items)
    return ", ".join([*items, f"and {hidden:,} more"] if hidden else items)


def _note(text: str) -> str:
    return f'<div style="opacity:.75;margin:4px 0">{_text(text, _MAX_PATH_CHARACTERS)}</div>'


def _cells(tag: str, contents: Iterable[str]) -> str:
    return "".join(f'<{tag} style="{_CELL}">{content}</{tag}>' for content in contents)


def _grid(rows: Iterable[str]) -> str:
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<table style="border-collapse:collapse;margin:6px 0;color:inherit">{body}</table>'


def _fields(markup: Mapping[str, str]) -> str:
    return _grid(_cells("th", [k]) + _cells("td", [v]) for k, v in markup.items() if v)


def _table(headers: Sequence[str], rows: Sequence[Sequence[object]], total: int) -> str:
    if not rows:
        return ""
    lines = [_cells("th", map(_text, headers)), *(_cells("td", map(_text, row)) for row in rows)]
    return _grid(lines) + (_note(f"and {total - len(rows):,} more") if total > len(rows) else "")


def _card(title: str, body: str) -> str:
    heading = f"<strong>{_text(title, _MAX_PATH_CHARACTERS)}</strong>"
    return f'<div style="overflow-x:auto">{heading}{body}</div>'
