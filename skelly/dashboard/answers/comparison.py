"""The answer of `skelly compare`, for a page."""

from __future__ import annotations

import itertools
from dataclasses import replace

from skelly.dashboard import data, scope
from skelly.dashboard.answers.verdict import defaults_of
from skelly.dashboard.query import Query
from skelly.errors import SkellyError
from skelly.index.queries import TrialEntry
from skelly.postprocess import comparing
from skelly.postprocess.findings import Question
from skelly.postprocess.grouping import Grouping
from skelly.postprocess.view import View
from skelly.report.documents import Document, comparison_document

# A report file compares each of its best configurations with each of the others.
_STORED_SIDES, _STORED_SIDES_OF_MANY, _MANY_TRIALS = 8, 4, 1000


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


def stored_comparisons(view: View, question: Question, room: int) -> Document:
    """Return each trial's configuration, and comparisons among the best configurations."""
    stored: Document = {"configurations": {}, "pairs": []}
    try:
        grouping = comparing.configurations(view.whole, question)
        ranked = [entry.trial.id for entry in view.rank(question.metric, question.mode).entries]
    except SkellyError:  # The verdict says why.
        return stored
    firsts: dict[object, str] = {}
    stored["configurations"] = {
        key: firsts.setdefault(grouping.places[key].group, key) for key in ranked
    }
    most = _STORED_SIDES if len(ranked) <= _MANY_TRIALS else _STORED_SIDES_OF_MANY
    sides = list(firsts.values())[:most]
    pairs = list(itertools.permutations(sides, 2))
    for a, b in sorted(pairs, key=lambda pair: max(map(sides.index, pair))):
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
