"""The rows in a JSON or JSON Lines file, in any shape that a table takes there."""

from __future__ import annotations

import contextlib
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from skelly.base.metric_names import is_score
from skelly.base.values import MAX_NESTING, Value, decode
from skelly.errors import BadFile
from skelly.importers.tables.column_names import INDEX, PLURAL_STEPS, STEPS, TIMES, named, plain
from skelly.importers.text_file import MAX_WHOLE_CHARS, NotAHistory, TextFile

_REMARK = re.compile(r"^[ \t]*(?://|#|```).*", re.MULTILINE)
_OPENING = re.compile(r'\s*(\{\s*["}]|\[\s*[\[{])')
# A few lines of a script's greeting, and then a record on a line of its own.
_TITLED = re.compile(r'(?:(?![ \t]*[{\[]).*\n){1,10}\{".*\}\r?\n')
_SPACE = re.compile(r"[\s,]*")
# A string, to pass over, or a comma after a last item, as a script that prints JSON leaves.
_LAST_COMMA = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*"?)|,(?=\s*[]}])')
_RECORDS_FOR_NAMES = 1000
_MAX_LIST_CHARS = 1000
_DECODER = json.JSONDecoder()

Records = list[dict[str, Any]]

_MAX_DEPTH = 3
_COUNT = re.compile(r"(?:(?:epoch|step|iter|iteration)[ _-]?)?([0-9]+)", re.IGNORECASE)


def is_json(file: TextFile) -> bool:
    """Recognise JSON by its name or, since logs have any name, by how it starts."""
    start = _REMARK.sub("", file.start)
    return file.suffix in (".json", ".jsonl", ".ndjson") or bool(
        _OPENING.match(start) or _TITLED.match(start)
    )


def read_documents(file: TextFile) -> list[Any]:
    """Parse a whole file: one JSON value, or several in a row."""
    text = _REMARK.sub("", file.whole())
    documents, place = [], len(text) - len(text.lstrip())
    while place < len(text):
        document, place = _parse(file, text, place, 1)
        documents.append(document)
    return documents


def flatten(
    record: dict[str, Any], left_out: dict[str, int], prefix: str = "", depth: int = 0
) -> dict[str, Value]:
    """Join nested names with dots. Nulls are gaps, and a short list is kept as text."""
    flat: dict[str, Value] = {}
    for key, value in record.items():
        name = prefix + key.strip()
        if type(value) is dict and any(inner.startswith("$") for inner in value):
            value = decode(value)
        if type(value) is list and len(value) == 1 and type(value[0]) is float:
            value = value[0]
        if type(value) is dict and depth < MAX_NESTING:
            flat |= flatten(value, left_out, f"{name}.", depth + 1)
        elif isinstance(value, list | dict):
            if len(text := json.dumps(value, ensure_ascii=False)) <= _MAX_LIST_CHARS:
                flat[name] = text
            else:
                left_out["long lists"] = left_out.get("long lists", 0) + 1
        elif value is not None:
            flat[name] = value
    return flat


class JsonTable:
    """A file's records, flattened. Only JSON Lines is streamed."""

    separator = ""

    def __init__(self, file: TextFile) -> None:
        self.path = file.path
        self.params: dict[str, object] = {}
        self.left_out: dict[str, int] = {}
        self._file = file
        self._parsed = None if self._has_a_record_a_line() else self._parse_whole()
        names: dict[str, Value] = {}
        try:
            for _, record in itertools.islice(self.records(), _RECORDS_FOR_NAMES):
                names |= record
        except BadFile:
            if not names:  # Otherwise the names decide first whether the damage matters.
                raise
        self.columns = list(names)

    def records(self) -> Iterator[tuple[int, dict[str, Value]]]:
        """Yield each record with its line number, or in a whole document its position."""
        self.left_out = {}
        found = self._by_line() if self._parsed is None else enumerate(self._parsed, 1)
        for number, record in found:
            yield number, flatten(record, self.left_out)

    def _lines(self) -> Iterator[tuple[int, str]]:
        title = _TITLED.match(self._file.start)
        above = title[0].count("\n") - 1 if title else 0
        for number, line in enumerate(self._file.lines(MAX_WHOLE_CHARS), 1):
            if number > above and line.strip() and not _REMARK.match(line):
                yield number, line.strip()

    def _has_a_record_a_line(self) -> bool:
        lines = [line for _, line in itertools.islice(self._lines(), 2)]
        if len(lines) >= (2 if self._file.suffix == ".json" else 1):
            with contextlib.suppress(BadFile):
                first = _parse(self._file, lines[0], 0, 1)[0]
                if isinstance(first, dict):
                    return len(lines) > 1 or _is_record(first)
        return False

    def _by_line(self) -> Iterator[tuple[int, dict[str, Any]]]:
        for number, line in self._lines():
            place = 0
            while place < len(line):
                record, place = _parse(self._file, line, place, number)
                if not isinstance(record, dict):
                    why = 'it is not a JSON object such as {"step": 1, "loss": 0.5}. Delete it.'
                    raise BadFile.at(self.path, why, number)
                yield number, record

    def _parse_whole(self) -> Records:
        documents = read_documents(self._file)
        document = documents[0] if len(documents) == 1 else documents
        records, self.params = _split(document, self.path, 0)
        if not records:
            why = "it holds no history: neither a list of records nor a list for each metric."
            raise NotAHistory.at(self.path, why)
        return records


