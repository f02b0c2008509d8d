"""YAML 1.2, read from the parser's nodes, where each value still has its spelling."""

from __future__ import annotations

import warnings
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.error import MarkedYAMLError, YAMLError, YAMLWarning
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from skelly.base.text import brief
from skelly.harness.config.tree import BadConfig, Budget, Scalar, Tree

_CORE = "tag:yaml.org,2002:"
_TYPED = {"null", "bool", "int", "float"}
# Dates stay text, and PyYAML writes a tuple with a tag of its own.
_KNOWN = _TYPED | {"str", "timestamp", "value", "merge", "seq", "map", "python/tuple"}


class _BoundedComposer(Composer):
    """Stops at a limit as soon as it is passed: the parser is slow on a file full of values."""

    def __init__(self, loader: Any = None) -> None:
        super().__init__(loader)
        self._budget = Budget()
        self._level = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._budget.spend(self._level)
        self._level += 1
        node = super().compose_node(parent, index)
        self._level -= 1
        return node


def parse_yaml(text: str) -> Tree:
    """Parse one document. No object is ever constructed from a tag."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Composer = _BoundedComposer
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", YAMLWarning)  # An anchor may be defined again.
            nodes = [node for node in yaml.compose_all(text) if node.tag != f"{_CORE}null"]
    except MarkedYAMLError as error:
        raise BadConfig(_explain(error, text)) from None
    except (YAMLError, AssertionError) as error:  # ruamel asserts on an unknown %YAML version.
        raise BadConfig(f"it is not YAML: {str(error).splitlines()[0]}.") from None
    if len(nodes) > 1:
        raise _at(nodes[1], "a second YAML document starts here. Remove the '---' before it.")
    return _Walker().tree(nodes[0], 0) if nodes else {}


def _explain(error: MarkedYAMLError, text: str) -> str:
    mark = error.problem_mark or error.context_mark
    cause = ", ".join(filter(None, (error.context, error.problem)))
    if error.context_mark and error.context_mark.line != mark.line:
        cause += f" (it starts on line {error.context_mark.line + 1})"
    if text[mark.index : mark.index + 1] == "\t":
        cause = "YAML does not allow a tab here. Use spaces"
    elif "escape" in cause:
        cause += ". Put text with backslashes in single quotes"
    return f"line {mark.line + 1}: {cause}."


def _at(node: Node, message: str) -> BadConfig:
    return BadConfig(f"line {node.start_mark.line + 1}: {message}")


def _text(node: ScalarNode) -> Scalar:
    # ruamel leaves an emoji that is escaped as in JSON, as two surrogates, in halves.
    text = node.value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    return Scalar(text, text)


class _Walker:
    def __init__(self) -> None:
        self._budget = Budget()
        self._constructor = YAML(typ="safe", pure=True).constructor

    def tree(self, node: Node, depth: int) -> Tree:
        self._budget.spend(depth, len(node.value) if isinstance(node, ScalarNode) else 0)
        kind = str(node.tag).removeprefix(_CORE)
        if kind not in _KNOWN:
            raise _at(node, f"the tag {brief(kind)} is not supported. Write a plain value.")
        if isinstance(node, ScalarNode):
            return self._typed(node) if kind in _TYPED else _text(node)
        if isinstance(node, MappingNode):
            return self._mapping(node, depth)
        return [self.tree(item, depth + 1) for item in node.value]

    def _typed(self, node: ScalarNode) -> Scalar:
        try:
            return Scalar(node.value, self._constructor.construct_object(node))
        except (ValueError, LookupError):  # `0x_` and `._` look like numbers to the resolver.
            return _text(node)

    def _mapping(self, node: MappingNode, depth: int) -> dict[str, Tree]:
        merged: dict[str, Tree] = {}
        own: dict[str, Tree] = {}
        for key_node, value_node in node.value:
            key, value = self.tree(key_node, depth + 1), self.tree(value_node, depth + 1)
            if not isinstance(key, Scalar):
                raise _at(key_node, "a key must be a name, not a list or a mapping.")
            if key_node.tag == f"{_CORE}merge":
                for source in value if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise _at(key_node, "'<<' can only merge mappings.")
                    merged = source | merged
            elif key.text in own:
                raise _at(key_node, f"{brief(key.text)} is given twice. Remove one.")
            else:
                own[key.text] = value
        return merged | own
