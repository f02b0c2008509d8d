"""The media that a report file has room for.

Each track gets its last step first, then its first, then steps that halve the gaps. The trials
that are shown side by side get the same share, and each further page of trials a smaller one.
"""

from __future__ import annotations

import contextlib
import heapq
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from skelly.dashboard.answers.media.heat_maps import heat_map
from skelly.dashboard.answers.media.steps import Track, names_of, runs_of
from skelly.dashboard.answers.room import Room, best_first, data_address
from skelly.errors import SkellyError
from skelly.folder.media import Item, items_within
from skelly.postprocess.findings import Question
from skelly.postprocess.media import Media
from skelly.postprocess.view import View
from skelly.report.documents import Document

_TRIALS_SIDE_BY_SIDE = 8
_HEAT_COLUMNS = 60
_MOST_ROWS = 2_000
_MOST_STEPS = 500


def by_halving(steps: Sequence[int]) -> Iterator[int]:
    """Yield every step once, so that however few are taken, they are spread out."""
    yield from dict.fromkeys([*steps[-1:], *steps[:1]])
    gaps = deque([(0, len(steps) - 1)])
    while gaps:
        low, high = gaps.popleft()
        if high - low > 1:
            yield steps[middle := (low + high) // 2]
            gaps += (low, middle), (middle, high)


class _Packer:
    """Holds what has been admitted. `tracks` is keyed by kind, name and trial."""

    def __init__(self, view: View, room: int) -> None:
        self._view, self._media, self.room = view, Media(view), Room(room)
        self.tracks: dict[str, dict[str, Document]] = {}
        self.files: dict[str, str] = {}
        self.tables: dict[str, list[list[Any]]] = {}
        self.is_whole = True

    def pack(self, trial_id: str, name: str, kind: str) -> Iterator[bool]:
        """Add a track, a step at each turn, until a step does not fit."""
        track = Track(self._view, trial_id, name, kind)
        text = track.constant_text()
        packed: Document = {"runs": runs_of(track.steps), "constant": text, "cells": []}
        if not self._admits([name, trial_id, packed]):
            return
        self.tracks.setdefault(kind, {}).setdefault(name, {})[trial_id] = packed
        for turn, step in enumerate(by_halving(track.steps) if text is None else ()):
            if turn == 1 and kind == "histogram":
                heat = heat_map(track, _HEAT_COLUMNS)
                packed["heat"] = heat if self._admits(heat) else None
            if turn == _MOST_STEPS:
                self.is_whole = False
                return
            cell = track.at(step)
            if not self._admits(cell):
                return
            fits = [self._add(cell["owner"], item) for item in cell["items"]]
            # The last step is worth having in part, and may be far larger than the others.
            if turn and not all(fits):
                return
            packed["cells"].append(cell)
            yield True

    def _admits(self, value: Any) -> bool:
        fits = self.room.admits(value)
        self.is_whole &= fits
        return fits

    def _add(self, owner: str, item: Item) -> bool:
        """Embed an item's file. One that is missing or could never fit holds up no other step."""
        name = item.get("file")
        if name is None or name in self.files or name in self.tables:
            return True
        with contextlib.suppress(OSError, SkellyError):
            if item["kind"] == "table":
                return self._add_table(owner, item)
            if address := data_address(self._media.path(owner, item)):
                if not self._admits([name, address]):
                    return False
                self.files[name] = address
                return True
        self.is_whole = False
        return True

    def _add_table(self, owner: str, item: Item) -> bool:
        """Embed as many of the first rows as take a quarter of the room that is left, at most."""
        share, every = Room(self.room.left // 4), self._media.table_rows(owner, item)
        rows = []
        for row in every[:_MOST_ROWS]:
            if not share.admits(cells := [row.get(column) for column in item["columns"]]):
                break
            rows.append(cells)
        if not self._admits(rows):
            return False
        self.tables[item["file"]] = rows
        self.is_whole &= len(rows) == len(every)
        fits = all(self._add(owner, inner) for inner in items_within(rows))
        return fits and len(rows) == len(every[:_MOST_ROWS])


def snapshot(view: View, question: Question, room: int) -> Document:
    """Every name is listed, so that a panel can say what was left out of it."""
    trials = [trial.id for trial in best_first(view, question)]
    names = {name: number for number, name in enumerate(names_of(view, trials))}
    own = {key: tuple(names_of(view, [key])) for key in trials if names}
    sets = {each: number for number, each in enumerate(dict.fromkeys(own.values()))}
    listing = {
        "names": [{"name": name, "kind": kind} for name, kind in names],
        "name_sets": [[names[name] for name in each] for each in sets],
        "name_set_of": {key: sets[each] for key, each in own.items()},
    }
    packer = _Packer(view, room)
    packer.room.admits(listing)
    waiting = [
        (rank // _TRIALS_SIDE_BY_SIDE + 1, rank, names[name], packer.pack(key, *name))
        for rank, key in enumerate(own)
        for name in own[key]
    ]
    heapq.heapify(waiting)
    while waiting and not packer.room.is_full:
        cost, rank, number, turns = heapq.heappop(waiting)
        if next(turns, False):
            heapq.heappush(waiting, (cost + rank // _TRIALS_SIDE_BY_SIDE + 1, rank, number, turns))
    phrase = "some steps, files or rows of the media"
    packed = {"tracks": packer.tracks, "files": packer.files, "tables": packer.tables}
    return listing | packed | {"left_out": [] if packer.is_whole else [phrase]}
