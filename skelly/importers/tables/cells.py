"""What the text in a table's cell means: a gap, a number or a time."""

from __future__ import annotations

import math
import re
import unicodedata
from datetime import datetime

from dateutil import parser

from skelly.base.values import INT64, Value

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
# 1980 to 2286: a smaller number is a duration.
_EARLIEST_S, _LATEST_S = 315_532_800, 10_000_000_000
_DAY_AND_MONTH = re.compile(r"(\d\d?)([./-])(\d\d?)\2(?:\d\d){1,2}\b")
_WHOLE_DATE = re.compile(r"\d{4}([./-])\d\d?\1\d|(?=.*\b\d{4}\b).*\b[A-Za-z]{3}")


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


def unformatted(logged: Value) -> Value:
    """Return the number that a script formatted for printing before it logged it."""
    return readings(logged).get(".", logged) if isinstance(logged, str) else logged


def differ(numbers: dict[str, Number]) -> bool:
    """Tell whether the decimal mark decides which of these readings is meant."""
    return len(numbers) == 2 and numbers["."] != numbers[","] and not math.isnan(numbers["."])


def is_whole(number: object) -> bool:
    """Tell whether a value can be an iteration."""
    if isinstance(number, float):
        return number.is_integer() and int(number) in INT64
    return type(number) is int and number in INT64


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


def unix_time(value: Value, *, day_first: bool = False) -> float | None:
    """Read Unix time in any unit, ISO 8601 or a written date. One with no zone is local time."""
    if not isinstance(value, str):
        scales = (
            scale
            for scale in (1, 10**3, 10**6, 10**9)
            if _EARLIEST_S * scale < value < _LATEST_S * scale
        )
        return next((value / scale for scale in scales), None)
    try:
        try:
            return datetime.fromisoformat(value).timestamp()
        except ValueError:
            if _DAY_AND_MONTH.match(value):
                return float(parser.parse(value, dayfirst=day_first).timestamp())
            return float(parser.parse(value).timestamp()) if _WHOLE_DATE.match(value) else None
    except (OSError, OverflowError, ValueError):
        return None


def day_first_options(text: str) -> set[bool]:
    """Return whether a date's day may come first, may come second, or either."""
    match = _DAY_AND_MONTH.match(text)
    if match and (match[2] == "." or int(match[1]) > 12):
        return {True}
    return {False} if match and int(match[3]) > 12 else {True, False}


def is_ambiguous_date(text: str) -> bool:
    """Recognise a date such as 01/02/2024."""
    match = _DAY_AND_MONTH.match(text)
    return bool(match and int(match[1]) != int(match[3]) and len(day_first_options(text)) == 2)
