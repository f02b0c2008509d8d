"""What may be a metric, and how a value is spelt in strict JSON."""

from __future__ import annotations

import contextlib
import functools
import math
import numbers
import operator
import re
import sys
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

from skelly.base.text import brief, storable
from skelly.errors import SkellyError

Value = float | int | bool | str

RESERVED_NAMES = frozenset({"trial_id", "iteration", "logged_at"})
MAX_NAME_CHARS = 1_000
MAX_NESTING = 32
MAX_INTEGER_BITS = 1_000  # Still converts to a float, so that means can be taken.
INT64 = range(-(2**63), 2**63)


def encode(value: Any) -> Any:
    """Spell what JSON or its common parsers would lose as a one-key object."""
    if type(value) is float:
        return value if math.isfinite(value) else {"$float": repr(value)}
    if type(value) is int:
        return value if value in INT64 else {"$int": str(value)}
    if type(value) is list:
        return [encode(item) for item in value]
    if type(value) is dict:
        return {key: encode(item) for key, item in value.items()}
    return value


def decode(value: Any) -> Any:
    """Undo `encode`."""
    if type(value) is list:
        return [decode(item) for item in value]
    if type(value) is not dict:
        return value
    if len(value) == 1:
        if value.get("$float") in ("nan", "inf", "-inf"):
            return float(value["$float"])
        if re.fullmatch(r"-?\d{19,302}", str(value.get("$int"))):
            return int(value["$int"])
    return {key: decode(item) for key, item in value.items()}


def value_key(value: Any) -> Hashable:
    """Return a key under which 1 is 1.0 but not True, and NaN is NaN."""
    if isinstance(value, list):
        return ("list", *map(value_key, value))
    if isinstance(value, dict):
        return frozenset((name, value_key(item)) for name, item in value.items())
    return (repr(value),) if isinstance(value, bool) or value != value else value


def same(first: Any, second: Any) -> bool:
    """Compare two plain values by their keys, as readers do when they group trials."""
    return value_key(first) == value_key(second)


