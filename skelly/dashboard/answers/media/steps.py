"""What trials logged under one name, step by step. A fork begins with its parent's steps."""

from __future__ import annotations

import bisect
import functools
import math
from array import array
from collections.abc import Hashable, Iterable, Iterator, Sequence

from skelly.dashboard import scope
from skelly.dashboard.answers.paging import page_of
from skelly.dashboard.query import Query
from skelly.postprocess.lineage import drawn_ancestors
from skelly.postprocess.media import Logged, Media
from skelly.postprocess.view import View
from skelly.report.documents import Document

_STEPS_PER_STRIP = 24
_KEPT_TEXT_TRACKS = 64
_LONGEST_CONSTANT = 80  # A longer text is likely a generation, whose step matters.


@functools.lru_cache(_KEPT_TEXT_TRACKS)
def _kept(key: Hashable) -> dict[str, Sequence[int]]:
    """Return the place for the steps of a text, which may be in each of a million rows."""
    return {}


class Track:
    """One name of one kind in one trial."""

    def __init__(self, view: View, trial_id: str, name: str, kind: str) -> None:
        self.trial_id, self._name, self._kind = trial_id, name, kind
        (trial,) = view.only({trial_id}).trials
        # Each owner's steps count up to the next fork.
        self._limits: dict[str, float] = dict(drawn_ancestors(view.project, trial))
        self._limits[trial_id] = math.inf
        self._view = view.whole.only(self._limits)
        self._media = Media(self._view)

    @functools.cached_property
    def _owned(self) -> dict[str, Sequence[int]]:
        """The steps of each owner that count, the root's first."""
        found: dict[str, Sequence[int]] = {}
        if self._kind == "text":
            cursors = (self._view.reader.cursor(each.id).to_json() for each in self._view.trials)
            found = _kept((self._view.project.path, self._name, *self._limits, *cursors))
        if not found:
            logged = self._media.iterations(self._name, self._kind)
            found.update({owner: array("q", logged.get(owner, [])) for owner in self._limits})
        return {key: own[: bisect.bisect(own, self._limits[key])] for key, own in found.items()}

    @functools.cached_property
    def steps(self) -> Sequence[int]:
        """The iterations that have something, ascending."""
        having = [own for own in self._owned.values() if own]
        return having[0] if len(having) == 1 else sorted(set().union(*having))

    def _owner_of(self, step: int) -> str | None:
        for owner, own in reversed(self._owned.items()):
            if (place := bisect.bisect(own, step)) and own[place - 1] == step:
                return owner
        return None

    def at(self, step: int) -> Document:
        """Return what stands at a step: the latest at or before it, with its own step and owner."""
        cell: Document = {"trial_id": self.trial_id, "step": None, "owner": None, "items": []}
        place = bisect.bisect(self.steps, step)
        if place and (owner := self._owner_of(step := self.steps[place - 1])):
            found = self._media.at(owner, self._name, self._kind, step)
            cell.update(step=step, owner=owner, items=[each.item for each in found])
        return cell

    def history(self) -> Iterator[Logged]:
        """Yield every item, an owner at a time."""
        for owner in self._owned:
            logged = self._media.history(owner, self._name, self._kind)
            yield from (each for each in logged if self._owner_of(each.iteration) == owner)

    def constant_text(self) -> str | None:
        """Return a short text that never changes, without looking up a million steps."""
        if self._kind != "text":
            return None
        texts: set[object] = set()
        for owner in self._view.trials:
            for values in self._view.reader.stretches(owner.id, self._name):
                texts.update(values)
                if len(texts) > 1:
                    return None
        text = next(iter(texts), None)
        if not isinstance(text, str) or len(text) > _LONGEST_CONSTANT:
            return None
        # A parent's may have been logged after the fork.
        return text if len(self._limits) == 1 or self.steps else None


def tracks(view: View, query: Query, kind: str | None = None) -> list[Track]:
    """Return the track of each trial that is asked for, less any that has been deleted."""
    known = {trial.id for trial in view.trials}
    name, kind = query.need("name", str), kind or query.need("kind", str)
    return [Track(view, key, name, kind) for key in query.each("trials", str) if key in known]


def names_of(view: View, trial_ids: Iterable[str]) -> list[tuple[str, str]]:
    """Return the names and kinds that these trials, or those that they were forked from, logged."""
    chosen = view.only(set(trial_ids)).trials
    parents = {each.trial_id for trial in chosen for each in trial.circumstances.lineage}
    return [*Media(view.whole.only(parents.union(trial.id for trial in chosen))).names()]


def runs_of(steps: Sequence[int]) -> list[list[int]]:
    """Pack ascending steps as runs of a start, a stride and a count."""
    runs: list[list[int]] = []
    for place, step in enumerate(steps):
        stride = step - steps[place - 1]
        if runs and (runs[-1][2] == 1 or stride == runs[-1][1]):
            runs[-1][1:] = stride, runs[-1][2] + 1
        else:
            runs.append([step, 0, 1])
    return runs


def media_names(view: View, query: Query) -> Document:
    """Return the names of `trials`, and with `has_passing` of all that pass the filter too."""
    passing = scope.narrowed(view, query).trials if query.get("has_passing", bool) else ()
    found = names_of(view, [*query.each("trials", str), *(trial.id for trial in passing)])
    return {"names": [{"name": name, "kind": kind} for name, kind in found]}


def media_trials(view: View, query: Query) -> Document:
    return {"trials": Media(view).having(query.need("name", str), query.need("kind", str))}


def media_steps(view: View, query: Query) -> Document:
    """Return the trials that have a name, and all their steps; or else their constant texts."""
    asked = tracks(view, query)
    texts = {track.trial_id: text for track in asked if (text := track.constant_text()) is not None}
    if texts and not any(track.steps for track in asked if track.trial_id not in texts):
        return {"trials": list(texts), "runs": [], "constants": texts}
    steps = sorted({step for track in asked for step in track.steps})
    trials = [track.trial_id for track in asked if track.steps]
    total = sum(len(track.steps) for track in asked)
    return {"trials": trials, "runs": runs_of(steps), "constants": None, "total": total}


def media_at(view: View, query: Query) -> Document:
    step = query.need("step", int)
    return {"step": step, "cells": [track.at(step) for track in tracks(view, query)]}


def media_strip(view: View, query: Query) -> Document:
    """Return a page of one trial's steps."""
    for track in tracks(view, query):
        shown = page_of(track.steps, query, _STEPS_PER_STRIP)
        return {"total": len(track.steps), "cells": list(map(track.at, shown))}
    return {"total": 0, "cells": []}
