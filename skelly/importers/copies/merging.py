"""One run from two of its copies: all of the first, and what only the second holds."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator

from skelly.base.values import Value
from skelly.importers.evidence import Agreement, RunSample, agreement, is_close
from skelly.importers.runs import SourceMedia, SourceRow, SourceRun

_DESCRIPTION = ("status", "error", "started_at", "ended_at", "console", "machine_use")
_OF_OTHER_RUNS = "rows of other runs in a folder that was used again"

Rows = Iterable[SourceRow | SourceMedia]


def merged(first: SourceRun, second: SourceRun) -> SourceRun:
    """Return a run that is known as `first` is, and keeps its names, steps and digits."""

    def rows() -> Rows:
        own, other = RunSample(first.rows()), RunSample(second.rows())
        found = agreement(own, other)
        left_out: Counter[str] = Counter()
        if not (found and found.digits):  # They are one run by where they lie.
            found = Agreement(0, found.repeats if found else {}, lambda step: step)
        same_run = _without_other_runs(second.rows(), own, other, found, left_out)
        yield from _interleaved(first.rows(), _additions(same_run, own, found, left_out))
        _describe(run, first, second, own.first_time is not None)
        if left_out[_OF_OTHER_RUNS] and not first.own_id:
            run.started_at = None
        run.left_out = dict(left_out + Counter(first.left_out) + Counter(second.left_out))

    run = dataclasses.replace(first, rows=rows, rejoin=None)
    return run


def _describe(run: SourceRun, first: SourceRun, second: SourceRun, has_times: bool) -> None:
    for name in _DESCRIPTION:
        setattr(run, name, getattr(first, name) or getattr(second, name))
    if not first.own_id and first.status == "completed":  # A table cannot say otherwise.
        run.status = second.status
    if not (has_times or first.own_id) and second.started_at:
        run.started_at, run.ended_at = second.started_at, second.ended_at
    run.params = first.params if first.own_id and first.params else second.params | first.params
    run.tags, run.notes = first.tags + second.tags, first.notes + second.notes
    run.monitors = second.monitors | first.monitors
    run.provenance = second.provenance | first.provenance


def _without_other_runs(
    rows: Rows, own: RunSample, other: RunSample, found: Agreement, left_out: Counter[str]
) -> Rows:
    """A run that reuses a folder overwrites the table, but adds its events to the earlier run's."""
    shared = [name for name in other.scores if name in found.repeats]
    if not shared:
        yield from rows
        return
    name = min(shared, key=lambda name: other.curves[name].steps[0])
    curve, own_curve = other.curves[name], own.curves[found.repeats[name]]
    start, place = curve.steps[0], found.place(curve.steps[0])
    own_starts = own_curve.by_step.get(place, []) if place is not None else []

    def is_own(value: float) -> bool:
        return not own_starts or any(is_close(own_curve, x, curve, value) for x in own_starts)

    is_wanted = is_own(curve.values[0])
    for row in rows:
        if not isinstance(row, SourceMedia) and row[0] == start:
            value = row[2].get(name)
            is_wanted = is_own(value) if isinstance(value, int | float) else is_wanted
        if is_wanted:
            yield row
        else:
            left_out[_OF_OTHER_RUNS] += 1


def _additions(rows: Rows, own: RunSample, found: Agreement, left_out: Counter[str]) -> Rows:
    """Yield the second's rows at the first's steps, without the values that the first has."""
    for row in rows:
        if isinstance(row, SourceMedia):
            if row.name in own.names:
                continue
            if (place := found.place(row.iteration)) is None:
                left_out["media at steps that a run's other copy lacks"] += len(row.attachments)
            else:
                yield dataclasses.replace(row, iteration=place)
            continue
        step, time, values = row
        place = found.place(step)
        new: dict[str, Value] = {}
        for name, value in values.items():
            repeated = found.repeats.get(name)
            if place is None:
                left_out["values at steps that a run's other copy lacks"] += 1
            elif repeated:
                new |= {} if own.curves[repeated].has(place) else {repeated: value}
            elif name not in own.names:
                new[name] = value
            elif name in own.curves:
                left_out[f"values of {name!r} that a run's other copy has otherwise"] += 1
        if place is not None:
            yield place, time, new


def _interleaved(own: Rows, additions: Rows) -> Iterator[SourceRow | SourceMedia]:
    """Put an addition into the row of its step, which also takes its time if it has none."""
    waiting = iter(additions)
    added = next(waiting, None)
    for row in own:
        if isinstance(row, SourceMedia):
            yield row
            continue
        step, time, values = row
        while added:
            if isinstance(added, SourceMedia):
                if added.iteration > step:
                    break
                yield added
            elif added[0] == step and values.keys().isdisjoint(added[2]):
                time, values = time or added[1], values | added[2]
            elif added[0] >= step:
                break
            elif added[2]:
                yield added
            added = next(waiting, None)
        yield step, time, values
    while added:
        if isinstance(added, SourceMedia) or added[2]:
            yield added
        added = next(waiting, None)
