"""What the filter box says of a filter, and the table on which a report file filters by itself."""

from __future__ import annotations

from skelly.dashboard import data, scope
from skelly.dashboard.query import Query
from skelly.errors import SkellyError
from skelly.postprocess.catalog import STATISTICS
from skelly.postprocess.filtering import TrialTable, matching
from skelly.postprocess.findings import Question
from skelly.postprocess.view import View
from skelly.postprocess.where_syntax import FilterError
from skelly.report.documents import Document


def remarks(view: View, query: Query) -> Document:
    """Return the filter's error or else its notes, each with its place."""
    condition, question = scope.condition(query), scope.question(query)
    try:
        notes = matching(view, condition, question.metric, question.mode)[1] if condition else []
    except FilterError as error:
        place = {"start": error.start, "end": error.end}
        return {"error": {"kind": error.kind, "text": error.reason, **place}, "notes": []}
    return {"error": None, "notes": [note._asdict() for note in notes]}


def stored_table(view: View, question: Question, room: int) -> Document:
    """Return every column of these trials, but for the metrics that do not fit."""
    table = TrialTable(view.alone(), question.metric, question.mode)
    metrics: dict[str, str | None] = dict.fromkeys(view.metric_names)
    of_metrics = {f"{name}.{title}" for name in metrics for title in STATISTICS}
    columns = {name: table.values(name) for name in table.names if name not in of_metrics}
    stored = {
        "columns": _pairs(columns),
        "params": sorted(table.params),
        "texts": table.texts,
        "ranked": question.metric,
    }
    room = max(room - len(data.to_json(stored)), room // 4)
    for name in sorted(metrics, key=lambda name: name != question.metric):
        own = {f"{name}.{title}": table.values(f"{name}.{title}") for title in STATISTICS}
        room -= len(data.to_json(own))
        if room < 0 and name != question.metric:
            break
        columns |= own
        metrics[name] = direction(view, name, question.mode if name == question.metric else None)
    return stored | {"columns": _pairs(columns), "metrics": _pairs(metrics)}


def direction(view: View, metric: str, mode: str | None = None) -> str | None:
    """Return which end of a metric is best, if anything says so."""
    try:
        return view.direction(metric, mode)
    except SkellyError:  # A faulty skelly.toml, which the verdict reports.
        return None


def _pairs(by_name: Document) -> list[list[object]]:
    """A user's name is no safe key: `$float` has a meaning there."""
    return [[name, value] for name, value in by_name.items()]
