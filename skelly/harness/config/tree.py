"""What a config file holds once it is parsed, whatever its format."""

from __future__ import annotations

import json
import math
from typing import Any, NamedTuple, TypeAlias

from skelly.errors import UsageError

MAX_BYTES = 1 << 20
MAX_VALUES = 20_000
MAX_DEPTH = 32


class BadConfig(UsageError):
    """A config that cannot be read as values."""

    kind = "bad_file"


class Scalar(NamedTuple):
    """One value: as it was typed, and as its format reads it.

    Only the flag knows whether `1.10` is a number or a version, so both are kept.
    """

    text: str
    value: str | int | float | bool | None


Tree: TypeAlias = "Scalar | list[Tree] | dict[str, Tree]"


class Budget:
    """Counts values as a tree is built, so that aliases cannot expand without end."""

    def __init__(self) -> None:
        self._values = 0
        self._characters = 0

    def spend(self, depth: int, characters: int = 0) -> None:
        self._values += 1
        self._characters += characters
        if depth > MAX_DEPTH:
            raise too_deep()
        if self._values > MAX_VALUES or self._characters > 2 * MAX_BYTES:
            raise BadConfig(
                f"it holds over {MAX_VALUES:,} values or {2 * MAX_BYTES >> 20} MiB of text, with "
                "aliases expanded. Keep data in a file of its own and give that file's path.",
                kind="too_large",
            )


def too_deep() -> BadConfig:
    return BadConfig(f"it is nested over {MAX_DEPTH} levels deep, or an alias contains itself.")


def natural(tree: Tree) -> Any:
    """Return the values as the file's format reads them."""
    if isinstance(tree, dict):
        return {key: natural(item) for key, item in tree.items()}
    return [natural(item) for item in tree] if isinstance(tree, list) else tree.value


def replayable(tree: Tree) -> Any:
    """Return strict JSON values that give every flag what the file gave it."""
    if isinstance(tree, dict):
        return {key: replayable(item) for key, item in tree.items()}
    if isinstance(tree, list):
        return [replayable(item) for item in tree]
    if isinstance(tree.value, float) and not math.isfinite(tree.value):
        return tree.text
    if isinstance(tree.value, int) and abs(tree.value) >= 2**63:
        return tree.text
    return tree.value if tree.value is None or json.dumps(tree.value) == tree.text else tree.text


def tree_of(value: Any, budget: Budget | None = None, depth: int = 0) -> Tree:
    """Build a tree from plain values, which may have scalars among them already."""
    budget = budget or Budget()
    budget.spend(depth)
    if isinstance(value, Scalar):
        return value
    if isinstance(value, dict):
        return {key: tree_of(item, budget, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [tree_of(item, budget, depth + 1) for item in value]
    if value is None or isinstance(value, int | float):
        return Scalar(json.dumps(value), value)
    text = value if isinstance(value, str) else value.isoformat()  # TOML has dates and times.
    return Scalar(text, text)
