"""What the text in a table's cell means."""

from __future__ import annotations

import math
import re
import unicodedata

Number = int | float

BOOLEANS = {"true": True, "false": False}
_PLAIN = re.compile(
    r"[-+]?(?:[0-9]{1,300}|([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?)"
)
_GAP = re.compile(r"#?n/?a|n\.a\.|<na>|nat|null|none|missing|:?[-–—]*:?|\?", re.IGNORECASE)
_NOT_FINITE = {
    sign + word: float(sign + meaning)
    for sign in ("", "+", "-")
    for meaning, words in (
        ("nan", ("nan", ".nan", "nan(ind)")),
        ("inf", ("inf", ".inf", "infinity", "∞")),
    )
    for word in words
}
# What str() makes of a tensor or repr() of a NumPy scalar, as a script may log by mistake.
_WRAPPED = re.compile(r"(?:tensor|array|np\.(?:float|int)\d+)\(\[?([^,()\[\]]+)\]?(?:, \w+=.*)?\)")
_SPELLINGS = {
    mark: re.compile(
        rf"(?P<whole>[-+]?(?:[0-9]{{0,300}}|[1-9][0-9]{{0,2}}(?:[{group} '’][0-9]{{3}}){{1,99}}))"
        rf"(?:[{mark}](?P<fraction>[0-9]*))?(?:e(?P<power>[-+]?[0-9]{{1,4}}))?(?P<percent> ?%)?"
    )
    for mark, group in (".,", ",.")
}
_COULD_BE_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}\.[0-9]{3}")


def is_gap(text: str) -> bool:
    """Recognise the ways to write "no value". NaN is a value."""
    return _GAP.fullmatch(text) is not None


def readings(text: str) -> dict[str, Number]:
    """Return the number that `text` is with each decimal mark that makes it one.

    So "0,5" has one reading, "1,234" has two that differ, and a word has none.
    """
    plain = _PLAIN.fullmatch(text)
    if plain and not _COULD_BE_THOUSANDS.fullmatch(text):
        if plain[1] is None:
            return dict.fromkeys(".,", int(text))
        return {".": float(text)} if "." in text else dict.fromkeys(".,", float(text))
    if wrapped := _WRAPPED.fullmatch(text):
        inner = readings(wrapped[1].strip())
        return {".": inner["."]} if "." in inner else {}
    if not text.isascii():
        text = re.sub("[−–]", "-", "".join(map(_narrow, text)))
    text = text.lower()
    if text in _NOT_FINITE:
        return dict.fromkeys(".,", _NOT_FINITE[text])
    matches = {mark: pattern.fullmatch(text) for mark, pattern in _SPELLINGS.items()}
    return {
        mark: _number(match)
        for mark, match in matches.items()
        if match and (match["whole"].strip("+-") or match["fraction"])
    }


def differ(numbers: dict[str, Number]) -> bool:
    """Tell whether the decimal mark decides which of these readings is meant."""
    return len(numbers) == 2 and numbers["."] != numbers[","] and not math.isnan(numbers["."])


def _narrow(character: str) -> str:
    """Turn wide digits and no-break spaces into ASCII, but not the ² of 10²."""
    is_variant = unicodedata.decomposition(character).startswith(
        ("<wide>", "<noBreak>", "<compat> 0020")
    )
    return unicodedata.normalize("NFKC", character) if is_variant else character


def _number(match: re.Match[str]) -> Number:
    whole = re.sub("[., '’]", "", match["whole"])
    if match["fraction"] is None and not match["power"] and not match["percent"]:
        return int(whole)
    # Moving the exponent rounds once, so 85.1% is exactly the float 0.851.
    power = int(match["power"] or 0) - (2 if match["percent"] else 0)
    return float(f"{whole}.{match['fraction'] or 0}e{power}")
