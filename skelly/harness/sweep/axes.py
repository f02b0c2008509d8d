"""A config and `--grid` flags, taken apart into fixed values and the axes that vary."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, cast, get_args

from skelly.base.text import brief
from skelly.errors import UsageError, suggest
from skelly.harness.config.reading import Config
from skelly.harness.config.tree import Scalar, Tree, natural, replayable, tree_of
from skelly.harness.flags.command_line import CommandLine
from skelly.harness.flags.config_keys import settings_of
from skelly.harness.flags.config_values import warn_if_several
from skelly.harness.flags.spelling import canonical, respell_number
from skelly.sweep.options import Options
from skelly.sweep.space import Range, RangeKind

GRID = "grid_search"
_MAY_VARY = ("skelly_seed", "skelly_dataroot", "skelly_fork")
_Path = tuple[Any, ...]  # A flag's key, then keys and indices within that flag's value.
# A quote opens only where a value starts. Elsewhere it is an apostrophe.
_TOKEN = re.compile(r"""(?<![^,\[{:]) *(?:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*')|[][{}(),]""")


class _WrittenAxis(NamedTuple):
    path: _Path
    kind: str
    items: Tree


class Axes:
    """What varies in a sweep, as it was written.

    Attributes:
        grid: The values of each axis that is tried in full, by dotted name.
        ranges: The axes that are sampled.
    """

    def __init__(self, source: str) -> None:
        self._source = source
        self.grid: dict[str, list[Any]] = {}
        self.ranges: dict[str, Range] = {}
        self._paths: dict[str, _Path] = {"seed": ("seed",)}
        self._typed: dict[tuple[str, str], Tree] = {}

    def add(self, tree: Tree, path: _Path) -> None:
        """Take the axes that lie in a part of the config."""
        for axis in _axes(tree, path):
            self._add(axis)

    def typed(self, name: str, value: Any) -> Tree:
        """Return one of an axis's values as it was written."""
        typed = self._typed.get((name, json.dumps(value)))
        return tree_of(value) if typed is None else typed

    def _may_vary(self, key: str) -> bool:
        return True

    def _add(self, axis: _WrittenAxis) -> None:
        name = ".".join(map(str, axis.path))
        self._paths[name] = axis.path
        try:
            if not self._may_vary(axis.path[0]):
                raise UsageError("it is not a parameter, so it cannot vary. Give it one value.")
            if not isinstance(axis.items, list) or not axis.items:
                raise UsageError(
                    f"{axis.kind} needs a list of values in brackets, and nothing beside it."
                )
            if any(_axes(axis.items, ())):
                raise UsageError(f"the values of {axis.kind} must be plain, not swept in turn.")
            if axis.kind == GRID:
                self.grid[name] = self._listed(name, axis.items)
            elif axis.kind == "choice":
                self.ranges[name] = Range("choice", self._listed(name, axis.items))
            else:
                ends = [_end(name, item, whole=axis.kind == "randint") for item in axis.items]
                self.ranges[name] = Range(cast("RangeKind", axis.kind), ends)
        except UsageError as error:
            raise UsageError(f"{self._source}: {name}: {error}", kind=error.kind) from None

    def _listed(self, name: str, items: list[Tree]) -> list[Any]:
        """Return the distinct values as JSON, and remember how each was written."""
        values = {json.dumps(value := replayable(item)): (value, item) for item in items}
        self._typed |= {(name, text): item for text, (_, item) in values.items()}
        return [value for value, _ in values.values()]


class Template(Axes):
    """The config of a script's sweep, from which each point gets a plain one."""

    def __init__(
        self,
        command_line: CommandLine,
        argv: Sequence[str],
        config: Config | None,
        options: Options,
    ) -> None:
        super().__init__(config.source if config else "--grid")
        self._dests = command_line.dests()
        self._values = _by_flag(config, self._dests) if config else {}
        given = command_line.given(argv)
        for key in list(self._values):
            if self._dests.get(key) in given and any(_axes(self._values[key], (key,))):
                del self._values[key]
        self._lay_over(options, given)
        for key, tree in self._values.items():
            self.add(tree, (key,))

    def config(self, values: dict[str, Any]) -> Config:
        """Return the config of the point with these values."""
        tree: Tree = self._values
        for name, value in values.items():
            tree = _with(tree, self._paths[name], self.typed(name, value))
        return Config(self._source, cast("dict[str, Tree]", tree))

    def _may_vary(self, key: str) -> bool:
        dest = self._dests.get(key, "")
        return not dest.startswith("skelly_") or dest in _MAY_VARY

    def _lay_over(self, options: Options, given: set[str]) -> None:
        """Put `--grid` and `--seeds` in place of what the file says of the same flags."""
        seen = set()
        for text in options.grid:
            name, _, listed = text.partition("=")
            key, *inner = self._locate(name.strip())
            if (place := (self._dests[key], *inner)) in seen or self._dests[key] in given:
                raise UsageError(
                    f"{brief(name)} is given by --grid and by another flag. Keep one.",
                    kind="conflict",
                )
            seen.add(place)
            if not inner:
                self._forget(key)
            axis: Tree = {GRID: [grid_value(name, item) for item in split_grid(listed)]}
            self._values[key] = _with(self._values.get(key), tuple(inner), axis)
        if options.seeds is not None:
            if (self._dests["seed"],) in seen or self._dests["seed"] in given:
                raise UsageError(
                    "--seeds chooses the seeds, and so does another flag. Keep one.",
                    kind="conflict",
                )
            self._forget("seed")

    def _forget(self, key: str) -> None:
        dest = self._dests[key]
        self._values = {k: v for k, v in self._values.items() if self._dests.get(k) != dest}

    def _locate(self, name: str) -> list[str]:
        """Split a dotted name into a flag's key and a place within that flag's value."""
        parts = name.split(".")
        for cut in range(len(parts), 0, -1):
            if (key := canonical(".".join(parts[:cut]))) in self._dests:
                return [key, *parts[cut:]]
        hint = suggest(name, (key for key in self._dests if not key.startswith("skelly_")))
        raise UsageError(
            f"--grid: the script has no flag {brief(name)}. {hint}", kind="unknown_name"
        )


def holds_axes(config: Config, command_line: CommandLine) -> bool:
    """Say whether a config asks for a sweep."""
    return any(any(_axes(tree, ())) for tree in _by_flag(config, command_line.dests()).values())


def _by_flag(config: Config, dests: dict[str, str]) -> dict[str, Tree]:
    def is_axis(key: str, tree: dict[str, Tree]) -> bool:
        kind = axis_kind(tree)
        return kind is not None and f"{key}.{kind}" not in dests

    return {key: each.tree for key, each in settings_of(config, dests, is_axis).items()}


def axis_kind(tree: dict[str, Tree]) -> str | None:
    """Return the kind of axis that a mapping describes, if it describes one."""
    if GRID in tree:
        return GRID
    kinds = (kind for kind in get_args(RangeKind) if isinstance(tree.get(kind), list))
    return next(kinds, None) if len(tree) == 1 else None


def _axes(tree: Tree, path: _Path) -> Iterator[_WrittenAxis]:
    if isinstance(tree, dict) and (kind := axis_kind(tree)):
        yield _WrittenAxis(path, kind, tree[kind] if len(tree) == 1 else tree)
    elif not isinstance(tree, Scalar):
        for step, item in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from _axes(item, (*path, step))


def _with(tree: Tree | None, path: _Path, value: Tree) -> Tree:
    """Return a copy of a tree with one value set."""
    if not path:
        return value
    step, rest = path[0], path[1:]
    if isinstance(tree, list) and str(step) in map(str, range(len(tree))):
        return [_with(item, rest, value) if i == int(step) else item for i, item in enumerate(tree)]
    mapping = tree if isinstance(tree, dict) and axis_kind(tree) is None else {}
    return {**mapping, step: _with(mapping.get(step), rest, value)}


def _end(name: str, tree: Tree, *, whole: bool) -> Any:
    if isinstance(tree, Scalar) and (text := respell_number(tree.text, integer=whole)):
        with contextlib.suppress(ValueError):
            end = int(text) if whole else float(text)
            warn_if_several(name, tree.text, text)
            return end
    return natural(tree)


def split_grid(listed: str) -> list[str]:
    """Split the `A,B` of `--grid NAME=A,B` at commas outside brackets and quotes."""
    items, start, depth = [], 0, 0
    for token in _TOKEN.finditer(listed):
        if token[0] in ("[", "{", "("):
            depth += 1
        elif token[0] in ("]", "}", ")"):
            depth = max(depth - 1, 0)
        elif token[0] == "," and not depth:
            items.append(listed[start : token.start()])
            start = token.end()
    return [item.strip() for item in (*items, listed[start:])]


def grid_value(name: str, text: str) -> Tree:
    """Keep text as it was typed, with YAML for lists and quotes."""
    from skelly.harness.config.yaml_nodes import parse_yaml

    if not text:
        raise UsageError(f"--grid {name}: a value is empty. Remove it, or write '' for empty text.")
    is_yaml = text[0] in "[{'\""
    try:
        tree = parse_yaml(f"[{text}]")
    except UsageError as error:
        if is_yaml:
            cause = str(error).removeprefix("line 1: ")
            raise UsageError(f"--grid {name}: cannot read {brief(text)}: {cause}") from None
        return Scalar(text, text)
    first = tree[0] if isinstance(tree, list) and len(tree) == 1 else None
    if first is not None and (is_yaml or (isinstance(first, Scalar) and first.text == text)):
        return first
    return Scalar(text, text)
