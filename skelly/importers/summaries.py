"""Finding a run's trial where a table's summary of that run has no id.

People download such a table again and again, and may have the run's own files as well.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from skelly.base.messages import warn
from skelly.base.values import same
from skelly.folder.journal import rows_after
from skelly.importers.ledger import Earlier, Ledger, Note

SAME_MOMENT_S = 2.0


class RunEnd(NamedTuple):
    """Where a journal leaves its run, with the last value of each name."""

    iteration: int
    time: float
    values: dict[str, Any]

    @classmethod
    def of(cls, journal: Path) -> RunEnd:
        """Read a journal, which may be missing."""
        iteration, time, values = 0, 0.0, dict[str, Any]()
        for row in filter(None, rows_after(journal, 0)) if journal.exists() else ():
            iteration, time = row["iteration"], row["logged_at"]
            values |= row["values"]
        return cls(iteration, time, values)

    def agrees(self, other: RunEnd) -> bool:
        """Say whether they have values in common, and none that differ."""
        return bool(self.values.keys() & other.values.keys()) and _fit(self.values, other.values)


class Sighting(NamedTuple):
    """A run as it is about to be imported. `started_at` is None if its source keeps no times."""

    note: Note
    params: Mapping[str, Any]
    started_at: float | None
    journal: Path


def trial_of(new: Sighting, ledger: Ledger) -> Earlier | None:
    """Return the trial that is this run, if one of the two is a summary with no id.

    No parameter may differ. Beyond the name, the start or the last values must agree, unless the
    table was downloaded anew and has no other run of that name.
    """
    note, end = new.note, None
    fits: defaultdict[tuple[bool, bool], list[Earlier]] = defaultdict(list)
    unsure = None
    for held in ledger.namesakes(note):
        old = held.note
        if (old.origin, old.stamp) == (note.origin, note.stamp) or (old.own_id and note.own_id):
            continue
        is_close = abs(held.started_at - (new.started_at or 0)) <= SAME_MOMENT_S
        is_named = bool(note.name) and old.name == note.name
        if not (is_named or is_close) or not _fit(held.params, new.params):
            continue
        end, held_end = end or RunEnd.of(new.journal), RunEnd.of(held.journal)
        agrees = end.agrees(held_end)
        is_timely = is_close or not new.started_at or abs(end.time - held_end.time) <= SAME_MOMENT_S
        has_moved_on = end.iteration != held_end.iteration or old.is_summary != note.is_summary
        is_renewed = bool(note.mark) and (old.origin, old.mark) == (note.origin, note.mark)
        if (
            (agrees and is_timely)
            or (is_named and is_close and has_moved_on)
            or (is_renewed and (is_timely or end.iteration > held_end.iteration))
        ):
            fits[agrees, is_close].append(held)
        elif is_named and old.origin != note.origin:
            unsure = held
    if fits:
        return fits[max(fits)][0]
    if unsure:
        warn(
            f"{note.name!r} in {note.origin} has the name and parameters of trial {unsure.dir.id}, "
            "but other times or values, so it is a trial of its own. If runs now count twice, "
            "delete the older trials with `skelly rm`. A column `id` in a table settles it.",
            key=f"namesakes in {note.origin}",
        )
    return None


def _fit(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """A site's table has parameters such as `wandb.notes`, which people edit."""
    shared = (name for name in one.keys() & other.keys() if not name.startswith("wandb."))
    return all(same(one[name], other[name]) for name in shared)