def _parse(file: TextFile, text: str, place: int, first_line: int) -> tuple[Any, int]:
    """Return the value at `place`, and where the next one starts."""
    try:
        value, end = _DECODER.raw_decode(text, place)
    except json.JSONDecodeError as error:
        mended = _LAST_COMMA.sub(lambda found: found[1] or " ", text)
        if mended != text:
            return _parse(file, mended, place, first_line)
        is_cut = error.msg.startswith("Unterminated") or re.fullmatch(
            r"[\w.+-]*\s*", text[error.pos :]
        )
        why = (
            "the JSON stops short, so the file is cut off. Copy it again, or mend that line."
            if is_cut
            else f"it is not JSON at column {error.colno}: {error.msg.removesuffix(' at')}."
        )
        raise BadFile.at(file.path, why, first_line + error.lineno - 1) from None
    except (RecursionError, ValueError):
        why = "it is nested too deeply, or has a number of thousands of digits."
        raise BadFile.at(file.path, why, first_line) from None
    gap = _SPACE.match(text, end)
    return value, gap.end() if gap else end


def _is_record(only: dict[str, Any]) -> bool:
    """Tell a log's first record from a whole history on one line."""
    has_step = any(isinstance(only[name], int | float) for name in named(only, STEPS))
    return has_step and not any(isinstance(only[name], list) for name in only if is_score(name))


def _split(document: Any, path: Path, depth: int) -> tuple[Records, dict[str, Any]]:
    """Return a document's records, and the entries beside them."""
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
        records += table if is_only else _prefixed(table, key, path)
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
        raise BadFile.at(
            path,
            f"its lists differ in length ({counts}), so it is unclear which values share a step. "
            "Fill the gaps with null.",
        )
    length = max(lengths or map(len, lists.values()), default=0)
    return {name: values for name, values in lists.items() if len(values) == length}


def _is_history(records: Records, key: str) -> bool:
    names = {name for record in records for name in record}
    return bool(names) and (any(map(is_score, {key, *names})) or bool(named(names, STEPS)))


def _prefixed(records: Records, key: str, path: Path) -> Records:
    """Keep `train` and `val` apart, each counting its own rows unless it has steps."""
    names = {name for record in records for name in record}
    steps = named(names, STEPS)
    axes = [x for x in named(names, (*PLURAL_STEPS, "x", "t")) if _may_be_steps(x, records)]
    if axes and not steps:
        raise NotAHistory.at(
            path,
            f"{axes[0]!r} under {key!r} may be its steps or one more metric. If it is the steps, "
            "rename it `step`. If Sacred wrote the file, import it in its run's folder.",
        )
    times = [x for x in named(names, TIMES) if all(_is_time(row.get(x)) for row in records)]

    def own_name(name: str) -> str:
        if plain(name) in ("value", "values"):
            return key
        return name if name in (*steps, *times, INDEX) else f"{key}.{name}"

    return [
        ({} if steps else {INDEX: place})
        | {own_name(name): value for name, value in record.items()}
        for place, record in enumerate(records)
    ]


def _may_be_steps(name: str, records: Records) -> bool:
    """A list that only counts the rows changes nothing, and a fractional `t` is a duration."""
    values = [record.get(name) for record in records]
    if plain(name) == "t" and not _all(values, int):
        return False
    return all(values != list(range(first, first + len(values))) for first in (0, 1))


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
