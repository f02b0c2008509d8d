"""The plain values in Lightning's `hparams.yaml`, which may also hold whole models and data sets.

Only the parser's events are read, so no object is ever built.
"""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from skelly.errors import BadFile
from skelly.importers.literals import parameter_from_text
from skelly.importers.tables.cells import BOOLEANS
from skelly.importers.text_file import NotAHistory, TextFile

MAX_VALUE_LINES = 1_000
MAX_KEPT_CHARS = 300_000

_OBJECT = object()
_LINE_CHARS = 80  # Where PyYAML folds a text.
_PLAIN_TAG = r"tuple|\S*(?:Namespace|AttributeDict|EasyDict|OrderedDict|Path)\b"
_OBJECT_TAG = re.compile(rf"tag:yaml.org,2002:python/(?!{_PLAIN_TAG})")
# A model's weights are nearly all of a large file, and the parser takes a second for 2 MB of them.
_WEIGHTS = re.compile(r"(?<=!!binary \|\n)(?: +[A-Za-z0-9+/=]+\n)+")
# PyYAML writes no space after an alias that is a key, and YAML 1.2 reads the colon as its name.
_ALIAS_AS_KEY = re.compile(r"^[ :-]*\*id[0-9]+(?=:)", re.MULTILINE)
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
        raise BadFile.at(path, "it is not YAML. Restore it from a copy, or delete it.") from None
    text = _ALIAS_AS_KEY.sub(r"\g<0> ", _WEIGHTS.sub("", file.whole()))
    try:
        params = _Hparams(text).read()
    except (YAMLError, RecursionError, AssertionError) as error:
        cause = error.problem if isinstance(error, MarkedYAMLError) else "it cannot be parsed"
        why = f"it is cut short or is not YAML: {cause}. Restore it from a copy, or delete it."
        raise BadFile.at(path, why) from None
    if not isinstance(params, dict | None):
        raise BadFile.at(path, "it does not give names their values. Restore it, or delete it.")
    for max_lines in (MAX_VALUE_LINES, 100, 10):  # The more there is, the less is kept.
        dropped: list[str] = []
        kept: dict[str, Any] = _kept(params or {}, max_lines, dropped)
        if len(repr(kept)) <= MAX_KEPT_CHARS:
            left_out["parameters that are objects or very long"] = len(dropped)
            return kept
    why = f"its plain values are over the limit of {MAX_KEPT_CHARS:,} characters."
    raise BadFile.at(path, why)


class _Hparams:
    """Turns a text's events into plain values, with `_OBJECT` in place of any other."""

    def __init__(self, text: str) -> None:
        self._events: Iterator[Any] = YAML(typ="safe", pure=True).parse(text)
        self._last_line = text.rstrip().count("\n")
        self._values = 0
        self._anchors: dict[str, tuple[Any, int]] = {}

    def read(self) -> Any:
        first = next((x for x in self._events if isinstance(x, events.NodeEvent)), None)
        return first and self._node(first)

    def _node(self, event: Any) -> Any:
        if isinstance(event, events.AliasEvent):
            value, size = self._anchors.get(event.anchor, (_OBJECT, 0))
            if size > MAX_VALUE_LINES:  # Aliases of aliases multiply.
                return _OBJECT
            self._values += size
            return value
        before = self._values
        self._values += 1
        value = _scalar(event) if isinstance(event, events.ScalarEvent) else self._collection(event)
        if value is _OBJECT:
            self._values = before + 1
        if event.anchor:
            self._anchors[event.anchor] = value, self._values - before
        return value

    def _collection(self, start: Any) -> Any:
        """Read an object's parts too, since a plain value may be an alias of one of them."""
        tag, items = str(start.tag or ""), []
        try:
            while not isinstance(event := next(self._events), events.CollectionEndEvent):
                items.append(self._node(event))
        except MarkedYAMLError as error:
            is_wanted = not _OBJECT_TAG.match(tag) and len(items) <= MAX_VALUE_LINES
            if is_wanted or error.problem_mark.line < self._last_line:
                raise
            # The file is cut short inside what is left out anyway.
            self._events = itertools.repeat(events.CollectionEndEvent())
            return _OBJECT
        if _OBJECT_TAG.match(tag):
            return _OBJECT
        if isinstance(start, events.SequenceStartEvent):
            return _untagged(tag, items)
        pairs = zip(items[::2], items[1::2], strict=True)
        return _untagged(tag, {str(k): _OBJECT if k is _OBJECT else v for k, v in pairs})


def _kept(value: Any, max_lines: int, dropped: list[str]) -> Any:
    """Leave the objects and the long values out of every mapping, and list their names."""
    if isinstance(value, list):
        return [_kept(item, max_lines, dropped) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {}
    for name, item in value.items():
        # A mapping may be long only because of what is in it, unless it is a vocabulary.
        is_long = len(item) > MAX_VALUE_LINES if type(item) is dict else _lines(item) > max_lines
        if item is _OBJECT or is_long:
            dropped.append(name)
        else:
            kept[name] = _kept(item, max_lines, dropped)
    return kept


def _lines(value: Any) -> int:
    if isinstance(value, list | dict):
        return sum(map(_lines, value.values() if isinstance(value, dict) else value)) or 1
    return 1 + len(value) // _LINE_CHARS if isinstance(value, str) else 1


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
    if tag.endswith(":set") and isinstance(value, dict):
        return [parameter_from_text(key) for key, item in value.items() if item is not _OBJECT]
    if isinstance(value, dict):
        return value.get("dictitems", value) if "python/object/new" in tag else value
    if any(item is _OBJECT for item in value):
        return _OBJECT
    if tag.endswith("Path"):
        return re.sub("^//", "/", "/".join(map(str, value)))
    if tag.endswith("OrderedDict") and value and isinstance(value[0], list):
        return {str(pair[0]): pair[1] for pair in value[0] if isinstance(pair, list) and pair[1:]}
    return value
