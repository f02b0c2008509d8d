"""The values of a `--grid NAME=A,B` flag: text as it was typed, with YAML for lists and quotes."""

from __future__ import annotations

import re

from skelly.base.text import brief
from skelly.errors import UsageError
from skelly.harness.config.tree import Scalar, Tree

# A quote opens only where a value starts. Elsewhere it is an apostrophe.
_TOKEN = re.compile(r"""(?<![^,\[{:]) *(?:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*')|[][{}(),]""")


def grid_values(name: str, listed: str) -> list[Tree]:
    """Read what follows the `=`, split at each comma that is outside brackets and quotes."""
    items, start, depth = [], 0, 0
    for token in _TOKEN.finditer(listed):
        if token[0] in ("[", "{", "("):
            depth += 1
        elif token[0] in ("]", "}", ")"):
            depth = max(depth - 1, 0)
        elif token[0] == "," and not depth:
            items.append(listed[start : token.start()])
            start = token.end()
    return [_value(name, item.strip()) for item in (*items, listed[start:])]


def _value(name: str, text: str) -> Tree:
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
