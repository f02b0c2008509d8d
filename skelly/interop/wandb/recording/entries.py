"""Turning what a script logs into the values of a row."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

from skelly.base.messages import warn
from skelly.base.values import INT64, Value, check_one_element, metric_items, metric_value
from skelly.errors import SkellyError
from skelly.interop.wandb import media, naming
from skelly.tracking.held_rows import Held
from skelly.tracking.media.value import listed
from skelly.tracking.rows import RowWriter, is_on_accelerator


def entries(data: Mapping[Any, Any], *, may_wait: bool = False) -> dict[str, Any]:
    """Return plain values and lists of media, by flat name. The rest is left out with a warning.

    Args:
        may_wait: Whether a tensor may stay on its device, for the journal to read later.
    """
    row: dict[str, Any] = {}
    for key, given in data.items():
        if (type(given) is float or (type(given) is int and given in INT64)) and _is_ordinary(key):
            row[key] = given
            continue
        for name, value in naming.flat_items({key: given}):
            try:
                row |= _scalar(name, value, may_wait)
            except SkellyError:
                row |= _other(name, value)
    return row


@functools.lru_cache(maxsize=2**15)
def _is_ordinary(key: Any) -> bool:
    """Say whether a key is stored as it is."""
    try:
        return list(metric_items(dict(naming.flat_items({key: 0})))) == [(key, 0)]
    except SkellyError:
        return False


def _scalar(name: str, given: Any, may_wait: bool) -> dict[str, Any]:
    if may_wait and is_on_accelerator(given):
        check_one_element(name, given)
        return dict(metric_items({name: given}))
    return {each: metric_value(each, value) for each, value in metric_items({name: given})}


def _other(name: str, given: Any) -> dict[str, Any]:
    try:
        converted = metric_items(media.converted(name, given))
        found = ((each, value, listed(each, value)) for each, value in converted)
        return {n: shown or metric_value(n, value) for n, value, shown in found if shown != []}
    except SkellyError as error:
        warn(f"{error} It is left out.", key=f"not a metric: {name}")
        return {}


def stored(row: dict[str, Any], rows: RowWriter) -> dict[str, Any]:
    """Write the files of a row's media, and return the row with their items in their place."""
    if list not in map(type, row.values()):
        return row
    found: dict[str, Any] = {}
    for name, value in row.items():
        try:
            found |= rows.stored({name: value}) if type(value) is list else {name: value}
        except SkellyError as error:
            warn(f"{error} It is left out.", key=f"not a metric: {name}")
    return found


def as_held(iteration: int, row: dict[str, Any]) -> Held:
    """Part a row that is `stored` into its values and its media."""
    if list not in map(type, row.values()):
        return Held(iteration, row)
    values: dict[str, Value] = {n: v for n, v in row.items() if type(v) is not list}
    return Held(iteration, values, {n: v for n, v in row.items() if type(v) is list})
