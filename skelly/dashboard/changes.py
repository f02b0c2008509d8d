"""Sending only what changed since a reply that the page already has."""

from __future__ import annotations

import threading
from collections import OrderedDict
from typing import Any

from skelly.report.documents import Document

_REMEMBERED = 32

_Digests = dict[str, int | dict[str, int]]

_sent: OrderedDict[str, _Digests] = OrderedDict()
_lock = threading.Lock()


def changes(document: Document, since: str | None) -> Document:
    """Return a document as its difference from the one marked `since`, or else whole.

    A field that is a dictionary is compared entry by entry. workspace/changes.js undoes this.
    """
    digests = {name: _digest(value) for name, value in document.items()}
    mark = f"{hash(repr(digests)):x}"
    with _lock:
        earlier = _sent.get(since or "", {})
        _sent[mark] = digests
        _sent.move_to_end(mark)
        if len(_sent) > _REMEMBERED:
            _sent.popitem(last=False)
    whole, entries, removed = {}, {}, {}
    for name, now in digests.items():
        before = earlier.get(name)
        if now == before:
            continue
        if isinstance(now, dict) and isinstance(before, dict):
            entries[name] = {key: document[name][key] for key in now if now[key] != before.get(key)}
            removed[name] = [key for key in before if key not in now]
        else:
            whole[name] = document[name]
    return {"mark": mark, "whole": whole, "entries": entries, "removed": removed}


def _digest(value: Any) -> int | dict[str, int]:
    if isinstance(value, dict):
        return {key: hash(repr(entry)) for key, entry in value.items()}
    return hash(repr(value))
