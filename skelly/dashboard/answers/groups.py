"""Trials gathered into the groups that the workspace lists and draws as means."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import replace

from skelly.postprocess.findings import Question
from skelly.postprocess.grouping import CONFIG, Grouping
from skelly.postprocess.readings import Criterion, Reading
from skelly.postprocess.statistics.summary import summarize, why_left_out
from skelly.postprocess.view import View
from skelly.report.documents import Document


def groups(
    view: View, question: Question, criterion: Criterion | None, columns: list[str]
) -> list[Document]:
    """Return the groups, best first. `config` alone stands for those of the verdict."""
    if columns != [CONFIG]:
        question = replace(question, by=columns, per="")
    grouping = view.grouping(question)
    settings = _settings(grouping, grouping.pooled)
    tasks: dict[Hashable, list[Reading]] = defaultdict(list)
    for reading in view.readings(criterion) if criterion else _unscored(view):
        tasks[grouping.places[reading.trial.id].task].append(reading)
    return [
        {
            "ids": [trial.id for trial in group.trials],
            "values": list(grouping.values(group.trials[0], _columns(grouping)).items()),
            "pooled": [
                name
                for name, keys in settings.items()
                if len({keys[trial.id] for trial in group.trials}) > 1
            ],
            "mean": group.scores.mean,
            "std": group.scores.std,
            "n": group.scores.n,
        }
        for readings in tasks.values()
        for group in summarize(readings, criterion or Criterion("", None), grouping).configurations
    ]


def snapshot(view: View, question: Question, criterion: Criterion | None) -> Document:
    """Return what a report file needs to group by any column: lists in the order of the trials."""
    grouping = view.grouping(question)
    labels = grouping.labels
    every = [*view.params.differing, labels.code, labels.name, labels.tags, labels.fork]
    every += grouping.wandb.columns
    apart = view.grouping(replace(question, by=every, per=""))
    places = [grouping.places[trial.id] for trial in view.trials]
    defining = [*_columns(grouping), *grouping.pooled, *grouping.of_task]
    keys = {name: _numbered(apart.table.keys([name])) for name in every}
    return {
        "config": _numbered(place[:2] for place in places),
        "task": _numbered(place.task for place in places),
        "seed": _numbered(place.seed for place in places),
        "columns": _columns(grouping),
        "pooled": grouping.pooled,
        "defining": [name for name in dict.fromkeys(defining) if name not in view.params.seeds],
        "keys": list(keys.items()),
        "forks": [grouping.forks.texts.get(trial.id) for trial in view.trials],
        "wandb": [
            [name, [values.get(trial.id) for trial in view.trials]]
            for name, values in grouping.wandb.columns.items()
        ],
        "readings": criterion
        and [
            None if why_left_out(reading, criterion) else [reading.score, reading.merit]
            for reading in view.readings(criterion)
        ],
    }


def _columns(grouping: Grouping) -> list[str]:
    return [*filter(None, [grouping.per]), *grouping.by]


def _settings(grouping: Grouping, names: list[str]) -> dict[str, dict[str, Hashable]]:
    ids = [trial.id for trial in grouping.trials]
    return {name: dict(zip(ids, grouping.table.keys([name]), strict=True)) for name in names}


def _unscored(view: View) -> list[Reading]:
    return [Reading(trial, None, None) for trial in view.trials]


def _numbered(keys: Iterable[Hashable]) -> list[int]:
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(key, len(numbers)) for key in keys]