def metric_items(values: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Flatten nested mappings with `.`, check each name, and leave out what is missing."""
    for key, value in values.items():
        name = _metric_name(prefix, key)
        kind: type = type(value)
        if _is_mapping(kind):
            if prefix.count(".") >= MAX_NESTING:
                raise SkellyError(
                    f"The metric {brief(name)} is nested more than {MAX_NESTING} levels deep, or "
                    "contains itself. Log a flatter dict.",
                    kind="too_large",
                )
            yield from metric_items(value, f"{name}.")
        elif _is_familiar(kind):
            yield name, value
        elif (value := unwrapped(value)) is not None:
            yield name, _builtin_number(name, value) if is_real(value) else value


@functools.lru_cache
def _is_mapping(kind: type) -> bool:
    """Cached, since asking an abstract class costs more than the rest of a value's handling."""
    return issubclass(kind, Mapping)


@functools.lru_cache
def _is_familiar(kind: Any) -> bool:
    """Say whether `metric_value` reads a type by itself. A tensor may be left on its device."""
    is_tensor = "torch" in sys.modules and issubclass(kind, sys.modules["torch"].Tensor)
    return is_tensor or issubclass(kind, float | int | str) or _unwrapper(kind) is not None


def unwrapped(value: Any) -> Any:
    """Return what an array of one element or a pyarrow scalar holds, or None if it is missing.

    Anything else comes back as it is, as do dates, which `item` would pass off as integers.
    """
    kind = type(value)
    if kind.__module__.startswith("pandas") and kind.__name__ in ("NAType", "NaTType"):
        return None
    if kind.__module__.startswith("pyarrow") and hasattr(value, "as_py"):
        return value.as_py()
    if not is_array(value) or math.prod(value.shape) != 1:
        return value
    check_whole(value)
    # The item of a masked value is whatever lies under the mask, often 0.
    if "numpy.ma" in sys.modules and sys.modules["numpy.ma"].is_masked(value):
        return None
    if _is_time(value):
        return value if (value == value).all() else None
    try:
        item = value.item()
    except (RuntimeError, TypeError, ValueError):  # Whoever wanted a number says why there is none.
        return value
    return item if is_array(item) else unwrapped(item)


def is_real(value: Any) -> bool:
    """Recognise a real number. A `Decimal` is no `numbers.Real`, and NumPy's time span is one."""
    if isinstance(value, numbers.Complex):
        return isinstance(value, numbers.Real) and not _is_time(value)
    return isinstance(value, numbers.Number)


def _is_time(value: Any) -> bool:
    return getattr(getattr(value, "dtype", None), "kind", None) in ("m", "M")


def _builtin_number(name: str, number: Any) -> float | int:
    if isinstance(number, float | int):
        return number
    if isinstance(number, numbers.Integral):
        return int(number)
    try:
        rounded = float(number)
    except ValueError:  # Decimal's signalling NaN.
        return math.nan
    except OverflowError:
        rounded = math.inf
    except TypeError:
        raise SkellyError(f"The metric {name!r} is {brief(number)}, not a real number.") from None
    if math.isinf(rounded) and number != rounded:
        raise SkellyError(
            f"The metric {name!r} is too large for a float. Log its logarithm instead.",
            kind="too_large",
        )
    return rounded


@functools.lru_cache(maxsize=2**15, typed=True)
def _metric_name(prefix: str, key: object) -> str:
    name = prefix + _metric_key(key, nested=bool(prefix))
    if len(name) > MAX_NAME_CHARS:
        raise SkellyError(
            f"The metric name {brief(name)} has {len(name):,} characters; the limit is "
            f"{MAX_NAME_CHARS:,}. Use a shorter name.",
            kind="too_large",
        )
    if name in RESERVED_NAMES:
        hint = "Pass it as metric(iteration=...)" if name == "iteration" else "Use another name"
        raise SkellyError(f"{name!r} is reserved and cannot be a metric's name. {hint}.")
    return name


def _metric_key(key: object, *, nested: bool) -> str:
    if nested and isinstance(key, numbers.Integral):
        return str(key)  # Scores by class: {"acc": {0: ..., 1: ...}}.
    if not isinstance(key, str) or not key or storable(key) != key:
        raise SkellyError(f"A metric's name must be non-empty, valid text, not {brief(key)}.")
    return str.__str__(key)


def metric_value(name: str, value: Any) -> Value:
    """Unwrap a scalar of any library into a plain value, or raise, naming the metric."""
    kind: type = type(value)
    if unwrap := _unwrapper(kind):
        try:
            value = unwrap(value)
        except RuntimeError:  # A tensor that is not one value.
            value = _only_element(name, value)
    elif is_array(value):
        value = _only_element(name, value)
    if type(value) is float or isinstance(value, bool):
        return value
    if isinstance(value, float):
        return float(value)
    if isinstance(value, int):
        if value.bit_length() > MAX_INTEGER_BITS:
            raise SkellyError(
                f"The metric {name!r} is an integer of {value.bit_length():,} bits; the limit is "
                f"{MAX_INTEGER_BITS:,}. Log its logarithm instead.",
                kind="too_large",
            )
        return int(value)
    if isinstance(value, str):
        if storable(value) != value:
            raise SkellyError(
                f"The metric {name!r} holds text that is not valid Unicode, {brief(value)}. "
                "Log its ascii() form instead."
            )
        return str.__str__(value)
    raise SkellyError(
        f"The metric {name!r} is a {type(value).__name__}, {brief(value)}. Log a number, a boolean "
        "or a string, wrap it in skelly.Image or skelly.Table, or save it with skelly.artifact()."
    )


@functools.lru_cache
def _unwrapper(kind: type[Any]) -> Callable[[Any], Any] | None:
    """Return the quickest way to read the types that loops log most, without importing them."""
    name = f"{kind.__module__}.{kind.__name__}"
    if name == "torch.Tensor":
        return operator.methodcaller("item")
    if kind is float or name.startswith("numpy.float"):
        return float
    return int if kind is int or name.startswith(("numpy.int", "numpy.uint")) else None


def is_array(value: Any) -> bool:
    """Recognise an array, tensor or NumPy scalar without importing its library."""
    return hasattr(value, "shape") and hasattr(value, "item") and not isinstance(value, type)


def check_one_element(name: str, array: Any) -> None:
    """Refuse an array or tensor that is not a single number."""
    if math.prod(array.shape) != 1:
        raise SkellyError(
            f"The metric {name!r} has shape {tuple(array.shape)}, and a metric is one value. "
            "Reduce it first, for example with .mean(), log each element under its own name, or "
            "wrap it in skelly.Histogram or skelly.Image."
        )
    check_whole(array, name)


def check_whole(value: Any, name: str | None = None) -> None:
    """Refuse a DTensor of which this rank has only a part, which `item` would pass off as all.

    Gathering it here would hang a script that logs on one rank only.
    """
    if (placements := getattr(value, "placements", None)) is None:
        return
    sizes = value.device_mesh.shape
    if any(
        size > 1 and not each.is_replicate() for size, each in zip(sizes, placements, strict=True)
    ):
        raise SkellyError(
            f"{'This value' if name is None else f'The metric {name!r}'} is a DTensor placed as "
            f"{', '.join(map(repr, placements))}, so this rank has only a part of it. Call "
            ".full_tensor() on every rank, outside any `if rank == 0:`, and use the result.",
            kind="unsupported",
        )


def _only_element(name: str, array: Any) -> Any:
    check_one_element(name, array)
    if _is_time(array):
        return array  # item() would pass a date off as an integer.
    kind = getattr(getattr(array, "dtype", None), "kind", None)
    try:
        # item() leaves NumPy's long double as it is.
        return float(array.item()) if kind == "f" else array.item()
    except (RuntimeError, TypeError, ValueError) as error:
        raise SkellyError(f"The metric {name!r} has no value to read: {error}") from None


def iteration_number(iteration: Any) -> int:
    """Return an iteration as a plain integer. A whole number of any type is accepted."""
    value = iteration if type(iteration) is int else unwrapped(iteration)
    if type(value) is int or (is_real(value) and not isinstance(value, bool)):
        with contextlib.suppress(ArithmeticError):  # A Decimal NaN cannot be compared.
            if INT64.start <= value < INT64.stop and int(value) == value:
                return int(value)
    raise SkellyError(
        f"iteration must be a whole number that fits in 64 bits, not {brief(iteration)}. "
        "Log a fractional epoch as a metric of its own."
    )
