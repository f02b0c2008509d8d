"""A trial's name and tags: what may be stored, and how two copies of its record combine.

Beside the name and the tags, a record keeps the last `_Edit` of each. Of two copies' edits the one
with the higher clock wins. See "Edits of the name and tags" in docs/reference/format.md.
"""

from __future__ import annotations

import hashlib
import itertools
import time
from collections.abc import Collection, Iterable
from typing import NamedTuple

from skelly.base.secrets import scrub
from skelly.base.text import storable
from skelly.folder.record import Record

_NAME = "name"
_MAX_CLOCK = 2**62


class _Edit(NamedTuple):
    """The last change to the name or to one tag. A later one compares greater.

    Attributes:
        clock: Unix time in microseconds, raised above every edit that its copy had seen. It is 0
            for what the trial began with.
        untimed: How many changes were found since that came with no edit, as skelly 0.1.0's do.
        digest: That of the text, or empty if it was removed.
    """

    clock: int = 0
    untimed: int = 0
    digest: str = ""


def label(text: object) -> str:
    """Return a name, a tag or a note as it is stored, with any secret in it masked."""
    return storable(scrub(str(text)))


def give_tags(record: Record, tags: Iterable[str]) -> None:
    """Add the tags that a trial comes with. That is no edit, so one that was removed stays so."""
    edits = _edits(record)
    for tag in tags:
        if (key := _digest(tag)) not in edits:
            edits[key] = _Edit(digest=key)
            record.tags = [*record.tags, tag]
    _store(record, edits)


def relabel(
    record: Record,
    *,
    name: str | None = None,
    add: Iterable[str] = (),
    remove: Collection[str] = (),
    insist: bool = False,
) -> None:
    """Change a record's tags, and its name unless that is None. An empty name clears it.

    Args:
        insist: Count a name or a tag that it has already as an edit too. A person who types it
            means it to hold in other copies, and a script that is started again does not.
    """
    edits = _edits(record)
    seen = max((edit.clock for edit in edits.values()), default=0)
    clock = itertools.count(max(time.time_ns() // 1000, seen + 1))
    for tag in add:
        if insist or tag not in record.tags:
            record.tags = [*(other for other in record.tags if other != tag), tag]
            edits[_digest(tag)] = _Edit(next(clock), 0, _digest(tag))
    edits |= {_digest(tag): _Edit(next(clock)) for tag in record.tags if tag in remove}
    record.tags = [tag for tag in record.tags if tag not in remove]
    if name is not None and (insist or (name or None) != record.name):
        record.name = name or None
        edits[_NAME] = _Edit(next(clock), 0, _digest(name) if name else "")
    _store(record, edits)


def merged(held: Record, incoming: Record, *, is_incoming_newer: bool) -> Record:
    """Return the newer of two records of one trial, with whatever was added to the other.

    That is its monitors and the parameters of `update_params`. The name and the tags go by their
    own edits, whichever record is newer.
    """
    newer, older = (incoming, held) if is_incoming_newer else (held, incoming)
    both = with_merged_labels(newer, held, incoming)
    given = older.params if older.given_params is None else older.given_params
    known = newer.params.keys() | given.keys()
    if added := {name: value for name, value in older.params.items() if name not in known}:
        both.params = newer.params | added
        if newer.given_params is None:
            both.given_params = newer.params
    # The newer's come first, since the first decides `best.ckpt`, and its modes win.
    both.monitors = newer.monitors | older.monitors | newer.monitors
    return both


def with_merged_labels(record: Record, held: Record, incoming: Record) -> Record:
    """Return a copy of a record with the name and the tags that two copies' last edits left."""
    ours, theirs = _edits(held), _edits(incoming)
    edits = {key: max(ours.get(key, _Edit()), theirs.get(key, _Edit())) for key in ours | theirs}
    if names_conflict(held, incoming):
        edits[_NAME] = ours[_NAME]
    both = record.copy()
    both.name = held.name if edits.get(_NAME) == ours.get(_NAME) else incoming.name
    if edits in (ours, theirs):
        both.tags = held.tags if edits == ours else incoming.tags
    else:
        last = {tag: edits[_digest(tag)] for tag in [*held.tags, *incoming.tags]}
        kept = (tag for tag in last if last[tag].digest)
        # Every copy lists them in one order: those that it came with, then the rest as added.
        both.tags = sorted(kept, key=lambda tag: last[tag] if last[tag].clock else _Edit())
    if _edits(both) != edits:  # Or a sync would rewrite records that have nothing to learn.
        _store(both, edits)
    return both


def names_conflict(held: Record, incoming: Record) -> bool:
    """Say whether two copies have different names, with nothing to show which is the later."""
    if held.name == incoming.name or not (held.name and incoming.name):
        return False
    ours, theirs = _edits(held)[_NAME], _edits(incoming)[_NAME]
    is_timed = ours.clock and not ours.untimed
    return (ours.clock, ours.untimed) == (theirs.clock, theirs.untimed) and not is_timed


def _digest(text: str) -> str:
    """Edits hold no text, so that a secret is gone once its tag is."""
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _edits(record: Record) -> dict[str, _Edit]:
    """Return the last edits, by `_NAME` or a tag's digest, with those that nobody recorded."""
    now = {key: key for key in map(_digest, record.tags)}
    now |= {_NAME: _digest(record.name)} if record.name else {}
    if not isinstance(record.edits, dict):
        return {key: _Edit(digest=digest) for key, digest in now.items()}
    edits = {}
    for key, stored in record.edits.items():
        match stored:
            case [int(clock), int(untimed), str(digest)] if (
                0 <= clock < _MAX_CLOCK and 0 <= untimed < _MAX_CLOCK
            ):
                edits[key] = _Edit(clock, untimed, digest)
    for key in edits | now:
        last, digest = edits.get(key, _Edit()), now.get(key, "")
        if last.digest != digest:
            edits[key] = _Edit(last.clock, last.untimed + 1, digest)
    return edits


def _store(record: Record, edits: dict[str, _Edit]) -> None:
    record.edits = {key: list(edit) for key, edit in edits.items()}
