"""Corrections: what `reopen(replace=)` changes in rows, which stay on disk as they were logged.

A correction is one file, written at once, that names the lines it applies to. So it counts wholly
or not at all, never touches a row that came later, and goes when a resume abandons its rows.
See docs/reference/format.md.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import orjson

from skelly.base import files
from skelly.base.values import INT64, RESERVED_NAMES, decode, same
from skelly.folder.journal import Journal, Row, is_valid_time, media_in
from skelly.folder.trial_dir import TrialDir


class Edit(NamedTuple):
    """One change to a row. Values are still encoded.

    Attributes:
        action: Give the row a value, take its value away, or put a new row after it.
        journal: The row's journal; empty for a new row that comes before all others.
        line: Its line, from 1.
        logged_at: Its time, or the new row's.
        old: What it held, if anything.
    """

    action: Literal["set", "remove", "insert"]
    journal: str
    line: int
    logged_at: float
    old: Any = None
    new: Any = None


class Entry(NamedTuple):
    """All that a correction does to one metric at one iteration.

    Attributes:
        attempt: The current attempt when it was made.
        recurs: Whether training came to the iteration several times, as it does in folds.
    """

    name: str
    iteration: int
    attempt: int
    recurs: bool
    edits: tuple[Edit, ...]

    @property
    def values(self) -> list[Any]:
        """The new values."""
        return [edit.new for edit in self.edits if edit.action != "remove"]

    @property
    def is_one_for_one(self) -> bool:
        """Whether each new value took an old one's place, and so is of the same weights."""
        return all(edit.action == "set" and edit.old is not None for edit in self.edits)

    @property
    def fills_a_gap(self) -> bool:
        """Whether the iteration had no value."""
        return all(edit.old is None for edit in self.edits)

    @property
    def is_one_score(self) -> bool:
        """Whether it gives one value to an iteration that training came to once."""
        return len(self.values) == 1 and not self.recurs

    def edits_of(self, logged_at: float | None, value: Any) -> list[Edit]:
        """Return the edits that replace a value which was logged at some time."""
        timed = (edit for edit in self.edits if edit.logged_at == logged_at)
        return [edit for edit in timed if edit.old is not None and same(decode(edit.old), value)]


_ByLine = dict[tuple[str, int], list[tuple[Entry, Edit]]]


class Corrections:
    """The entries that count in a trial: for each metric and iteration, the latest.

    Args:
        paths: The trial's corrections, oldest first.
        counts: Says whether an edit's row is part of the trial's history.

    Attributes:
        media_entries: The same for media, whose values are a row's list of items.
        damaged: What is wrong with each file that is left out.
        version: Text that changes whenever a file does, or how much of it counts.
    """

    def __init__(self, paths: list[Path], counts: Callable[[Entry, Edit], bool]) -> None:
        self.entries: dict[tuple[str, int], Entry] = {}
        self.media_entries: dict[tuple[str, int], Entry] = {}
        self.damaged: dict[Path, Exception] = {}
        versions = []
        for path in paths:
            stat = path.stat()
            versions.append(f"{path.name}:{stat.st_size}:{stat.st_mtime_ns}")
            try:
                stored = _read(path, versions[-1])
            except (KeyError, TypeError, ValueError) as error:
                self.damaged[path] = error
                continue
            counted = 0
            for latest, entries in zip((self.entries, self.media_entries), stored, strict=True):
                for entry in entries:
                    if edits := tuple(edit for edit in entry.edits if counts(entry, edit)):
                        latest[entry.name, entry.iteration] = entry._replace(edits=edits)
                        counted += len(edits)
            versions.append(str(counted))
        self.version = " ".join(versions)

    @functools.cached_property
    def names(self) -> list[str]:
        """The metrics that are corrected."""
        return list(dict.fromkeys(name for name, _ in self.entries))

    @functools.cached_property
    def _by_line(self) -> _ByLine:
        return _by_line(self.entries.values())

    @functools.cached_property
    def _media_by_line(self) -> _ByLine:
        return _by_line(self.media_entries.values())

    @property
    def has_leading_rows(self) -> bool:
        """Whether new values or media come before all rows."""
        return ("", 0) in self._by_line or ("", 0) in self._media_by_line

    def leading_rows(self) -> list[Row]:
        """Return the new rows that come before all others."""
        return _new_rows(self._by_line.get(("", 0), ()))

    def applied(self, journal: str, line: int, row: Row) -> tuple[Row | None, list[Row]]:
        """Return a corrected row, or None if nothing is left of it; and the new rows after it."""
        if not (edits := self._by_line.get((journal, line))):
            return row, []
        values = _edited(row["values"], row["iteration"], edits)
        corrected = Row(iteration=row["iteration"], logged_at=row["logged_at"], values=values)
        return corrected if values or not row["values"] else None, _new_rows(edits)

    def with_media(self, journal: str, line: int, row: Row) -> Row:
        """Return a row with its media corrected, and its values as they were."""
        if not (edits := self._media_by_line.get((journal, line))):
            return row
        return {**row, "media": _edited(media_in(row), row["iteration"], edits)}

    def media_after(self, journal: str, line: int) -> list[Row]:
        """Return the new rows of media after a line."""
        edits = self._media_by_line.get((journal, line))
        rows = _new_rows(edits) if edits else []
        return [{**row, "values": {}, "media": row["values"]} for row in rows]


