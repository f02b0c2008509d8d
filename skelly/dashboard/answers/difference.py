"""What `skelly diff` finds between two trials, for a page.

Values go as text, written by the code that writes them in the terminal, so that none is rounded.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

from skelly.base.values import value_key
from skelly.dashboard import data
from skelly.dashboard.answers.comparison import chosen_pair
from skelly.dashboard.answers.filtering import direction
from skelly.dashboard.answers.room import best_first
from skelly.dashboard.query import Query
from skelly.folder.record import UnreadableTrial
from skelly.postprocess import trial_diff
from skelly.postprocess.findings import Question
from skelly.postprocess.stored_trial import StoredTrial
from skelly.postprocess.view import View
from skelly.report.documents import Document
from skelly.report.terminal.differences import params_document
from skelly.report.wording import value_text

_MOST_STORED = 1000


def difference(view: View, query: Query) -> Document:
    """Return both trials' parameters, and what differs in their packages, machines and code."""
    a, b = _stored_pair(view, query)
    setup, differing = trial_diff.diff_setup(a, b), params_document(a.params, b.params)

    def rows(found: list[trial_diff.Difference]) -> list[list[object]]:
        return [[name, *(_text(value) for value in pair), True] for name, *pair in found]

    return {
        "params": [
            [name, *(_param(each.params, name) for each in (a, b)), name in differing]
            for name in {**a.params, **b.params}
        ],
        "packages": rows(setup.packages),
        "environment": rows(setup.environment),
        "source": setup.source,
        "resumed": list(setup.resumed),
        "has_copy": [bool(trial_diff.source_digests(view.project.trial(t.id))) for t in (a, b)],
    }


def statistics(view: View, query: Query) -> Document:
    """Return each numeric metric's direction, and its last, lowest and highest value in both."""
    both = [view.statistics(trial.id) for trial in chosen_pair(view, query)]
    pair = view.only({query.need("a", str), query.need("b", str)})
    rows = []
    for name in {**both[0], **both[1]}:
        values = [[of.get(name, {}).get(key) for key in ("last", "min", "max")] for of in both]
        if any(own[0] is not None for own in values):
            rows.append([name, direction(pair, name), *values])
    return {"rows": rows, "left_out": 0}


def partings(view: View, query: Query) -> Document:
    """Return where each metric first differs. It reads every row of both trials."""
    found = trial_diff.diff_metrics(*_stored_pair(view, query))
    return {
        "partings": [[each.name, each.iteration] for each in found.partings],
        "timings": found.ignored,
    }


def stored_setups(view: View, question: Question, room: int) -> Document:
    """Return what a report file needs to tell any two of its best trials apart.

    Trials share most of it, so each table of `[name, text, value's number]` is stored once.
    """
    numbers: dict[Hashable, int] = {}
    tables: dict[tuple[tuple[str, str, int], ...], int] = {}
    setups: Document = {}

    def table(values: Mapping[str, Any], *, keeps_none: bool = False) -> int:
        nonlocal room
        rows = tuple(
            (name, value_text(value), numbers.setdefault(value_key(value), len(numbers)))
            for name, value in values.items()
            if keeps_none or value is not None
        )
        room -= 0 if rows in tables else len(data.to_json({"": rows}))
        return tables.setdefault(rows, len(tables))

    for entry in best_first(view, question)[:_MOST_STORED]:
        folder = view.project.trial(entry.id)
        try:
            trial = StoredTrial(folder)
            settings = trial_diff.Surroundings.of(trial.provenance)
            setups[entry.id] = {
                **{key: table(values) for key, values in settings._asdict().items()},
                "params": table(entry.params, keeps_none=True),
                "origin": table(trial_diff.origin_of(trial)),
                "files": table({n: d for n, d in trial_diff.source_digests(folder).items() if d}),
                "is_resumed": bool(trial_diff.resumed_diff(folder)),
            }
        except UnreadableTrial:  # It was removed meanwhile.
            continue
        if (room := room - len(data.to_json(setups[entry.id]))) < 0:
            break
    return {"trials": setups, "tables": list(tables)}


def _stored_pair(view: View, query: Query) -> tuple[StoredTrial, StoredTrial]:
    a, b = chosen_pair(view, query)
    return StoredTrial(view.project.trial(a.id)), StoredTrial(view.project.trial(b.id))


def _text(value: object) -> str | None:
    return None if value is None else value_text(value)


def _param(params: Mapping[str, Any], name: str) -> str | None:
    return value_text(params[name]) if name in params else None
