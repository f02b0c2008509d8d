"""A trial's name and tags: what may be stored, and how two copies of its record combine."""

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


def merged(held: Record, incoming: Record, *, is_incoming_newer: bool) -> Record:
    """Return the newer of two records of one trial, with whatever was added to the other.

    That is its tags, its monitors, the parameters of `update_params`, and a name if there is none.
    """
    newer, older = (incoming, held) if is_incoming_newer else (held, incoming)
    both = newer.copy()
    both.tags = list(dict.fromkeys([*held.tags, *incoming.tags]))
    both.name = newer.name or older.name
    given = older.params if older.given_params is None else older.given_params
    known = newer.params.keys() | given.keys()
    if added := {name: value for name, value in older.params.items() if name not in known}:
        both.params = newer.params | added
        if newer.given_params is None:
            both.given_params = newer.params
    # The newer's come first, since the first decides `best.ckpt`, and its modes win.
    both.monitors = newer.monitors | older.monitors | newer.monitors
    return both
