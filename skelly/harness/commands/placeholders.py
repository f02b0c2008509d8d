"""The `{name}`s in a command, among the braces that belong to Hydra, JSON or a shell."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from skelly.base.text import brief
from skelly.errors import UsageError, suggest
from skelly.folder.swept_values import SEED

NAME = r"[^\W\d][\w./-]*"
_PLACEHOLDER = re.compile(rf"\{{\{{(?P<escaped>{NAME})\}}\}}|(?<!\$)\{{(?P<name>{NAME})\}}")
_SETTING = re.compile(rf"(?:-{{1,2}}|\+{{0,2}})(?P<key>{NAME})=(?P<value>.*)", re.DOTALL)
_FLAG = re.compile(rf"-{{1,2}}(?P<key>{NAME})")


def names_in(words: Sequence[str]) -> list[str]:
    """List a command's placeholders."""
    found = (match["name"] for word in words for match in _PLACEHOLDER.finditer(word))
    return list(dict.fromkeys(filter(None, found)))


def filled(words: Sequence[str], texts: Mapping[str, str]) -> list[str]:
    """Return the command with these values in it. What a value holds is never filled in again."""

    def text(match: re.Match[str]) -> str:
        return texts.get(match["name"], match[0]) if match["name"] else f"{{{match['escaped']}}}"

    return [_PLACEHOLDER.sub(text, word) for word in words]


def settings_in(words: Sequence[str]) -> Iterator[tuple[str, list[str], str]]:
    """Take a command apart. Yield each name that it sets, or "", with the words and the value."""
    rest = list(words)
    while rest:
        word = rest.pop(0)
        if setting := _SETTING.fullmatch(word):
            yield setting["key"], [word], setting["value"]
        elif not (flag := _FLAG.fullmatch(word)):
            yield "", [word], word
        elif rest and not _FLAG.match(rest[0]) and not _SETTING.fullmatch(rest[0]):
            yield flag["key"], [word, rest[0]], rest.pop(0)
        else:
            yield flag["key"], [word], ""


def flags_of(words: Sequence[str]) -> dict[str, list[str]]:
    """Return, by placeholder, the names of which it is the whole value: `optim.lr`, for one."""
    found: dict[str, list[str]] = {}
    for key, _, value in settings_in(words):
        match = _PLACEHOLDER.fullmatch(value.strip("'\""))
        if key and match and match["name"]:
            found.setdefault(match["name"], []).append(key)
    return found


def require_exactly(words: Sequence[str], names: Collection[str], *, has_seeds: bool) -> None:
    """Raise unless the command has a placeholder for each of these names, and for no other."""
    used = names_in(words)
    for name in used:
        if name not in names:
            hint = suggest(name, names) if names else f"Add --grid {name}=A,B."
            raise UsageError(
                f"the command has {{{name}}}, and the sweep has no such value. "
                f"{'Add --seeds N.' if name == SEED else hint} If the command itself is to get "
                f"those braces, write {{{{{name}}}}}.",
                kind="unknown_name",
            )
    for name in names:
        if name not in used:
            source = "--seeds" if name == SEED and has_seeds else brief(name)
            near = next((word for word in words if f"{{{name}" in word), None)
            raise UsageError(
                f"the command has no {{{name}}}, so {source} would change nothing in it. Put that "
                f"where the script takes the value, as in --{name} {{{name}}}."
                + (f" The braces in {brief(near)} are left to the command." if near else ""),
                kind="conflict",
            )
