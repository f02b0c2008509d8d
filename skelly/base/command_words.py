"""The settings in the command line of a program whose flags skelly does not know."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

NAME = r"[^\W\d][\w./-]*"
_SETTING = re.compile(rf"(?:-{{1,2}}|\+{{0,2}})(?P<key>{NAME})=(?P<value>.*)", re.DOTALL)
_FLAG = re.compile(rf"-{{1,2}}(?P<key>{NAME})")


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
