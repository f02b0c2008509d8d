"""Building DataFrames from the index, a whole column at a time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skelly.postprocess.catalog import TrialTable, column_names, param_names
from skelly.store.queries import Reader, TrialEntry
from skelly.store.series import FLOATS, INTEGERS, JSON, Block
from skelly.values import INT64, RESERVED_NAMES

_EXACT_IN_A_FLOAT = 2**53
_TIME = pd.DatetimeTZDtype("us", "UTC")


def exact_array(values: Sequence[Any]) -> Any:
    """Return the most usable array that changes no value. None marks a gap."""
    types = set(map(type, values))
    has_gaps = type(None) in types
    types.discard(type(None))
    integers = [value for value in values if type(value) is int] if int in types else [0]
    low, high = min(integers), max(integers)
    if types == {int} and low in INT64 and high in INT64:
        return pd.array(values, dtype="Int64") if has_gaps else np.array(values, np.int64)
    if types == {bool}:
        return pd.array(values, dtype="boolean") if has_gaps else np.array(values, bool)
    if float in types and types <= {float, int} and max(-low, high) <= _EXACT_IN_A_FLOAT:
        return np.array(values, np.float64)
    if types == {str}:
        return pd.Series(values).array
    # In a Series, pandas leaves objects alone rather than infer another type.
    return pd.Series(np.fromiter(values, object, len(values)), dtype=object)


def trials_frame(table: TrialTable, trials: list[TrialEntry]) -> pd.DataFrame:
    """Return a row per trial."""
    frame = {}
    for name, column in table.columns(table.numeric_metric_names).items():
        cells = list(map(column, trials))
        is_statistic = name.rpartition(".")[0] in table.metric_names
        if is_statistic and all(cell is None for cell in cells):
            cells = [float("nan")] * len(cells)
        frame[name] = exact_array(cells)
    frame["started_at"] = pd.to_datetime(
        [trial.started_at for trial in trials], utc=True, format="ISO8601"
    ).astype(_TIME)
    return pd.DataFrame(frame)


class _Part:
    """The rows that one trial gives to a frame."""

    def __init__(self, reader: Reader, trial: TrialEntry, names: Collection[str] | None) -> None:
        self._reader = reader
        self.series = {
            name: series_id
            for name, series_id in reader.series_ids(trial.id).items()
            if names is None or name in names or name in RESERVED_NAMES
        }
        self.start = 0
        self.length = trial.row_count
        self._rows: NDArray[np.uint32] | None = None
        if names is not None:
            used = np.zeros(trial.row_count, bool)
            for name in self.series.keys() - RESERVED_NAMES:
                for block in reader.blocks(self.series[name]):
                    used[np.frombuffer(block.row_numbers, np.uint32)] = True
            if not used.all():
                self._rows = np.flatnonzero(used).astype(np.uint32)
                self.length = len(self._rows)

    def placed(self, name: str) -> Iterator[tuple[slice | NDArray[Any], str, Any]]:
        """Yield each block's positions in the frame, its kind and its values."""
        for block in self._reader.blocks(self.series[name]) if self.length else ():
            rows: NDArray[Any] = np.frombuffer(block.row_numbers, np.uint32)
            values = _unpacked(block)
            if self._rows is not None and name in RESERVED_NAMES:
                low, high = self._rows.searchsorted(np.array([rows[0], rows[-1] + 1], np.uint32))
                values, rows = values[self._rows[low:high] - rows[0]], np.arange(low, high)
            elif self._rows is not None:
                rows = self._rows.searchsorted(rows)
            if len(rows) and rows[-1] - rows[0] == len(rows) - 1:
                first = self.start + int(rows[0])
                yield slice(first, first + len(rows)), block.kind, values
            else:
                yield rows.astype(np.int64) + self.start, block.kind, values


def _unpacked(block: Block) -> NDArray[Any]:
    if block.kind == JSON:
        return np.array(block.values(), object)
    return np.frombuffer(block.data, np.float64 if block.kind == FLOATS else np.int64)


def _column(parts: list[_Part], name: str, length: int) -> Any:
    """Fill one array of the first block's type; start again with objects if another type comes."""
    column: NDArray[Any] | None = None
    missing: NDArray[np.bool_] | None = None
    first_kind = None
    for positions, kind, values in (placed for part in parts for placed in part.placed(name)):
        first_kind = first_kind or kind
        if kind == JSON or kind != first_kind:
            return _mixed_column(parts, name, length)
        if column is None:
            column = np.full(length, np.nan) if kind == FLOATS else np.zeros(length, np.int64)
            missing = np.ones(length, bool) if kind == INTEGERS else None
        column[positions] = values
        if missing is not None:
            missing[positions] = False
    if column is None:
        return np.zeros(0, np.int64) if name == "iteration" else np.full(length, np.nan)
    return (
        pd.arrays.IntegerArray(column, missing) if missing is not None and missing.any() else column
    )


def _mixed_column(parts: list[_Part], name: str, length: int) -> Any:
    column = np.full(length, None, object)
    for part in parts:
        for positions, _, values in part.placed(name):
            column[positions] = values
    return exact_array(column.tolist())


def metrics_frame(
    reader: Reader, trials: list[TrialEntry], names: list[str] | None, *, with_params: bool = False
) -> pd.DataFrame:
    """Return a row per `metric()` call; given `names`, only the calls that logged one of them."""
    parts = [_Part(reader, trial, None if names is None else set(names)) for trial in trials]
    holders: defaultdict[str, list[_Part]] = defaultdict(list)
    length = 0
    for part in parts:
        part.start, length = length, length + part.length
        for name in part.series:
            holders[name].append(part)
    counts = [part.length for part in parts]

    def per_trial(values: list[Any]) -> Any:
        repeated = exact_array(values).repeat(counts)
        return repeated.reset_index(drop=True) if isinstance(repeated, pd.Series) else repeated

    seconds = _column(holders["logged_at"], "logged_at", length)
    microseconds = np.rint(np.multiply(seconds, 1e6, out=seconds), out=seconds).astype("i8")
    del seconds
    frame = {
        "trial_id": per_trial([trial.id for trial in trials]),
        "iteration": _column(holders["iteration"], "iteration", length),
        "logged_at": pd.DatetimeIndex(microseconds.view("M8[us]"), tz="UTC").array,
    }
    params = column_names(param_names(trials), RESERVED_NAMES, "param.") if with_params else {}
    metrics = [name for name in holders if name not in RESERVED_NAMES] if names is None else names
    for name, column in column_names(metrics, params.values(), "metric.").items():
        frame[column] = _column(holders[name], name, length)
    for name, column in params.items():
        frame[column] = per_trial([trial.params.get(name) for trial in trials])
    return pd.DataFrame(frame, copy=False)
