"""The `{name}`s in a command, among the braces that belong to Hydra, JSON or a shell."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence

from skelly.base.command_words import NAME, settings_in
from skelly.base.text import brief
from skelly.errors import UsageError, suggest
from skelly.folder.swept_values import SEED

_PLACEHOLDER = re.compile(rf"\{{\{{(?P<escaped>{NAME})\}}\}}|(?<!\$)\{{(?P<name>{NAME})\}}")


def names_in(words: Sequence[str]) -> list[str]:
    """List a command's placeholders."""
    found = (match["name"] for word in words for match in _PLACEHOLDER.finditer(word))
    return list(dict.fromkeys(filter(None, found)))


def filled(words: Sequence[str], texts: Mapping[str, str]) -> list[str]:
    """Return the command with these values in it. What a value holds is never filled in again."""

    def text(match: re.Match[str]) -> str:
        return texts.get(match["name"], match[0]) if match["name"] else f"{{{match['escaped']}}}"

    return [_PLACEHOLDER.sub(text, word) for word in words]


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
