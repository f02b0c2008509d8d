"""What varies in a sweep of a command, and how each value is spelt for it."""

from __future__ import annotations

import json
import re
from typing import Any

from skelly.base.command_words import NAME
from skelly.base.text import brief
from skelly.errors import UsageError
from skelly.folder.swept_values import SEED
from skelly.harness.config.reading import Config
from skelly.harness.config.tree import Scalar, Tree, replayable
from skelly.harness.sweep.axes import GRID, Axes, axis_kind, grid_value, split_grid
from skelly.sweep.options import Options

_WITH_EXPONENT = r"[+-]?(\d+\.?\d*|\.\d+)[eE][+-]?\d{1,2}"


class CommandAxes(Axes):
    """The axes of `--config` and `--grid`, by dotted name.

    Attributes:
        fixed: The config's plain values, which fill placeholders too.
    """

    def __init__(self, config: Config | None, options: Options) -> None:
        super().__init__(config.source if config else "--grid")
        trees = _flat(config.values, "") if config else {}
        self._spelt: dict[tuple[str, str], str] = {}
        given: set[str] = set()
        for text in options.grid:
            name, _, listed = (part.strip() for part in text.partition("="))
            if name in given:
                raise UsageError(
                    f"{brief(name)} is given by --grid twice. List its values in one.",
                    kind="conflict",
                )
            given.add(name)
            trees[name] = {GRID: [self._typed_value(name, item) for item in split_grid(listed)]}
        if options.seeds is not None and SEED not in given:
            trees.pop(SEED, None)
        self.fixed: dict[str, Tree] = {}
        for name, tree in trees.items():
            if not re.fullmatch(NAME, name):
                raise UsageError(
                    f"{brief(name)} cannot name a placeholder. Use a word such as lr, and put the "
                    "rest in the command, as in +optim.lr={lr}."
                )
            if isinstance(tree, dict):
                self.add(tree, (name,))
            else:
                self.fixed[name] = tree

    def spelt(self, values: dict[str, Any]) -> dict[str, tuple[str, Any]]:
        """Return each placeholder's text at a point, and its value as a parameter."""
        found = {name: (_text(tree), _value(tree)) for name, tree in self.fixed.items()}
        for name, value in values.items():
            tree = self.typed(name, value)
            found[name] = self._spelt.get((name, json.dumps(value)), _text(tree)), _value(tree)
        for name, (text, _) in found.items():
            if "\0" in text:
                raise UsageError(
                    f"a value of {name} holds a NUL, which no argument can. Remove it."
                )
        return found

    def _typed_value(self, name: str, text: str) -> Tree:
        """Only quotes around a whole value are the sweep's. Brackets and braces go as typed."""
        try:
            tree = grid_value(name, text)
        except UsageError:
            if not text:
                raise
            return Scalar(text, text)
        if isinstance(tree, Scalar):
            return tree
        if not isinstance(tree, list) or not all(isinstance(item, Scalar) for item in tree):
            return Scalar(text, text)
        self._spelt[name, json.dumps(replayable(tree))] = text
        return tree


def _flat(section: dict[str, Tree], prefix: str) -> dict[str, Tree]:
    found: dict[str, Tree] = {}
    for key, tree in section.items():
        if isinstance(tree, dict) and axis_kind(tree) is None:
            found |= _flat(tree, f"{prefix}{key}.")
        else:
            found[f"{prefix}{key}"] = tree
    return found


def _text(tree: Tree, *, is_item: bool = False) -> str:
    """Write a list or a mapping as both JSON and Hydra read it, as far as they agree."""
    if isinstance(tree, list):
        return f"[{','.join(_text(item, is_item=True) for item in tree)}]"
    if isinstance(tree, dict):
        pairs = (f"{json.dumps(key)}:{_text(item, is_item=True)}" for key, item in tree.items())
        return f"{{{','.join(pairs)}}}"
    is_quoted = is_item and isinstance(tree.value, str)
    return json.dumps(tree.text, ensure_ascii=False) if is_quoted else tree.text


def _value(tree: Tree) -> Any:
    """`1e-3` is a number. `007` and `1.10` may be names, and stay apart from `7` and `1.1`."""
    if isinstance(tree, list):
        return list(map(_value, tree))
    if isinstance(tree, dict):
        return _text(tree)
    return float(tree.text) if re.fullmatch(_WITH_EXPONENT, tree.text) else replayable(tree)
