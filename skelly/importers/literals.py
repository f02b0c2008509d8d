"""Turning parameters that a tool stored as text back into values, where that is certain."""

from __future__ import annotations

import ast
import json
import re
from typing import Any

_WORDS = {"True": True, "False": False, "true": True, "false": False, "None": None}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,299}")
_SCIENTIFIC = re.compile(r"-?[0-9](\.[0-9]+)?[eE][-+][0-9]{1,2}")
_MAX_COLLECTION_CHARS = 10_000


def parameter_from_text(text: str) -> Any:
    """Return the value that Python or JSON would print as `text`, else `text` itself.

    So "0.001" and "1e-3" are floats, while "007", "1.10" and the commit "12e3456" stay text.
    """
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    if text.startswith(("[", "(", "{")) and len(text) <= _MAX_COLLECTION_CHARS:
        return _collection(text)
    try:
        number = float(text)
    except ValueError:
        return text
    return number if repr(number) == text or _SCIENTIFIC.fullmatch(text) else text


def _collection(text: str) -> Any:
    if "\\" in text:  # A stray backslash would make the parser warn.
        return text
    value = printed_value(text)
    is_exact = repr(value).replace(" ", "") == text.replace(" ", "").replace('"', "'")
    return value if isinstance(value, list | tuple | dict) and is_exact else text


class _NotFinite(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(float(node.id)) if node.id in ("nan", "inf") else node


def printed_value(text: str) -> Any:
    """Return what JSON or Python printed as `text`, or None if it is neither."""
    try:
        return json.loads(text)
    except (RecursionError, ValueError):
        try:
            return ast.literal_eval(_NotFinite().visit(ast.parse(text.strip(), mode="eval")))
        except (MemoryError, RecursionError, SyntaxError, TypeError, ValueError):
            return None