def _by_line(entries: Iterable[Entry]) -> _ByLine:
    found = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: entry.iteration):
        for edit in entry.edits:
            found[edit.journal, edit.line].append((entry, edit))
    return dict(found)


def _edited(
    old: dict[str, Any], iteration: int, edits: Iterable[tuple[Entry, Edit]]
) -> dict[str, Any]:
    values = dict(old)
    for entry, edit in edits:
        if edit.action == "set" and entry.iteration == iteration:
            values[entry.name] = edit.new
        elif edit.action == "remove" and entry.iteration == iteration:
            values.pop(entry.name, None)
    return values


def _new_rows(edits: Iterable[tuple[Entry, Edit]]) -> list[Row]:
    """Metrics that are new at one iteration share a row."""
    rows: dict[tuple[int, float], Row] = {}
    for entry, edit in edits:
        if edit.action == "insert":
            empty = Row(iteration=entry.iteration, logged_at=edit.logged_at, values={})
            row = rows.setdefault((entry.iteration, edit.logged_at), empty)
            row["values"][entry.name] = edit.new
    return list(rows.values())


def write(trial: TrialDir, entries: Sequence[Entry], media: Sequence[Entry] = ()) -> None:
    """Store a correction, which counts from that instant. The caller holds the trial's lock."""
    stored = {
        key: [entry._asdict() | {"edits": [e._asdict() for e in entry.edits]} for entry in listed]
        for key, listed in ({"entries": entries} | ({"media": media} if media else {})).items()
    }
    with files.replacing(trial.new_correction()) as draft:
        draft.write_bytes(orjson.dumps(stored, option=orjson.OPT_APPEND_NEWLINE))
    files.sync(trial.path)


@functools.lru_cache(maxsize=64)
def _read(path: Path, version: str) -> tuple[list[Entry], list[Entry]]:
    """A running trial's history is asked for with every batch that is indexed."""
    stored = orjson.loads(path.read_bytes())
    return list(map(_entry, stored["entries"])), list(map(_entry, stored.get("media", ())))


def _entry(stored: dict[str, Any]) -> Entry:
    edits = tuple(Edit(*(edit[key] for key in Edit._fields)) for edit in stored["edits"])
    entry = Entry(stored["name"], stored["iteration"], stored["attempt"], stored["recurs"], edits)
    numbers = (entry.iteration, entry.attempt, *(edit.line for edit in edits))
    if not all(type(number) is int and number in INT64 for number in numbers):
        raise ValueError("its numbers are wrong")
    if type(entry.name) is not str or entry.name in RESERVED_NAMES:
        raise ValueError("it names no metric")
    for edit in edits:
        is_placed = edit.journal == "" or Journal.from_name(edit.journal)
        is_known = edit.action in ("set", "remove", "insert")
        if not (is_placed and is_known and is_valid_time(edit.logged_at)):
            raise ValueError("it has an edit that is not one")
    return entry
