"""`skelly.toml`: a project's defaults for all of its readers. See docs/guides/comparing.md."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from skelly.base.messages import warn
from skelly.base.metric_names import Mode
from skelly.base.text import brief
from skelly.errors import BadFile, suggest

MAX_BYTES = 100_000

_TEXTS, _LISTS = ("metric", "at", "per"), ("by", "ignore")
_EXAMPLES = {"metric": '"val_acc"', "at": '"last:10"', "per": '"task"'}


class Defaults(NamedTuple):
    """What the file says. None stands for a key that it lacks."""

    metric: str | None = None
    at: str | None = None
    by: list[str] | None = None
    ignore: list[str] | None = None
    per: str | None = None
    direction: Mapping[str, Mode] = {}


def read_defaults(path: Path) -> Defaults:
    """Read and check the file, which need not exist."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except (FileNotFoundError, NotADirectoryError):
        return Defaults()
    except OSError as error:
        raise BadFile(f"Cannot read {path}: {error.strerror}.", kind="io") from None
    if len(data) > MAX_BYTES:
        raise BadFile(f"{path} is larger than {MAX_BYTES:,} bytes. Shorten it.", kind="too_large")
    found: dict[str, Any] = {}
    for written, value in _parsed(path, data).items():
        if (key := written.lower()) in found:
            raise BadFile.at(path, f"it gives {key} twice. Keep one.")
        found[key] = _checked(path, key, value)
    return Defaults(**found)


def _parsed(path: Path, data: bytes) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    from skelly.base.encodings import decoded

    if (found := decoded(data)) is None:
        raise BadFile.at(path, "it is not text. Save it as UTF-8.")
    if found.is_guess:
        warn(f"{path} is not UTF-8, so it is read as Windows-1252.")
    try:
        return tomllib.loads("\n".join(found.text.splitlines()))
    except (ValueError, RecursionError) as error:
        advice = 'Write lines such as metric = "val_acc", with quotes around text.'
        raise BadFile.at(path, f"it is not TOML: {error}. {advice}") from None


def _checked(path: Path, key: str, value: object) -> object:
    if key in _TEXTS:
        if isinstance(value, str):
            return value
        raise BadFile.at(path, f"{key} is {brief(value)}. Give text, such as {_EXAMPLES[key]}.")
    if key in _LISTS:
        names = [value] if isinstance(value, str) else value
        if isinstance(names, list) and all(isinstance(name, str) for name in names):
            return names
        raise BadFile.at(path, f'{key} is {brief(value)}. Give names, such as ["lr", "arch"].')
    if key != "direction":
        raise BadFile.at(path, f"there is no key {brief(key)}. {suggest(key, Defaults._fields)}")
    if not isinstance(value, dict):
        advice = 'Write [direction], and under it lines such as cost = "min".'
        raise BadFile.at(path, f"direction is {brief(value)}. {advice}")
    return _directions(path, value, "")


def _directions(path: Path, table: dict[str, Any], prefix: str) -> dict[str, str]:
    """TOML takes an unquoted `val.cost` for a table, and people mean one name."""
    found: dict[str, str] = {}
    for name, value in table.items():
        if isinstance(value, dict):
            found |= _directions(path, value, f"{prefix}{name}.")
        elif isinstance(value, str) and value.lower() in ("min", "max"):
            found[prefix + name] = value.lower()
        else:
            misplaced = " Keys go above [direction]." if name in Defaults._fields else ""
            problem = f"the direction of {brief(prefix + name)} is {brief(value)}"
            raise BadFile.at(path, f'{problem}. Write "min" or "max".{misplaced}')
    return found
