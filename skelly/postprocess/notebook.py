"""The markup with which a project, a trial and a best value show themselves in a notebook.

Colours are inherited or translucent, so that they suit any theme, and every text is escaped.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence

from skelly.base.text import printable
from skelly.errors import SkellyError
from skelly.folder.identity import ParamTable
from skelly.index.database import DatabaseError
from skelly.index.queries import TrialEntry
from skelly.postprocess.catalog import STATISTICS

_MAX_TRIALS = 10
_MAX_PARAM_COLUMNS = 6
_MAX_ITEMS = 20
_MAX_CHARACTERS = 60
_MAX_PATH_CHARACTERS = 500
_CELL = "text-align:left;padding:2px 10px;border-bottom:1px solid rgba(128,128,128,.3)"

# A cell that only shows an object must not fail, so these become a note.
READ_ERRORS = (SkellyError, OSError, DatabaseError)


def card(title: str, markup: str) -> str:
    """Put markup under a heading."""
    return f'<div style="overflow-x:auto"><strong>{long_text(title)}</strong>{markup}</div>'


def note(sentence: str) -> str:
    """Show a remark."""
    return f'<div style="opacity:.75;margin:4px 0">{long_text(sentence)}</div>'


def fields(**markup: str) -> str:
    """Label each piece of markup that is not empty."""
    labelled = ((label.replace("_", " "), each) for label, each in markup.items() if each)
    return _grid(_cells("th", [label]) + _cells("td", [each]) for label, each in labelled)


def trials_table(trials: Sequence[TrialEntry], scores: Mapping[str, Sequence[object]]) -> str:
    """Show the first trials, with any columns of scores and the parameters that differ."""
    shown = trials[:_MAX_TRIALS]
    names = ParamTable([trial.params for trial in shown]).differing[:_MAX_PARAM_COLUMNS]
    rows = [
        [
            f"{trial.id[-6:]} {trial.name or ''}".strip(),
            trial.status,
            *(score(column[row]) for column in scores.values()),
            *(trial.params.get(name, "") for name in names),
        ]
        for row, trial in enumerate(shown)
    ]
    return _table(["trial", "status", *scores, *names], rows, len(trials))


def metrics_table(statistics: Mapping[str, Mapping[str, object]]) -> str:
    """Show the first of a trial's metrics."""
    shown = itertools.islice(statistics.items(), _MAX_ITEMS)
    rows = [[name, *map(score, each.values())] for name, each in shown]
    return _table(["metric", *STATISTICS], rows, len(statistics))


def score(value: object) -> str:
    """Write a logged value briefly, as plain text."""
    if value is None:
        return ""
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def text(value: object, width: int = _MAX_CHARACTERS) -> str:
    """Show a value, cut if it is long."""
    import html  # Every command loads this module, and none shows markup.

    whole = str(value)
    escaped = html.escape(printable(whole if len(whole) <= width else f"{whole[: width - 1]}…"))
    # Notebooks typeset what stands between dollar signs, unless a tag parts them.
    return escaped.replace("$", "<span>$</span>")


def long_text(value: object) -> str:
    """Show a path or a sentence."""
    return text(value, _MAX_PATH_CHARACTERS)


def pairs(values: Mapping[str, object]) -> str:
    """Show the first of some values as `name=value`."""
    shown = itertools.islice(values.items(), _MAX_ITEMS)
    items = [f"{text(name)}={text(value)}" for name, value in shown]
    hidden = len(values) - len(items)
    return ", ".join([*items, f"and {hidden:,} more"] if hidden else items)


def _cells(tag: str, contents: Iterable[str]) -> str:
    return "".join(f'<{tag} style="{_CELL}">{content}</{tag}>' for content in contents)


def _grid(rows: Iterable[str]) -> str:
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<table style="border-collapse:collapse;margin:6px 0;color:inherit">{body}</table>'


def _table(headers: Sequence[str], rows: Sequence[Sequence[object]], total: int) -> str:
    if not rows:
        return ""
    lines = [_cells("th", map(text, headers)), *(_cells("td", map(text, row)) for row in rows)]
    return _grid(lines) + (note(f"and {total - len(rows):,} more") if total > len(rows) else "")
