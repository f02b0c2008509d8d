"""Media in the index: each row's items by name, and which metrics hold text."""

from __future__ import annotations

import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import orjson

from skelly.index.database import insert_many

if TYPE_CHECKING:
    from skelly.folder.media import Item
    from skelly.index.batch import MediaRow

TEXT = "text"

_OF_TRIAL = "trial = (SELECT _key FROM trials WHERE trial_id = ?)"
_SERIES = f"SELECT id FROM _media_series WHERE {_OF_TRIAL} AND name = ? AND kind = ?"
_ADD_SERIES = "INSERT OR IGNORE INTO _media_series (trial, name, kind, first) VALUES {}"


def write(connection: sqlite3.Connection, key: int, rows: Sequence[MediaRow], end: int) -> int:
    """Add a trial's next rows with media, up to `end` in all. Return how many items are unsound."""
    from skelly.folder.media import count_unsound, items_by_name

    entries: dict[tuple[str, str], list[tuple[Any, ...]]] = defaultdict(list)
    lines: list[Any] = []
    unsound = 0
    for number, row in enumerate(rows, end - len(rows)):
        if row.is_alone:
            lines += key, row.journal, row.line, number
        sound = items_by_name(row.media)
        unsound += count_unsound(row.media, sound)
        for name, items in sound.items():
            for kind in dict.fromkeys(item["kind"] for item in items):
                own = [item for item in items if item["kind"] == kind]
                entry = (row.iteration, number, row.logged_at, len(own), orjson.dumps(own))
                entries[name, kind].append(entry)
    firsts = [part for series, own in entries.items() for part in (key, *series, own[0][1])]
    insert_many(connection, _ADD_SERIES, 4, firsts)
    known = connection.execute("SELECT name, kind, id FROM _media_series WHERE trial = ?", [key])
    flat: list[Any] = []
    for name, kind, series_id in known.fetchall():
        for entry in entries.get((name, kind), ()):
            flat += series_id, *entry
    insert_many(connection, "INSERT INTO _media VALUES {}", 6, flat)
    insert_many(connection, "INSERT INTO _media_lines VALUES {}", 4, lines)
    return unsound


def note_texts(connection: sqlite3.Connection, key: int, rows: Iterable[tuple[str, int]]) -> None:
    """Record that these metrics hold text, each from some row on."""
    flat = [part for name, row in rows for part in (key, name, TEXT, row)]
    insert_many(connection, _ADD_SERIES, 4, flat)


def rewind(connection: sqlite3.Connection, key: int, row_count: int, media_rows: int) -> None:
    """Keep only what was in so many of a trial's rows, and of its rows with media."""
    limits = {"key": key, "rows": row_count, "media": media_rows, "text": TEXT}
    for statement in (
        "DELETE FROM _media WHERE number >= :media "
        "AND series IN (SELECT id FROM _media_series WHERE trial = :key)",
        "DELETE FROM _media_lines WHERE trial = :key AND number >= :media",
        "DELETE FROM _media_series WHERE trial = :key "
        "AND first >= CASE kind WHEN :text THEN :rows ELSE :media END",
    ):
        connection.execute(statement, limits)


class MediaReader:
    """The questions about media that readers ask of the index."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._execute = connection.execute

    def names(self, trial_ids: Collection[str]) -> list[tuple[str, str]]:
        """Return each name and kind that one of these trials has, sorted."""
        trials = self._execute("SELECT trial_id, _key FROM trials")
        keys = ",".join(str(key) for trial_id, key in trials if trial_id in trial_ids)
        query = f"SELECT DISTINCT name, kind FROM _media_series WHERE trial IN ({keys})"
        return sorted(self._execute(query))

    def has(self, trial_id: str, name: str, kind: str) -> bool:
        """Say whether a trial logged a name as this kind."""
        return self._execute(_SERIES, [trial_id, name, kind]).fetchone() is not None

    def iterations(self, trial_id: str, name: str, kind: str) -> list[int]:
        """Return the distinct iterations of a name, ascending."""
        query = f"SELECT DISTINCT iteration FROM _media WHERE series = ({_SERIES}) ORDER BY 1"
        return [iteration for (iteration,) in self._execute(query, [trial_id, name, kind])]

    def items(
        self, trial_id: str, name: str, kind: str, iteration: int | None
    ) -> Iterator[tuple[int, float, Item]]:
        """Yield a name's items, or those of one iteration, each after its iteration and time."""
        found = self._execute(
            f"SELECT iteration, logged_at, items FROM _media WHERE series = ({_SERIES}) "
            f"{'' if iteration is None else 'AND iteration = ?'} ORDER BY iteration, number",
            [trial_id, name, kind, *([] if iteration is None else [iteration])],
        )
        return ((at, time, item) for at, time, items in found for item in orjson.loads(items))

    def in_order(
        self, trial_id: str, names: Collection[str] | None
    ) -> Iterator[tuple[int, float, str, Item]]:
        """Yield a trial's items as logged, each after its iteration, time and name."""
        series = self._execute(f"SELECT id, name FROM _media_series WHERE {_OF_TRIAL}", [trial_id])
        wanted = {key: name for key, name in series if names is None or name in names}
        # Only the keys are sorted, since histograms may be too many to hold.
        found = self._execute(
            f"SELECT rowid FROM _media WHERE series IN ({','.join(map(str, wanted))}) "
            "ORDER BY number, series"
        )
        query = "SELECT series, iteration, logged_at, items FROM _media WHERE rowid = ?"
        for rowid in found:
            key, iteration, logged_at, items = self._execute(query, rowid).fetchone()
            yield from ((iteration, logged_at, wanted[key], item) for item in orjson.loads(items))

    def totals(self, trial_id: str) -> list[tuple[str, str, int, int]]:
        """Return each name and kind of a trial, with its number of items and highest iteration."""
        return self._execute(
            "SELECT name, kind, sum(count), max(iteration) FROM _media_series "
            f"CROSS JOIN _media ON series = id WHERE {_OF_TRIAL} GROUP BY id ORDER BY id",
            [trial_id],
        ).fetchall()

    def lines_alone(self, trial_id: str, journal: str) -> list[int]:
        """Return the lines of a journal, from 1, that hold media and no row of values."""
        query = f"SELECT line FROM _media_lines WHERE {_OF_TRIAL} AND journal = ? ORDER BY line"
        return [line for (line,) in self._execute(query, [trial_id, journal])]
