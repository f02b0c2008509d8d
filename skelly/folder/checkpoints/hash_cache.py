"""Hashing a checkpoint once for as long as its files stay as they are.

The answers are kept in the user's cache folder, so a read-only project gains too. Each is tied to
its files' inodes and change times, which no edit or copy leaves alone.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, cast

import orjson

from skelly.base import files
from skelly.base.cache import cache_folder, name_for
from skelly.base.file_state import FileState, state_of

SMALL_BYTES = 2**20  # Hashing this much is quicker than keeping the answer on disk.

_LONGEST_WAIT_S = 0.05
_MAX_REMEMBERED = 4096

_T = TypeVar("_T")


@dataclass
class _Sighting:
    states: list[tuple[str, FileState]]
    first_at: float
    answer: Any = None


_sightings: dict[tuple[Path, str], _Sighting] = {}


def hashed(
    path: Path, parts: Sequence[Path], how: str, read: Callable[[], _T], *, thorough: bool
) -> _T:
    """Return what `read` makes of a file or folder, calling it only if that is not known.

    Args:
        parts: The files that `read` reads.
        how: A word for what `read` works out.
        thorough: Take no earlier process's word, since a disk can decay without a trace.
    """
    states = _states(parts)
    seen = _sightings.get((path, how))
    if seen is None or seen.states != states:
        if len(_sightings) >= _MAX_REMEMBERED:
            _sightings.clear()
        seen = _sightings[path, how] = _Sighting(states, time.time())
    if seen.answer is not None:
        return cast(_T, seen.answer)
    is_large = sum(state.size for _, state in states) > SMALL_BYTES
    if is_large and not thorough and (answer := _stored(path, how, states)) is not None:
        return cast(_T, answer)
    ticks = [state.tick_s for _, state in states if not state.is_settled(seen.first_at)]
    if is_large and ticks and max(ticks) <= _LONGEST_WAIT_S:
        time.sleep(max(ticks))
    is_settled = all(state.is_settled(seen.first_at) for _, state in states)
    found = read()
    if is_settled and _states(parts) == states:
        seen.answer = found
        if is_large:
            with contextlib.suppress(OSError), files.replacing(_cache_file(path, how)) as draft:
                draft.write_bytes(orjson.dumps([_summary(states), found]))
    return found


def _states(parts: Sequence[Path]) -> list[tuple[str, FileState]]:
    return [(str(part), state_of(part)) for part in parts]


def _summary(states: list[tuple[str, FileState]]) -> str:
    import hashlib

    return hashlib.sha256(ascii(states).encode()).hexdigest()


def _stored(path: Path, how: str, states: list[tuple[str, FileState]]) -> Any:
    with contextlib.suppress(OSError, TypeError, ValueError):
        summary, answer = orjson.loads(_cache_file(path, how).read_bytes())
        return answer if summary == _summary(states) else None
    return None


def _cache_file(path: Path, how: str) -> Path:
    return cache_folder() / f"{how}-{name_for(path)}.json"
