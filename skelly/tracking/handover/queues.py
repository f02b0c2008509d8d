"""Sending a trial along with each item of a `queue.Queue`, to the thread that takes it.

The items stay as they are, and their senders are listed beside them. `_put` and `_get` are wrapped
because they run under the queue's lock, even in a thread that has waited since before any trial.
"""

from __future__ import annotations

import functools
import queue
import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from skelly.tracking.process.places import Place
from skelly.tracking.runtime import places

_SENDERS = "_skelly_senders"


class _Senders:
    """Who put each item of one queue. Items are known by id, so that none is kept alive."""

    def __init__(self) -> None:
        self._places: dict[int, deque[Place | None]] = {}
        self._count = 0
        self._latest: Place | None = None
        self._has_dropped = False
        # By thread: the item that it took last, and where it belonged before that.
        self._taken: dict[int, tuple[int, Place]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _Senders, ()

    def note_put(self, item: object, waiting: int) -> None:
        if self._count > waiting:  # Items were dropped, and their ids may come again.
            self._places, self._count, self._has_dropped = {}, 0, True
        # What a thread gives back, such as a GPU or a connection, is nobody's work. None is the
        # word to stop, or the empty slot in whose place a connection comes back.
        taken, before = self._taken.pop(threading.get_ident(), (0, None))
        place = None
        if taken == id(item) and before is not None:
            places.go_back(before)
        elif item is not None and taken != id(None):
            place = self._latest = places.belonging()
        self._places.setdefault(id(item), deque()).append(place)
        self._count += 1

    def note_get(self, item: object, newest_first: bool) -> None:
        self._taken[threading.get_ident()] = id(item), places.belonging()
        if senders := self._places.get(id(item)):
            place = senders.pop() if newest_first else senders.popleft()
            self._count -= 1
            if not senders:
                del self._places[id(item)]
            if place is not None:
                places.follow(place, self._latest)
        elif self._has_dropped and item is not None and self._latest is not None:
            places.follow(self._latest, self._latest)


def _put(method: Callable[..., Any]) -> Callable[..., Any]:
    def put(items: Any, /, *args: Any, **kwargs: Any) -> Any:
        if args and type(items)._put is put:  # Else a subclass's method, which was heard, calls it.
            senders = vars(items).get(_SENDERS) or vars(items).setdefault(_SENDERS, _Senders())
            senders.note_put(args[0], items._qsize())
        return method(items, *args, **kwargs)

    return put


def _get(method: Callable[..., Any]) -> Callable[..., Any]:
    def get(items: Any, /, *args: Any, **kwargs: Any) -> Any:
        item = method(items, *args, **kwargs)
        if type(items)._get is get and (senders := vars(items).get(_SENDERS)):
            senders.note_get(item, isinstance(items, queue.LifoQueue))
        return item

    return get


def _wrap(kind: type) -> None:
    for name, wrapper in (("_put", _put), ("_get", _get)):
        method = getattr(kind, name)
        if method.__module__ != __name__:
            setattr(kind, name, wrapper(method))


def install() -> None:
    """Follow every kind of `queue.Queue`, whether it is defined already or later."""
    initialize = queue.Queue.__init__

    @functools.wraps(initialize)
    def initialize_followed(items: Any, /, *args: Any, **kwargs: Any) -> None:
        _wrap(type(items))
        initialize(items, *args, **kwargs)

    queue.Queue.__init__ = initialize_followed  # type: ignore[assignment, method-assign]
    kinds: list[type] = [queue.Queue]
    for kind in kinds:
        _wrap(kind)
        kinds += kind.__subclasses__()
