"""The trials, their ranking and the names of their metrics, on which every page builds."""

from __future__ import annotations

import functools
import math
import zlib
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import orjson

from skelly.base import metric_names
from skelly.base.text import counted
from skelly.base.values import encode
from skelly.dashboard import scope
from skelly.dashboard.answers import groups
from skelly.dashboard.answers.filtering import direction
from skelly.dashboard.answers.verdict import defaults_of
from skelly.dashboard.changes import changes
from skelly.dashboard.query import Query
from skelly.errors import SkellyError, suggest
from skelly.index.index import stamps_in
from skelly.postprocess import selection
from skelly.postprocess.catalog import STATISTICS, Labels
from skelly.postprocess.findings import Question
from skelly.postprocess.readings import Criterion
from skelly.postprocess.view import View
from skelly.report.documents import Document, trial_document

_LEADING_SCORES, _LEADING_LOSSES = 4, 2


class _Choice(NamedTuple):
    """What trials are ranked by, as far as that can be told, and what stands in the way."""

    metric: str | None
    criterion: Criterion | None
    problem: SkellyError | None


def overview(view: View, query: Query) -> Document:
    """Return every trial, and the standing and the group of each that passes the filter."""
    try:
        passing, filter_error = scope.narrowed(view, query), None
    except SkellyError as error:
        passing, filter_error = view, str(error)
    question = scope.question(query)
    choice = _choose(passing, question)
    document = _study(view, passing, choice)
    document |= {"filter_error": filter_error, "groups": None, "group_error": None}
    if columns := query.each("group", str):
        try:
            question = replace(question, metric=choice.metric)
            found = groups.groups(passing, question, choice.criterion, columns)
            document["groups"] = {
                group["ids"][0]: group | {"place": place} for place, group in enumerate(found)
            }
        except SkellyError as error:
            document["group_error"] = str(error)
    return changes(document, query.get("since", str))


def cells(view: View, query: Query) -> Document:
    """Return each trial's values of some statistics, which are named as `last:val_acc`."""
    columns, keys = [], query.each("statistics", str)
    for key in keys:
        title, _, metric = key.partition(":")
        if title not in STATISTICS:
            raise SkellyError(f"There is no statistic {title!r}. {suggest(title, STATISTICS)}")
        columns.append((STATISTICS[title], view.summaries(metric)))
    rows = {
        trial.id: [pick(found[trial.id]) if trial.id in found else None for pick, found in columns]
        for trial in view.trials
    }
    return changes({"statistics": keys, "rows": rows}, query.get("since", str))


def logged(view: View, query: Query) -> Document:
    """Return the numeric metrics of some trials, and of the ancestors that their curves show."""
    chosen = view.only(set(query.each("trials", str))).trials
    ancestors = {each.place.trial_id for trial in chosen for each in trial.circumstances.lineage}
    names = {
        name: None
        for trial in (*chosen, *view.only(ancestors).trials)
        for name, summary in view.reader.trial_summaries(trial.id).items()
        if summary.last is not None
    }
    return changes({"metrics": list(names)}, query.get("since", str))


ANSWERS: dict[str, Callable[[View, Query], Document]] = {
    "overview": overview,
    "cells": cells,
    "logged": logged,
}


