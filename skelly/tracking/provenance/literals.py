"""Masking secrets in Python source, where only a literal or a comment can hold one."""

from __future__ import annotations

import io
import itertools
import re
from collections.abc import Iterator

from skelly.base import secrets
from skelly.base.secrets import MASK, Span


def scrub_code(text: str) -> str:
    """Mask as `secrets.scrub` does, but leave names, quotes and operators, so that it runs."""
    spans = secrets.find(text)
    if not spans:
        return text
    import tokenize  # Few files get this far.

    try:
        edits = list(_edits(text, spans))
    except (tokenize.TokenError, SyntaxError):
        return secrets.scrub(text)  # It did not run before, either.
    for start, end, mask in reversed(edits):
        text = text[:start] + mask + text[end:]
    return text


def _edits(text: str, spans: list[Span]) -> Iterator[tuple[int, int, str]]:
    for kind, first, last in _tokens(text):
        if kind == "NUMBER":
            if any(start <= first and last <= end for start, end in spans):
                yield first, last, f'"{MASK}"'
            continue
        is_formatted = False
        if kind == "STRING":
            prefix, quote = re.findall(r"^(\w*)('''|\"\"\"|.)", text[first:last])[0]
            first, last = first + len(prefix + quote), last - len(quote)
            is_formatted = "f" in prefix.lower()
        elif kind == "COMMENT":
            first += 1
        elif not kind.endswith("STRING_MIDDLE"):
            continue
        for span in spans:
            start, end = max(span[0], first), min(span[1], last)
            if start < end and not (is_formatted and _ends_in_expression(text[first:start])):
                # A last backslash belongs to the quote that follows it.
                yield start, start + len(text[start:end].rstrip("\\")), MASK


def _tokens(text: str) -> Iterator[tuple[str, int, int]]:
    import tokenize

    # The tokenizer refuses undecodable bytes, and one letter keeps positions as well as another.
    lines = io.StringIO(re.sub(r"[^\0-\x7f]", "x", text)).readlines()
    offsets = [0, 0, *itertools.accumulate(map(len, lines))]
    for token in tokenize.generate_tokens(iter(lines).__next__):
        if token.string:
            start, end = (offsets[line] + column for line, column in (token.start, token.end))
            yield tokenize.tok_name[token.type], start, end


def _ends_in_expression(part: str) -> bool:
    """Before Python 3.12 an f-string is one token, with the code between its braces."""
    found = re.search(r"\{([^{}]*)$", part.replace("{{", ""))
    return found is not None and len(re.findall("['\"]", found[1])) % 2 == 0
