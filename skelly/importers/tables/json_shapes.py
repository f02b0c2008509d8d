"""The shapes that a table takes in a JSON document."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from skelly.importers.tables.column_names import INDEX, STEPS, is_score, named
from skelly.importers.text_file import BadFile, NotAHistory

Records = list[dict[str, Any]]

_MAX_DEPTH = 3
_COUNT = re.compile(r"(?:(?:epoch|step|iter|iteration)[ _-]?)?([0-9]+)", re.IGNORECASE)


def table_in(document: Any, path: Path) -> tuple[Records, dict[str, Any]]:
    """Return a document's records, and the entries beside them."""
    records, beside = _split(document, path, 0)
    if not records:
        why = "it holds no history: neither a list of records nor a list for each metric."
        raise NotAHistory(path, why)
    return records, beside


def _split(document: Any, path: Path, depth: int) -> tuple[Records, dict[str, Any]]:
    if (records := _whole_table(document)) or not isinstance(document, dict) or depth > _MAX_DEPTH:
        return records, {}
    parts = {key: _split(value, path, depth + 1) for key, value in document.items()}
    lists = {
        key: value
        for key, value in document.items()
        if isinstance(value, list) and value and not parts[key][0]
    }
    tables = {key: part[0] for key, part in parts.items() if _is_history(part[0], key)}
    tables |= {
        key: _zipped(("step", "value"), x) for key, x in lists.items() if _are_points(x, key)
    }
    lists = {key: value for key, value in lists.items() if key not in tables}
    steps = {key: lists[key] for key in named(lists, STEPS)}
    columns = _columns(lists, path) if not tables or any(map(is_score, lists)) else {}
    records = _zipped(columns, zip(*columns.values(), strict=True))
    for key, table in tables.items():
        shared = {name: values for name, values in steps.items() if len(values) == len(table)}
        table = [{x: shared[x][place] for x in shared} | row for place, row in enumerate(table)]
        is_only = len(tables) == 1 and not columns and not is_score(key)
        records += table if is_only else _prefixed(table, key)
    beside = {
        key: value for key, value in document.items() if key not in {*columns, *steps, *tables}
    }
    return records, beside | {key: parts[key][1] for key in tables if parts[key][1]}


def _are_points(values: list[Any], key: str) -> bool:
    """Recognise a score's `[step, value]` pairs."""
    return (
        is_score(key)
        and _all(values, list)
        and all(len(x) == 2 and type(x[0]) is int for x in values)
    )


def _whole_table(document: Any) -> Records:
    """Read a list of records, TensorBoard's download, or what pandas' `to_json` writes."""
    if _all(document, dict):
        return list(document)
    if _all(document, list) and all(len(row) == 3 and _is_time(row[0]) for row in document):
        return _zipped(("Wall time", "Step", "Value"), document)
    if _all(document, list) and _all(document[0], str):
        return _zipped(document[0], document[1:])
    if not isinstance(document, dict):
        return []
    if _all(document.get("columns"), str) and _all(document.get("data"), list):
        return _indexed(document.get("index"), _zipped(document["columns"], document["data"]))
    if "schema" in document and _all(document.get("data"), dict):
        return [
            {INDEX if key == "index" else key: row[key] for key in row} for row in document["data"]
        ]
    if not _all(list(document.values()), dict):
        return []
    counts = [match[1] for key in document if (match := _COUNT.fullmatch(key))]
    if len(counts) == len(document):
        return _indexed(counts, list(document.values()))
    keys = list(dict.fromkeys(key for column in document.values() for key in column))
    if all(map(str.isdecimal, keys)):
        return _indexed(
            keys, [{name: document[name].get(key) for name in document} for key in keys]
        )
    return []


def _columns(lists: dict[str, list[Any]], path: Path) -> dict[str, list[Any]]:
    """Choose the lists that are columns, as against a setting such as the layers' sizes."""
    measured = [name for name in lists if is_score(name)] + named(lists, STEPS)
    lengths = {len(lists[name]): name for name in measured}
    if len(lengths) > 1:
        counts = " but ".join(f"{name!r} has {length}" for length, name in lengths.items())
        raise BadFile(
            path,
            f"its lists differ in length ({counts}), so it is unclear which values share a step. "
            "Fill the gaps with null.",
        )
    length = max(lengths or map(len, lists.values()), default=0)
    return {name: values for name, values in lists.items() if len(values) == length}


def _is_history(records: Records, key: str) -> bool:
    names = {name for record in records for name in record}
    return bool(names) and (any(map(is_score, {key, *names})) or bool(named(names, STEPS)))


def _prefixed(records: Records, key: str) -> Records:
    """Keep `train` and `val` apart, each counting its own rows unless it has steps."""
    steps = named({name for record in records for name in record}, STEPS)

    def own_name(name: str) -> str:
        if name == "value":
            return key
        return name if name in (*steps, INDEX) else f"{key}.{name}"

    return [
        ({} if steps else {INDEX: place})
        | {own_name(name): value for name, value in record.items()}
        for place, record in enumerate(records)
    ]


def _indexed(index: Any, records: Records) -> Records:
    if not isinstance(index, list) or len(index) != len(records):
        return records
    return [{INDEX: key, **record} for key, record in zip(index, records, strict=True)]


def _all(values: Any, kind: type) -> bool:
    return isinstance(values, list) and bool(values) and all(isinstance(x, kind) for x in values)


def _is_time(value: Any) -> bool:
    return isinstance(value, int | float) and value > 1e9


def _zipped(names: Iterable[str], rows: Iterable[Iterable[Any]]) -> Records:
    return [dict(zip(names, row, strict=False)) for row in rows]
