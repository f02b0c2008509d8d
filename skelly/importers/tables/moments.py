"""Times as tables hold them: Unix time in any unit, ISO 8601, or a date as people write it."""

from __future__ import annotations

import re
from datetime import datetime

from dateutil import parser

from skelly.base.values import Value

# 1980 to 2286: a smaller number is a duration.
_EARLIEST_S, _LATEST_S = 315_532_800, 10_000_000_000
_DAY_AND_MONTH = re.compile(r"(\d\d?)([./-])(\d\d?)\2(?:\d\d){1,2}\b")
_WHOLE_DATE = re.compile(r"\d{4}([./-])\d\d?\1\d|(?=.*\b\d{4}\b).*\b[A-Za-z]{3}")


def unix_time(value: Value, *, day_first: bool = False) -> float | None:
    """Return the time that a value stands for, if any. One without a zone is local time."""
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


def is_ambiguous(text: str) -> bool:
    """Recognise a date such as 01/02/2024."""
    match = _DAY_AND_MONTH.match(text)
    return bool(match and int(match[1]) != int(match[3]) and len(day_first_options(text)) == 2)
