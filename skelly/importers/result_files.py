"""Reading the files that trackers keep for each run, which a live or killed one leaves torn."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from skelly.base.values import Value
from skelly.errors import BadFile
from skelly.importers.text_file import TextFile

Parse = Callable[[str], Any]

_LITTER = (".DS_Store", "._", "Thumbs.db", "desktop.ini")


def files_under(folder: Path) -> dict[str, Path]:
    """Return the files at any depth by relative name, without those that file managers leave."""
    files = (
        Path(parent, name)
        for parent, _, names in os.walk(folder)
        for name in names
        if not name.startswith(_LITTER)
    )
    return {file.relative_to(folder).as_posix(): file for file in sorted(files)}


def count_files(folder: Path) -> int:
    """Count the files at any depth. A missing folder has none."""
    return sum(len(names) for _, _, names in os.walk(folder))


def is_empty(path: Path) -> bool:
    """Say whether a run has yet to write anything to this file."""
    return not path.exists() or path.stat().st_size == 0


def note_torn_line(left_out: dict[str, int], path: Path) -> None:
    """Report that a file's last line was cut short."""
    left_out[f"unfinished lines at the end of {path}"] = 1


def json_object(path: Path, parse: Parse = json.loads) -> dict[str, Any]:
    """Read a file that holds one JSON object."""
    try:
        return _object(TextFile(path).whole(), parse)
    except (RecursionError, ValueError) as error:
        raise BadFile(
            f"{path} is cut short or damaged ({error}). Restore it from a copy."
        ) from None


def json_lines(
    path: Path, left_out: dict[str, int], parse: Parse = json.loads
) -> Iterator[dict[str, Any]]:
    """Stream a file that holds a JSON object a line, leaving out a torn last one."""
    if is_empty(path):
        return
    for number, line in enumerate(TextFile(path).lines(), 1):
        if not line.strip():
            continue
        try:
            record = _object(line, parse)
        except (RecursionError, ValueError):
            if line.endswith("\n") or not line.startswith("{"):
                raise BadFile(
                    f"Line {number} of {path} is not a JSON object. Mend or remove that line."
                ) from None
            note_torn_line(left_out, path)
            return
        yield record


def _object(text: str, parse: Parse) -> dict[str, Any]:
    value = parse(text)
    if not isinstance(value, dict):
        raise ValueError("it is not a JSON object")
    return value


def flat_items(nested: dict[str, Any], separator: str) -> Iterator[tuple[str, Any]]:
    """Flatten nested objects, joining their keys as the tool does."""
    for key, value in nested.items():
        if isinstance(value, dict):
            for inner, leaf in flat_items(value, separator):
                yield f"{key}{separator}{inner}", leaf
        else:
            yield key, value


def scalars(items: Iterable[tuple[str, Any]], left_out: dict[str, int]) -> dict[str, Value]:
    """Keep what can be a metric's value, and count the lists."""
    values = {}
    for name, value in items:
        if isinstance(value, list):
            left_out["lists"] = left_out.get("lists", 0) + 1
        elif value is not None:
            values[name] = value
    return values
