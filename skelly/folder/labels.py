"""A trial's name and tags: what may be stored, and how two sets of them combine."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from skelly.base.secrets import scrub
from skelly.base.text import storable
from skelly.folder.record import Record


def label(text: object) -> str:
    """Return a name or a tag as it is stored, with any secret in it masked."""
    return storable(scrub(str(text)))


def relabel(
    record: Record,
    *,
    name: str | None = None,
    add: Iterable[str] = (),
    remove: Collection[str] = (),
) -> None:
    """Change a record's tags, and its name unless that is None. An empty name clears it."""
    record.tags = [tag for tag in dict.fromkeys([*record.tags, *add]) if tag not in remove]
    if name is not None:
        record.name = name or None
