"""What `skelly ui --edit` lets a page change, by the code of `skelly tag` and `skelly note`."""

from __future__ import annotations

from skelly.base import files
from skelly.base.text import storable
from skelly.dashboard.live import LiveProject
from skelly.dashboard.query import Query
from skelly.errors import SkellyError
from skelly.folder.labels import label
from skelly.report.documents import Document
from skelly.upkeep import editing


def relabel(live: LiveProject, query: Query) -> Document:
    """Add and remove tags of some trials, and rename one. A blank name clears it."""
    ids = [live.trial(trial_id).id for trial_id in query.each("trials", str)]
    add, remove = query.each("add", str), query.each("remove", str)
    name = query.need("name", str) if query.has("name") else None
    with live.changing:
        records = editing.relabel(live.project, ids, None, add=add, remove=remove, name=name)
    return {
        "trials": [{"trial_id": i, "name": r.name, "tags": r.tags} for i, r in records.items()],
        "is_masked": any(map(_holds_secret, [*add, name or ""])),
    }


def note(live: LiveProject, query: Query) -> Document:
    """Add a dated note to a trial."""
    trial, text = live.trial(query.need("trial", str)), query.need("text", str)
    if not files.is_inside(trial.records, trial):
        raise SkellyError(
            f"{trial.records} is a link out of the trial, and nothing is written through one. Put "
            "a copy in its place.",
            kind="unsupported",
        )
    added = editing.add_note(trial, text)
    live.note_change()
    return added.document() | {"is_masked": _holds_secret(text)}


def _holds_secret(text: str) -> bool:
    return label(text) != storable(text)


EDITS = {"labels": relabel, "note": note}
