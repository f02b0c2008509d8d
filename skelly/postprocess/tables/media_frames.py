"""The DataFrames of `Project.media` and `Project.table`."""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from skelly.base.messages import warn
from skelly.base.text import counted
from skelly.errors import SkellyError
from skelly.folder import media as stored
from skelly.folder.media import Item
from skelly.folder.trial_dir import TrialDir
from skelly.postprocess.catalog import column_names
from skelly.postprocess.media import Logged, Media
from skelly.postprocess.tables.columns import exact_array
from skelly.postprocess.view import View

TABULAR = ("table", "histogram")

_BINS = ["left", "right", "count"]
_APART = {"neginf": -math.inf, "posinf": math.inf, "nan": math.nan}


class _Paths:
    """Turns one trial's items into paths, and notes those whose file is not there."""

    def __init__(self, trial: TrialDir) -> None:
        self._trial, self._folder = trial, f"{trial.media}{os.sep}"
        self._present: set[str] | None = None
        self._absent: set[str] = set()

    def of(self, item: Item) -> str | None:
        if (name := item.get("file")) is None:
            return None
        if self._present is None:
            self._present = stored.present_in(self._trial)
        if name in self._present:
            return self._folder + name
        self._absent.add(name)
        return None

    def within(self, cell: Any) -> Any:
        if item := stored.item_in(cell):
            return self.of(item) if "file" in item else list(_bins(item))
        if type(cell) is dict:
            return {key: self.within(part) for key, part in cell.items()}
        return list(map(self.within, cell)) if type(cell) is list else cell

    def warn_of_absent(self) -> None:
        if self._absent:
            warn(
                f"Trial {self._trial.id} lacks {counted(len(self._absent), 'file')} of media, so "
                "no path is given there. `skelly check` says more."
            )


def media_frame(view: View, names: list[str] | None) -> pd.DataFrame:
    """Return a row per item, by trial start and then as logged."""
    media, wanted = Media(view), None if names is None else set(names)
    found: list[Logged] = []
    located: list[str | None] = []
    for trial in view.trials:
        paths = _Paths(view.project.trial(trial.id))
        for each in media.of_trial(trial.id, wanted):
            located.append(paths.of(each.item))
            # Without the bins, which may be most of what a project holds.
            found.append(each._replace(item=(each.item["kind"], each.item.get("caption"))))
        paths.warn_of_absent()
    return pd.DataFrame(
        {
            "trial_id": _text([each.trial_id for each in found]),
            "iteration": np.array([each.iteration for each in found], np.int64),
            "name": _text([each.name for each in found]),
            "kind": _text([each.item[0] for each in found]),
            "path": _text(located),
            "caption": _text([each.item[1] for each in found]),
        }
    )


def table_frame(view: View, name: str) -> pd.DataFrame:
    """Return the rows of every table, or the bins of every histogram, that has a name."""
    media = Media(view)
    cells: dict[str, list[Any]] = {}
    sources: list[tuple[str, int, int, int]] = []  # A trial, an iteration, an item and its length.
    faults: list[SkellyError] = []
    length = 0
    for trial in view.trials:
        paths, seen = _Paths(view.project.trial(trial.id)), Counter[int]()
        for each in media.of_trial(trial.id, [name]):
            if each.item["kind"] not in TABULAR:
                continue
            seen[each.iteration] += 1
            try:
                columns, rows = _contents(media, each)
            except SkellyError as error:
                faults.append(error)
                continue
            for column in columns:
                own = cells.setdefault(column, [])
                own += [None] * (length - len(own))
                values = (row.get(column) for row in rows)
                own += (paths.within(v) if type(v) in (dict, list) else v for v in values)
            sources.append((trial.id, each.iteration, seen[each.iteration] - 1, len(rows)))
            length += len(rows)
        paths.warn_of_absent()
    if faults and not sources:
        raise faults[0]
    if faults:
        warn(f"{name!r} is read without {counted(len(faults), 'table')}. {faults[0]}")
    ids, iterations, places, counts = zip(*sources, strict=True) if sources else ((),) * 4
    frame = {
        "trial_id": _text(list(ids)).repeat(counts),
        "iteration": np.array(iterations, np.int64).repeat(counts),
    }
    if any(places):
        frame["item"] = np.array(places, np.int64).repeat(counts)
    for column, title in column_names(list(cells), frame, "table.").items():
        frame[title] = exact_array(cells[column] + [None] * (length - len(cells[column])))
    return pd.DataFrame(frame)


def _contents(media: Media, logged: Logged) -> tuple[list[str], list[dict[str, Any]]]:
    if logged.item["kind"] == "histogram":
        return _BINS, list(_bins(logged.item))
    rows = media.table_rows(logged.trial_id, logged.item)
    return list(dict.fromkeys(logged.item["columns"])), rows


def _bins(item: Any) -> Iterator[dict[str, Any]]:
    """What was counted apart is a bin with that value at both ends, so the counts add up."""
    edges = stored.edges_of(item)
    apart = ((value, value, item[key]) for key, value in _APART.items() if item.get(key))
    for row in (*zip(edges, edges[1:], item["counts"], strict=False), *apart):
        yield dict(zip(_BINS, row, strict=True))


def _text(values: list[Any]) -> Any:
    """Return pandas' default array for text, even if there is none in it."""
    default = pd.api.types.pandas_dtype("str")
    return pd.array(values, dtype=default if isinstance(default, pd.StringDtype) else object)
