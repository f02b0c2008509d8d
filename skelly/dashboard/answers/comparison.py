"""The answer of `skelly compare`, for a page."""

from __future__ import annotations

import itertools
from dataclasses import replace

from skelly.dashboard import data, scope
from skelly.dashboard.answers.room import best_first
from skelly.dashboard.answers.verdict import defaults_of
from skelly.dashboard.query import Query
from skelly.errors import SkellyError
from skelly.index.queries import TrialEntry
from skelly.postprocess import comparing
from skelly.postprocess.findings import Question
from skelly.postprocess.grouping import Grouping
from skelly.postprocess.view import View
from skelly.report.documents import Document, comparison_document

# A report file follows so many links of its verdict, and compares so many leaders with each other.
_STORED, _STORED_OF_MANY, _MANY_TRIALS = (50, 8), (10, 4), 1000


def comparison(view: View, query: Query) -> Document:
    """Judge B against A, on those of their seeds that pass the filter."""
    a, b = chosen_pair(view, query)
    passing, question = scope.narrowed(view, query), scope.question(query)
    found = _compared(passing, a.id, b.id, question, query.get("margin", float))
    return found | {"project": str(view.project.path), "defaults": defaults_of(view)}


def chosen_pair(view: View, query: Query) -> tuple[TrialEntry, TrialEntry]:
    """Return the trials `a` and `b`. A page names them by id alone, and never by a path."""
    ids = query.need("a", str), query.need("b", str)
    found = {trial.id: trial for trial in view.only(ids).trials}
    if missing := [each for each in ids if each not in found]:
        raise SkellyError(f"There is no trial {missing[0]!r}. Choose another.", kind="no_trial")
    return found[ids[0]], found[ids[1]]


def stored_comparisons(view: View, question: Question, verdict: Document, room: int) -> Document:
    """Return each trial's configuration, and the comparisons that one is likeliest to open."""
    stored: Document = {"configurations": {}, "pairs": []}
    if verdict["problem"]:
        return stored
    grouping = comparing.configurations(view.whole, question)
    firsts: dict[object, str] = {}
    side_of = stored["configurations"] = {
        trial.id: firsts.setdefault(grouping.places[trial.id].group, trial.id)
        for trial in best_first(view, question)
    }
    tables = [
        [side_of[row["trial_id"]] for row in table["configurations"]]
        for table in (verdict["summary"], *verdict["summary"].get("tasks", ()))
    ]
    links, most = _STORED if len(side_of) <= _MANY_TRIALS else _STORED_OF_MANY
    linked = [(side, table[0]) for table in tables for side in table if side != table[0]]
    peaks = list(firsts.values())
    sides = list(dict.fromkeys([*peaks[:1], *tables[0], *peaks]))[:most]
    among = sorted(itertools.permutations(sides, 2), key=lambda pair: max(map(sides.index, pair)))
    for a, b in dict.fromkeys([*list(dict.fromkeys(linked))[:links], *among]):
        found = _compared(view, a, b, question, None, grouping) | {"a": a, "b": b}
        room -= len(data.to_json(found))
        if room < 0:
            break
        stored["pairs"].append(found)
    return stored


def _compared(
    passing: View,
    a: str,
    b: str,
    question: Question,
    margin: float | None,
    grouping: Grouping | None = None,
) -> Document:
    """Sides are found in the whole project, so that no filter hides what one was picked from."""
    whole, question = passing.whole, replace(question, by=None)
    ids = {trial.id for trial in passing.trials}
    try:
        every = comparing.read_sides(whole, a, b, question, shared=grouping)
        first, second = (
            side._replace(members=[trial for trial in side.members if trial.id in ids])
            for side in (every.a, every.b)
        )
        if not first.members and not second.members:
            raise SkellyError("The filter leaves out every trial of A and of B.", kind="no_result")
        sides = every._replace(a=first, b=second)
        found = comparing.compare(whole, sides, question, margin)
    except SkellyError as error:
        return {"problem": {"kind": error.kind, "text": str(error)}}
    per = every.grouping.per
    return {
        "problem": None,
        "result": comparison_document(found),
        "titles": [every.grouping.text(per or "", value) for value, _ in found.tasks],
        "kept": [len(first.members), len(second.members)],
        "members": [len(every.a.members), len(every.b.members)],
    }