def snapshot(view: View, question: Question, room: int) -> Document:
    """Return the trials, and the statistics of as many metrics as fit, the leading ones first."""
    choice = _choose(view, question)
    study = _study(view.alone(), view, choice)
    try:
        grouping = groups.snapshot(view, replace(question, metric=choice.metric), choice.criterion)
    except SkellyError as error:
        grouping = {"error": str(error)}
    room = max(room - _size([study, grouping]), room // 4)
    statistics: list[Document] = []
    # Short names go first, so that `lr` does not wait for a norm of each layer.
    for name in dict.fromkeys([*study["leading"], *sorted(study["metrics"], key=len)]):
        summaries = list(map(view.summaries(name).get, (trial.id for trial in view.trials)))
        entry: Document = {"name": name, "mode": direction(view, name)}
        for title, pick in STATISTICS.items():
            entry[title] = [each and pick(each) for each in summaries]
        room -= _size(entry)
        if room < 0 and statistics:
            break
        statistics.append(entry)
    ids = [trial.id for trial in view.trials]
    document = {"study": study, "ids": ids, "statistics": statistics, "grouping": grouping}
    if lacking := len(study["metrics"]) - len(statistics):
        document["left_out"] = [f"the table's columns for {counted(lacking, 'metric')}"]
    return document


def _size(value: object) -> int:
    return len(orjson.dumps(encode(value)))


def _choose(view: View, question: Question) -> _Choice:
    try:
        criterion = view.criterion(question)
    except SkellyError as error:
        is_known = question.metric in view.metric_names
        return _Choice(question.metric if is_known else None, None, error)
    try:
        view.choose_mode(criterion.metric, question.mode)
    except SkellyError as error:
        return _Choice(criterion.metric, Criterion(criterion.metric, None), error)
    return _Choice(criterion.metric, criterion, None)


def _study(view: View, passing: View, choice: _Choice) -> Document:
    metrics, (metric, criterion, problem) = view.numeric_metric_names, choice
    leading = list(dict.fromkeys([*filter(None, [metric]), *_likely_scores(tuple(metrics))]))
    leading = [name for name in leading if name in metrics]
    trials = _trials(view, leading)
    codes = dict.fromkeys(filter(None, (trial["code"] for trial in trials.values())))
    return {
        "project": view.project.path.name,
        "key": f"{zlib.crc32(bytes(view.project.path)):08x}",
        "trials": trials,
        "metrics": metrics,
        "leading": leading,
        "params": view.params.differing,
        "all_params": view.params.names,
        "seeds": view.params.seeds,
        "labels": Labels.beside(passing.whole.params.names)._asdict(),
        "wandb_labels": list(view.wandb_labels.columns),
        "versions": {code: view.versions.label(code) for code in codes} if len(codes) > 1 else {},
        "metric": metric,
        "mode": criterion and criterion.mode,
        "guide": criterion.at if criterion and criterion.at_mode else None,
        "criterion": criterion and str(criterion),
        "merit_mode": criterion and (criterion.at_mode or criterion.mode),
        "problem": problem and {"kind": problem.kind, "message": str(problem)},
        "standings": _standings(passing, choice),
    }


@functools.lru_cache(maxsize=8)
def _likely_scores(names: tuple[str, ...]) -> list[str]:
    """Pick the few metrics that one looks at first: the likeliest scores, and the main losses."""
    ranked = list(dict.fromkeys(name for name, _ in metric_names.ranking_candidates(names)))
    losses = sorted(filter(metric_names.is_loss, ranked), key=len)
    return list(dict.fromkeys([*ranked[:_LEADING_SCORES], *losses[:_LEADING_LOSSES]]))


def _trials(view: View, leading: list[str]) -> dict[str, Document]:
    stamps, corrected = stamps_in(view.reader), view.reader.corrected()
    diverged = {
        trial_id: name
        for name in reversed(leading)
        for trial_id, summary in view.summaries(name).items()
        if summary.last is not None and not math.isfinite(summary.last)
    }
    states = {t.id: (stamps[t.id], t.row_count, corrected.get(t.id)) for t in view.trials}
    documents, defaults = {}, repr(defaults_of(view))
    for trial in view.trials:
        # A fork shows its ancestors' rows, and skelly.toml says which trials are averaged first.
        inherited = [states.get(each.trial_id) for each in trial.circumstances.lineage]
        state = states[trial.id], inherited, defaults
        documents[trial.id] = trial_document(trial, view.versions.id(trial)) | {
            "rows": trial.row_count,
            "revision": f"{zlib.crc32(repr(state).encode()):x}",
            "alert": trial.alerts and {"level": trial.alerts.level, "title": trial.alerts.title},
            "diverged": diverged.get(trial.id),
        }
    return documents


def _standings(view: View, choice: _Choice) -> dict[str, list[float | None]]:
    """Give each trial its score, its last value, and what it is ranked by."""
    metric, criterion, _ = choice
    summaries = view.summaries(metric) if metric else {}
    lasts = {key: summary.last for key, summary in summaries.items()}
    found = {trial.id: [None, lasts.get(trial.id), None] for trial in view.trials}
    if criterion and criterion.at_mode:
        guides = selection.best_first(view.trials, view.summaries(criterion.at), criterion.at_mode)
        scores = {reading.trial.id: reading.score for reading in view.readings(criterion)}
        for trial, best, _ in guides:
            found[trial.id] = [scores[trial.id], lasts.get(trial.id), best and best.value]
    elif criterion and criterion.mode:
        for trial, best, last in selection.best_first(view.trials, summaries, criterion.mode):
            found[trial.id] = [best and best.value, last, best and best.value]
    return found
