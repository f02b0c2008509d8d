"""The ways that people spell names, booleans and numbers."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable

_BOOLEANS = {
    **dict.fromkeys(("true", "yes", "on", "y", "t", "1"), True),
    **dict.fromkeys(("false", "no", "off", "n", "f", "0"), False),
}
_GROUPED = r"[-+]?[1-9]\d{0,2}(?:%s\d{3})+"
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_MAX_INTEGER_DIGITS = 100


def canonical(name: str) -> str:
    """Return what `--batch-size`, `--batch_size` and the key `batch_size` have in common."""
    return name.lstrip("-").replace("-", "_")


def boolean(text: str) -> bool:
    """Read true or false. As an argparse type, `bool` itself would take "false" for true."""
    try:
        return _BOOLEANS[text.strip().casefold()]
    except KeyError:
        raise argparse.ArgumentTypeError(f"expected true or false, not {text!r}") from None


def not_empty(complaint: str) -> Callable[[str], str]:
    """Return an argparse type for text that must not be blank."""

    def read(text: str) -> str:
        if not text.strip():
            raise argparse.ArgumentTypeError(f"{complaint}. Is a shell variable unset?")
        return text

    return read


def several_numbers(text: str) -> list[str]:
    """Return the numbers in text that may be a list without its brackets, else nothing."""
    parts = re.split(r", *| +", text.strip())
    return parts if parts[1:] and all(re.fullmatch(_NUMBER, part) for part in parts) else []


def respell_number(text: str, *, integer: bool) -> str | None:
    """Rewrite a number so that `int` or `float` reads it, or return None if it is not clearly one.

    `1,024` is clear only as an integer: to a float flag it is 1024 or 1.024, by country.
    """
    from decimal import Decimal, InvalidOperation

    text = text.strip().replace("\N{MINUS SIGN}", "-").replace("\N{EN DASH}", "-")
    if re.fullmatch(r"[-+]?\.(inf|nan)", text, re.IGNORECASE):
        return text.replace(".", "")
    if re.fullmatch(r"[-+]?0(x[\da-f]{1,64}|o[0-7]{1,64}|b[01]{1,64})", text, re.IGNORECASE):
        return str(int(text, 0))
    if re.fullmatch(_GROUPED % r"[\s'’]" + r"([.,]\d+)?", text):
        text = re.sub(r"[\s'’]", "", text).replace(",", ".")
    elif re.fullmatch(_GROUPED % "," + r"(\.\d+)?", text):
        if not integer and text.count(",") == 1 and "." not in text:
            return None
        text = text.replace(",", "")
    elif re.fullmatch(r"[-+]?\d+,\d+(e[-+]?\d+)?", text, re.IGNORECASE):
        text = text.replace(",", ".")
    try:
        number = Decimal(text)
    except InvalidOperation:
        return None
    whole = number.is_finite() and number == number.to_integral_value()
    return str(int(number)) if whole and number.adjusted() < _MAX_INTEGER_DIGITS else text
