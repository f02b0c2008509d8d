"""Numbers, values, times and paths, written for people."""

from __future__ import annotations

import functools
import json
import math
import os
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path

EXACT_DIGITS = 17
_STATUS_ORDER = ("completed", "running", "pruned", "interrupted", "failed", "dead")
_as_json = json.JSONEncoder(ensure_ascii=False).encode


def value_text(value: object, digits: int = EXACT_DIGITS) -> str:
    """Write a logged value or a parameter. Text that could pass for something else is quoted."""
    if isinstance(value, float):
        return "NaN" if math.isnan(value) else repr(_rounded(value, digits))
    if isinstance(value, str):
        return repr(value) if _needs_quotes(value) else value
    if isinstance(value, list | tuple | dict):
        return _as_json(value)
    return str(value)


def distinct_texts(values: Sequence[object], digits: int = 4) -> list[str]:
    """Write values briefly, but with enough digits that different numbers look different."""
    floats = {value for value in values if isinstance(value, float) and math.isfinite(value)}
    while digits < EXACT_DIGITS and len({_rounded(x, digits) for x in floats}) < len(floats):
        digits += 1
    # Each is written once, except zero, which as a key cannot be told from minus zero.
    texts = {value: value_text(value, digits) for value in floats if value}
    return [
        (type(value) is float and texts.get(value)) or value_text(value, digits) for value in values
    ]


def score_texts(values: Sequence[float]) -> list[str]:
    """Write scores with their decimal points in line, where their sizes allow it."""
    texts = distinct_texts(values)
    decimals = [len(text.partition(".")[2]) for text in texts]
    if any("e" in text for text in texts):
        return texts
    return [
        f"{value:.{max(decimals)}f}" if places else text
        for value, text, places in zip(values, texts, decimals, strict=True)
    ]


def time_text(moment: str) -> str:
    """Write a stored moment in local time, to the minute."""
    return time.strftime(
        "%Y-%m-%d %H:%M", time.localtime(datetime.fromisoformat(moment).timestamp())
    )


def path_text(path: Path) -> str:
    """Write a path that can be pasted here: relative to the current folder if that is shorter."""
    try:
        return min(str(path), os.path.relpath(path), key=len)
    except (OSError, ValueError):  # The current folder is gone, or on another drive.
        return str(path)


def status_counts(statuses: Iterable[str]) -> list[tuple[str, int]]:
    """Count trials by status, from the best outcome to the worst."""
    counts = Counter(statuses)
    order = dict.fromkeys([*_STATUS_ORDER, *counts])
    return [(status, counts[status]) for status in order if counts[status]]


def _rounded(value: float, digits: int) -> float:
    """Round to significant digits, but never round away the whole part: 12345.6 is not 12350."""
    if 10 ** (digits - 1) <= abs(value) < 1e15 and digits < EXACT_DIGITS:
        return round(value, 1)
    rounded = float(f"{value:.{digits}g}")
    return rounded if math.isfinite(rounded) else value


@functools.lru_cache(maxsize=1024)
def _needs_quotes(text: str) -> bool:
    if text != text.strip() or text in ("", "True", "False", "None"):
        return True
    try:
        float(text)
    except ValueError:
        return False
    return True
