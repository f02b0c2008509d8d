"""A recorded command line that the script parses itself, with flags that skelly does not know."""

from __future__ import annotations

from collections.abc import Sequence

from skelly.base.secrets import MASK
from skelly.errors import UsageError
from skelly.harness.flags.spelling import canonical


def fill_secrets(recorded: Sequence[str], extra: Sequence[str]) -> tuple[list[str], list[str]]:
    """Put back each masked value from `extra`; return the command line and the unused extras."""
    words, unused = list(recorded), list(extra)
    for index, word in enumerate(recorded):
        if MASK not in word:
            continue
        before = recorded[index - 1] if index else ""
        name, equals, _ = word.partition("=")
        is_joined = bool(equals) and MASK not in name and "/" not in name
        flag = name if is_joined else before if before.startswith("-") else None
        value = _take(flag, unused)
        if value is None:
            shown = f"{flag}=VALUE" if is_joined else f"{flag} VALUE" if flag else "-- VALUE"
            raise UsageError(
                f"The script's argument {flag or word!r} held a secret, which is never recorded. "
                f"Give it again: skelly rerun TRIAL {'' if shown[0] == '-' else '-- '}{shown}"
            )
        words[index] = f"{flag}={value}" if is_joined else value
    return words, unused


def _take(flag: str | None, words: list[str]) -> str | None:
    """Remove a flag from these words and return its value; with no flag, a leading positional."""
    if flag is None:
        return words.pop(0) if words and not words[0].startswith("-") else None
    for index, word in enumerate(words):
        name, equals, value = word.partition("=")
        if canonical(name) == canonical(flag) and (equals or index + 1 < len(words)):
            del words[index]
            return value if equals else words.pop(index)
    return None
