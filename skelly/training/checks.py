"""Checks on the numbers that the kit is given."""

from __future__ import annotations

import math
import numbers

from skelly.base.text import brief
from skelly.errors import SkellyError


def require_count(name: str, value: object, minimum: int = 1) -> None:
    """Refuse anything but a whole number of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or value < minimum:
        raise SkellyError(f"{name} must be a whole number, {minimum} or more, not {brief(value)}.")


def require_amount(name: str, value: object) -> None:
    """Refuse anything but a finite number that is not negative."""
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
        raise SkellyError(f"{name} must be a finite number, 0 or more, not {brief(value)}.")
