"""Logged tables, joined over trials and steps, then searched and sorted over all their rows.

static/media/rows.js does the same in a report file, and one browser test holds both to pandas.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

from skelly.dashboard.answers.media.steps import tracks
from skelly.dashboard.answers.paging import page_of
from skelly.dashboard.answers.recent import RecentCache
from skelly.dashboard.query import Query
from skelly.errors import SkellyError
from skelly.folder.media import Item, item_in
from skelly.postprocess.media import Media
from skelly.postprocess.view import View
from skelly.report.documents import Document

_ROWS_PER_PAGE = 20
_CACHED_BYTES = 100_000_000


class _Source(NamedTuple):
    """A logged table. `owner` logged it, and may be a parent of the trial that shows it."""

    trial_id: str
    owner: str
    step: int
    item: Item


class _Rows:
    def __init__(self, rows: list[dict[str, Any]], size: int) -> None:
        self.rows, self.size = rows, size

    @functools.cached_property
    def texts(self) -> list[str]:
        return ["\n".join(map(_text, row.values())).lower() for row in self.rows]


_TABLES = RecentCache[_Rows](_CACHED_BYTES, lambda table: table.size)


def _read(media: Media, source: _Source) -> _Rows:
    """A file is named by its content, so no table that is kept goes out of date."""
    path = media.path(source.owner, source.item)
    return _TABLES.get(
        path.name, lambda: _Rows(media.table_rows(source.owner, source.item), path.stat().st_size)
    )


def _text(value: Any) -> str:
    """Return what a search sees of a cell."""
    if type(value) is str:
        return value
    if type(value) is float and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    if type(value) is list:
        return "\n".join(map(_text, value))
    if type(value) is dict:
        if item := item_in(value):
            return item.get("caption", "")
        return "\n".join(f"{key}\n{_text(part)}" for key, part in value.items())
    return "" if value is None else str(value)


def _ordered(keys: list[Any], descending: bool) -> list[int]:
    """Numbers come before text, and gaps and NaN last, in either direction. Ties keep order."""
    numbers, texts, gaps = [], {}, []
    for place, key in enumerate(keys):
        if key is None or key != key:
            gaps.append(place)
        elif isinstance(key, int | float):
            numbers.append(place)
        else:
            texts[place] = _text(key).lower()
    numbers.sort(key=keys.__getitem__, reverse=descending)
    return numbers + sorted(texts, key=texts.__getitem__, reverse=descending) + gaps


def _sources(view: View, query: Query) -> Iterator[_Source]:
    """Over all steps a fork has only its own rows, as in `Project.table`, so none counts twice."""
    step, name, media = query.get("step", int), query.need("name", str), Media(view)
    for track in tracks(view, query, "table"):
        if step is None:
            for each in media.history(track.trial_id, name, "table"):
                yield _Source(track.trial_id, track.trial_id, each.iteration, each.item)
        else:
            cell = track.at(step)
            for item in cell["items"]:
                yield _Source(track.trial_id, cell["owner"], cell["step"], item)


def media_table(view: View, query: Query) -> Document:
    """Return a page of rows. With no `step`, it is of all steps."""
    media, search = Media(view), (query.get("search", str) or "").lower()
    sources = list(_sources(view, query))
    found: list[tuple[_Source, dict[str, Any]]] = []
    total, problems = 0, []
    for source in sources:
        try:
            table = _read(media, source)
        except SkellyError as error:
            problems.append(str(error))
            continue
        total += len(table.rows)
        if search:
            pairs = zip(table.rows, table.texts, strict=True)
            found += [(source, row) for row, text in pairs if search in text]
        else:
            found += [(source, row) for row in table.rows]
    descending = bool(query.get("descending", bool))
    if sort := query.each("sort", str):  # In a list, since a column's name may be empty.
        order = _ordered([row.get(sort[0]) for _, row in found], descending)
    elif query.get("sort_by_step", bool):
        order = _ordered([source.step for source, _ in found], descending)
    else:
        order = list(range(len(found)))
    columns = list(dict.fromkeys(name for source in sources for name in source.item["columns"]))
    rows = [
        {
            "trial_id": source.trial_id,
            "owner": source.owner,
            "step": source.step,
            "cells": [row.get(name) for name in columns],
        }
        for source, row in (found[place] for place in page_of(order, query, _ROWS_PER_PAGE))
    ]
    return {
        "step": query.get("step", int),
        "columns": columns,
        "rows": rows,
        "matching": len(found),
        "total": total,
        "unread": len(problems),
        "problem": problems[0] if problems else None,
    }
