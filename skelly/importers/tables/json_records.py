"""The rows in a JSON or JSON Lines file."""

from __future__ import annotations

import contextlib
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from skelly.base.values import MAX_NESTING, Value, decode
from skelly.importers.tables.column_names import STEPS, is_score, named
from skelly.importers.tables.json_shapes import Records, table_in
from skelly.importers.text_file import MAX_WHOLE_CHARS, BadFile, TextFile

LINE_SUFFIXES = (".jsonl", ".ndjson")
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


def is_json(file: TextFile) -> bool:
    """Recognise JSON by its name or, since logs have any name, by how it starts."""
    start = _REMARK.sub("", file.start)
    return file.suffix in (".json", *LINE_SUFFIXES) or bool(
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
                    raise BadFile(self.path, why, number)
                yield number, record

    def _parse_whole(self) -> Records:
        documents = read_documents(self._file)
        records, self.params = table_in(
            documents[0] if len(documents) == 1 else documents, self.path
        )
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
        raise BadFile(file.path, why, first_line + error.lineno - 1) from None
    except (RecursionError, ValueError):
        why = "it is nested too deeply, or has a number of thousands of digits."
        raise BadFile(file.path, why, first_line) from None
    gap = _SPACE.match(text, end)
    return value, gap.end() if gap else end


def _is_record(only: dict[str, Any]) -> bool:
    """Tell a log's first record from a whole history on one line."""
    has_step = any(isinstance(only[name], int | float) for name in named(only, STEPS))
    return has_step and not any(isinstance(only[name], list) for name in only if is_score(name))
