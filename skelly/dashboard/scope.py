"""Which trials a page asks about, and how it wants them judged."""

from __future__ import annotations

from skelly.dashboard.query import Query
from skelly.postprocess.findings import Question
from skelly.postprocess.view import View


def narrowed(view: View, query: Query) -> View:
    """Narrow to the trials that pass the page's filter. Raises if it cannot be read."""
    metric, mode = query.get("metric", str), query.get("mode", str)
    return view.where(condition(query), metric, mode, is_watched=True)


def condition(query: Query) -> str | None:
    """Return the page's filter, if it has one."""
    return (query.get("filter", str) or "").strip() or None


def question(query: Query) -> Question:
    """Return how the page wants trials scored and grouped. `skelly.toml` fills in the rest."""
    return Question(
        metric=query.get("metric", str),
        mode=query.get("mode", str),
        by=query.each("by", str) or None,
        at=query.get("at", str),
        at_mode=query.get("at_mode", str),
        ignore=query.each("ignore", str) or None,
        per="" if query.get("has_no_task", bool) else query.get("per", str),
    )
