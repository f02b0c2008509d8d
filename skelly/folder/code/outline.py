"""What a Python file does and imports, apart from how it is laid out or commented."""

from __future__ import annotations

import ast
import functools
import hashlib
import warnings
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

_BY_NAME = ("import_module", "__import__")
# These load a file by its path, or by a name that a config holds.
_BY_ANY_MEANS = ("spec_from_file_location", "SourceFileLoader", "run_path", "run_module")
_BY_HYDRA = ("instantiate", "call", "get_class", "get_method", "get_object")
_LAYOUT_FIELDS = ("ctx", "kind", "type_comment", "type_ignores")


class Outline(NamedTuple):
    """One file.

    Attributes:
        digest: The same for files that differ only in comments, docstrings and formatting.
        imports: The modules that it names, with leading dots for a relative import.
        prefixes: How the modules begin whose names it computes. "" stands for any.
    """

    digest: str
    imports: frozenset[str]
    prefixes: frozenset[str]


@functools.lru_cache(maxsize=1024)  # Versions share most of their files.
def outline_of(content: bytes) -> Outline:
    """Describe a file. One that this Python cannot parse counts byte for byte."""
    try:
        with warnings.catch_warnings():  # Of the user's escapes, which their own run showed.
            warnings.simplefilter("ignore")
            tree = ast.parse(content)
    except (SyntaxError, ValueError, RecursionError):
        return Outline(hashlib.sha256(content).hexdigest(), frozenset(), frozenset([""]))
    nodes = list(ast.walk(tree))
    imports = {name for node in nodes for name in _named_modules(node)}
    uses_hydra = any(name.partition(".")[0] == "hydra" for name in imports)
    prefixes = {start for node in nodes for start in _computed_modules(node, uses_hydra)}
    digest = hashlib.sha256(" ".join(_tokens(tree)).encode()).hexdigest()
    return Outline(digest, frozenset(imports), frozenset(prefixes))


def _tokens(tree: ast.AST) -> Iterator[str]:
    """Spell a tree out alike on every Python, which `ast.dump` does not: releases add fields."""
    waiting: deque[object] = deque([tree])
    while waiting:
        item = _plain(waiting.popleft())
        if isinstance(item, ast.Constant):
            yield hex(item.value) if type(item.value) is int else ascii(item.value)
        elif isinstance(item, ast.AST):
            fields = [(n, _plain(v)) for n, v in ast.iter_fields(item) if n not in _LAYOUT_FIELDS]
            used = {name: value for name, value in fields if not _is_unset(value)}
            yield f"{type(item).__name__}({','.join(sorted(used))})"
            waiting += (used[name] for name in sorted(used))
        elif isinstance(item, list):
            yield f"[{len(item)}]"
            waiting += item
        else:
            yield ascii(item)


def _is_unset(field: object) -> bool:
    """A release's new field is one of these in older code, as an import's `is_lazy` is 0."""
    return field is None or field == [] or (field == 0 and not isinstance(field, bool))


def _plain(item: object) -> object:
    """Drop what does nothing, and the wrapping of text in which Python's releases differ."""
    if isinstance(item, ast.JoinedStr):
        parts = [part for part in item.values if getattr(part, "value", None) != ""]
        if all(isinstance(part, ast.Constant) for part in parts):
            return ast.Constant("".join(vars(part)["value"] for part in parts))
        return ast.JoinedStr(parts)
    return [each for each in item if not _is_idle(each)] if isinstance(item, list) else item


def _is_idle(node: object) -> bool:
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_docstring or isinstance(node, ast.Pass)


def _named_modules(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        home = "." * node.level + (f"{node.module}." if node.module else "")
        yield from (home + alias.name for alias in node.names)


def _computed_modules(node: ast.AST, uses_hydra: bool) -> Iterator[str]:
    if not isinstance(node, ast.Call):
        return
    called = getattr(node.func, "attr", None) or getattr(node.func, "id", None)
    if called in _BY_NAME:
        start = _leading_text(node.args[0]) if node.args else ""
        yield "" if start.startswith(".") else start
    elif called in _BY_ANY_MEANS or (uses_hydra and called in _BY_HYDRA):
        yield ""


def _leading_text(node: ast.expr) -> str:
    """Return `models.` for `f"models.{name}"` or `"models." + name`."""
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        node = node.left
    if isinstance(node, ast.JoinedStr) and node.values:
        node = node.values[0]
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""
