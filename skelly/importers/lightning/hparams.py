"""The plain values in Lightning's `hparams.yaml`, which may also hold whole models and data sets.

The YAML parser takes seconds for a megabyte, so Python objects are cut out by their indentation
before it sees them. No object is ever built.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from skelly.importers.literals import parameter_from_text
from skelly.importers.tables.cells import BOOLEANS
from skelly.importers.text_file import BadFile, NotAHistory, TextFile

MAX_VALUE_LINES = 1_000
MAX_PARSED_CHARS = 300_000

_OBJECT = object()
_PLAIN_TAG = r"tuple|\S*(?:Namespace|AttributeDict|EasyDict|OrderedDict|Path)\b"
# A line's indentation and list markers, its key, and the anchor and tag of its value.
_LINE = re.compile(r"( *(?:- )*)([^\s'\"&!*#][^:]*:(?: |$)|'[^']*': )?(?:&(\w+) ?)?(!!\S+)?")
_OBJECT_TAG = re.compile(rf"!!(?:binary|python/(?!{_PLAIN_TAG}))")
_LEFT_OUT = "!left-out"
_WORDS: dict[str, object] = {
    "": None,
    "~": None,
    "null": None,
    ".inf": math.inf,
    "-.inf": -math.inf,
    ".nan": math.nan,
}
_WORDS |= BOOLEANS
_FLOAT = re.compile(r"[-+]?[0-9]+\.[0-9]*(?:[eE][-+]?[0-9]+)?")


def read_hparams(path: Path, left_out: dict[str, int]) -> dict[str, Any]:
    """Return the plain values, and count the rest in `left_out`."""
    try:
        file = TextFile(path)
    except NotAHistory:
        if path.stat().st_size <= 1:
            return {}
        raise BadFile(path, "it is not YAML. Restore it from a copy, or delete it.") from None
    reader = _Reader(path, file.whole().split("\n"))
    try:
        params = reader.block(0, len(reader.lines))
    except (YAMLError, RecursionError, AssertionError) as error:
        cause = error.problem if isinstance(error, MarkedYAMLError) else "it cannot be parsed"
        why = f"it is cut short or is not YAML: {cause}. Restore it from a copy, or delete it."
        raise BadFile(path, why) from None
    left_out["parameters that are objects or very long"] = reader.dropped
    if not isinstance(params, dict | None):
        raise BadFile(path, "it does not give names their values. Restore it, or delete it.")
    return params or {}


class _Reader:
    def __init__(self, path: Path, lines: list[str]) -> None:
        self.lines = lines
        self.dropped = 0
        self._path = path
        self._chars = 0
        self._values = 0
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._anchor_lines = {
            match[3]: number
            for number, line in enumerate(lines)
            if "&" in line and (match := _parts(line))[3]
        }

    def block(self, start: int, end: int, column: int = 0) -> Any:
        """Parse some lines, the first from `column` on. The more there are, the less is kept."""
        for max_lines in (MAX_VALUE_LINES, 100, 10):
            text = "\n".join(self._pruned(start, end, max_lines))[column:]
            if self._chars + len(text) <= MAX_PARSED_CHARS:
                break
        self._chars += len(text)
        if self._chars > MAX_PARSED_CHARS:
            why = f"its plain values are over the limit of {MAX_PARSED_CHARS:,} characters."
            raise BadFile(self._path, why)
        stream = iter(YAML(typ="safe", pure=True).parse(text))
        first = next((event for event in stream if isinstance(event, events.NodeEvent)), None)
        return first and self._node(first, stream)

    def _pruned(self, number: int, end: int, max_lines: int) -> Iterator[str]:
        while number < end:
            line, parts = self.lines[number], _parts(self.lines[number])
            is_object = bool(parts[4] and _OBJECT_TAG.match(parts[4]))
            below = self._end_of(number) if is_object or parts[2] else number + 1
            if (
                is_object
                or len(line) > 10 * MAX_VALUE_LINES
                or self._is_long(number, below, max_lines)
            ):
                yield f"{parts[1]}{parts[2].rstrip() + ' ' if parts[2] else ''}{_LEFT_OUT}"
                number = below
            else:
                yield line
                number += 1

    def _is_long(self, number: int, end: int, max_lines: int) -> bool:
        if end - number <= max_lines:
            return False
        first = self.lines[number + 1]
        if first.lstrip().startswith("- ") or not _parts(first)[2]:
            return True
        # A mapping may be long only because of what is in it, unless it is a vocabulary.
        deeper = " " * (len(_parts(first)[1]) + 1)
        below = self.lines[number + 1 : end]
        keys = sum(not x.startswith(deeper) and not x.lstrip().startswith("- ") for x in below)
        return keys > MAX_VALUE_LINES

    def _end_of(self, number: int) -> int:
        """Return the number of the first line past the value that starts on this one."""
        parts = _parts(self.lines[number])
        indent = " " * len(parts[1])
        inside = (f"{indent} ", f"{indent}- ") if parts[2] else (indent or " ",)
        for end in range(number + 1, len(self.lines)):
            if self.lines[end] and not self.lines[end].startswith(inside):
                return end
        return len(self.lines)

    def _node(self, event: Any, stream: Iterator[Any]) -> Any:
        if isinstance(event, events.AliasEvent):
            return self._aliased(event.anchor)
        before = self._values
        self._values += 1
        if event.anchor:
            self._anchors[event.anchor] = _OBJECT, 0  # Until it is whole, in case it holds itself.
        if isinstance(event, events.ScalarEvent):
            value = _scalar(event)
        else:
            items = []
            while not isinstance(inner := next(stream), events.CollectionEndEvent):
                items.append(self._node(inner, stream))
            value = self._mapping(items) if isinstance(event, events.MappingStartEvent) else items
            value = _untagged(str(event.tag or ""), value)
        if event.anchor:
            self._anchors[event.anchor] = value, self._values - before
        return value

    def _aliased(self, anchor: str) -> Any:
        """Return an anchor's value, even if it was first written inside an object."""
        if anchor not in self._anchors:
            self._anchors[anchor] = _OBJECT, 0
            if (number := self._anchor_lines.get(anchor)) is not None:
                parts = _parts(self.lines[number])
                self.block(number, self._end_of(number), parts.start(3) - 1)
        value, size = self._anchors[anchor]
        if size > MAX_VALUE_LINES:  # Aliases of aliases multiply.
            return _OBJECT
        self._values += size
        return value

    def _mapping(self, items: list[Any]) -> dict[str, Any]:
        pairs = list(zip(items[::2], items[1::2], strict=True))
        kept = {
            str(key): value for key, value in pairs if key is not _OBJECT and value is not _OBJECT
        }
        self.dropped += len(pairs) - len(kept)
        return kept


def _parts(line: str) -> re.Match[str]:
    parts = _LINE.match(line)
    assert parts  # Every part is optional.
    return parts


def _scalar(event: Any) -> Any:
    if event.tag and not str(event.tag).endswith(":str"):
        return _OBJECT
    if event.style or event.tag:
        return event.value
    if event.value.lower() in _WORDS:
        return _WORDS[event.value.lower()]
    return float(event.value) if _FLOAT.fullmatch(event.value) else parameter_from_text(event.value)


def _untagged(tag: str, value: Any) -> Any:
    """Return the plain form of what PyYAML wrote for a set, a path or a kind of dict."""
    if tag.endswith(":set"):
        return [parameter_from_text(key) for key in value if isinstance(key, str)]
    if isinstance(value, dict):
        return value.get("dictitems", value) if "python/object/new" in tag else value
    if any(item is _OBJECT for item in value):
        return _OBJECT
    if tag.endswith("Path"):
        return re.sub("^//", "/", "/".join(map(str, value)))
    if tag.endswith("OrderedDict") and value and isinstance(value[0], list):
        return {str(pair[0]): pair[1] for pair in value[0] if isinstance(pair, list) and pair[1:]}
    return value
