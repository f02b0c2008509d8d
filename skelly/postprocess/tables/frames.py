"""The DataFrames of `Project`, each built a whole column at a time."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skelly.base.messages import warn
from skelly.errors import SkellyError
from skelly.index.arrays import axis_at, rows_of_any, stretches
from skelly.index.queries import Reader, TrialEntry
from skelly.postprocess.catalog import ROW_AXES, RowLayout
from skelly.postprocess.statistics import caveats
from skelly.postprocess.tables.columns import Piece, assembled, exact_array, repeated
from skelly.postprocess.tables.long_form import warn_if_mostly_gaps
from skelly.postprocess.tables.summary_table import summary_table
from skelly.postprocess.view import View

if TYPE_CHECKING:
    from skelly.postprocess.statistics.verdict import Verdict

_TIME = pd.DatetimeTZDtype("us", "UTC")
_SURELY_FITS_BYTES = 2**28
_ADVICE = (
    "Read a part, with Project.metrics(names=[...]) or metrics(trials=[...]), or write a row per "
    "value with `skelly export --long`."
)


class _Tags(list[str]):
    """A list that can be hashed, as `nunique` and `drop_duplicates` need of every cell."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)  # A pickled frame opens without skelly.


def trials_frame(view: View) -> pd.DataFrame:
    """Return a row per trial."""
    frame = {}
    trials, known = view.trials, set(view.metric_names)
    for name, column in view.columns(view.numeric_metric_names).items():
        cells = list(map(column, trials))
        if name.rpartition(".")[0] in known and all(cell is None for cell in cells):
            cells = [float("nan")] * len(cells)
        frame[name] = exact_array(cells)
    frame[view.tags_column] = np.fromiter((_Tags(t.tags) for t in trials), object, len(trials))
    frame["started_at"] = pd.to_datetime(
        [trial.started_at for trial in trials], utc=True, format="ISO8601"
    ).astype(_TIME)
    return pd.DataFrame(frame)


class _Part:
    """The rows that one trial gives to a frame, from the frame's row `start` on."""

    def __init__(
        self, reader: Reader, trial: TrialEntry, names: list[str] | None, start: int
    ) -> None:
        self._reader, self._trial, self._start = reader, trial, start
        self._rows: NDArray[np.uint32] | None = None
        if names is None:
            self.series = reader.series_ids(trial.id)
        else:
            found = ((name, reader.series_id(trial.id, name)) for name in [*ROW_AXES, *names])
            self.series = {name: key for name, key in found if key is not None}
            chosen = [key for name, key in self.series.items() if name not in ROW_AXES]
            if not any(reader.length(key) == trial.row_count for key in chosen):
                self._rows = rows_of_any(reader, chosen)
        self.length = trial.row_count if self._rows is None else len(self._rows)

    def pieces(self, name: str) -> Iterator[Piece]:
        """Yield the values of one name with their places in the frame."""
        if self._rows is not None and name in ROW_AXES:
            end = self._start
            for values in axis_at(self._reader, self._trial.id, name, self._rows):
                start, end = end, end + len(values)
                yield slice(start, end), values
            return
        for numbers, values in stretches(self._reader, self.series[name]):
            rows: NDArray[Any] = numbers if self._rows is None else self._rows.searchsorted(numbers)
            first, last = self._start + rows.item(0), self._start + rows.item(-1)
            is_unbroken = last - first < len(rows)
            places = slice(first, last + 1) if is_unbroken else rows.astype(np.int64) + self._start
            yield places, values


def metrics_frame(
    view: View, names: list[str] | None, *, with_params: bool = False
) -> pd.DataFrame:
    """Return a row per `metric()` call; given `names`, only the calls that logged one of them."""
    reader, trials = view.reader, view.trials
    reader.expect_one_pass()
    holders: defaultdict[str, list[_Part]] = defaultdict(list)
    counts, length = [], 0
    for trial in trials:
        part = _Part(reader, trial, names, length)
        counts.append(part.length)
        length += part.length
        for name in part.series:
            holders[name].append(part)
    layout = RowLayout(
        holders if names is None else names, view.params.names if with_params else []
    )
    _check_fits(length, len(layout.columns))
    warn_if_mostly_gaps(
        length,
        len(layout.metrics),
        lambda: sum(
            reader.length(p.series[name]) for name in layout.metrics for p in holders[name]
        ),
        _ADVICE,
    )

    def logged(name: str) -> Any:
        return assembled(lambda: (p for part in holders[name] for p in part.pieces(name)), length)

    frame = {
        "trial_id": repeated([trial.id for trial in trials], counts),
        "iteration": logged("iteration") if length else np.zeros(0, np.int64),
        "logged_at": _times(logged("logged_at")),
    }
    for name in layout.metrics:
        frame[layout.series[name]] = logged(name)
    for name, column in layout.params.items():
        frame[column] = repeated([trial.params.get(name) for trial in trials], counts)
    return pd.DataFrame(frame, copy=False)


def _times(seconds: NDArray[np.float64]) -> Any:
    microseconds = seconds.view(np.int64)  # In place.
    microseconds[:] = np.rint(np.multiply(seconds, 1e6, out=seconds), out=seconds)
    return pd.DatetimeIndex(microseconds, dtype=_TIME, copy=False).array


def _check_fits(rows: int, columns: int) -> None:
    """Refuse a frame before the system ends the process for it, without a word."""
    needed = 8 * rows * columns
    if needed <= _SURELY_FITS_BYTES:
        return
    import psutil

    memory = psutil.virtual_memory()
    # Other systems make more swap when they need it.
    room = memory.available + psutil.swap_memory().free if sys.platform == "linux" else memory.total
    if needed > room:
        raise SkellyError(
            f"A frame of {rows:,} rows and {columns:,} columns needs {needed / 1e9:,.1f} GB, "
            f"gaps included, and this machine has room for {room / 1e9:,.1f} GB. {_ADVICE}",
            kind="too_large",
        )


def summary_frame(verdicts: Sequence[Verdict], *, warns: bool) -> pd.DataFrame:
    """Return a row per configuration, in each task, that has a completed trial or a score.

    Args:
        warns: Whether to say where trials were split or pooled unasked.
    """
    table = summary_table(verdicts)
    grouping = verdicts[0].study.grouping
    rows = [row for row in table.rows if row.configuration.completed or row.configuration.runs]
    if lost := len(grouping.trials) - sum(len(row.configuration.trials) for row in rows):
        warn(
            f"The summary leaves out configurations with no completed trial ({lost:,} of "
            f"{len(grouping.trials):,} trials). `skelly report` counts them."
        )
    for caveat in caveats.of_grouping(verdicts[0].study) if warns else ():
        warn(caveat.text)
    for _, task in verdicts[0].parts:
        for caveat in caveats.coverage(task.study, task.label, is_paired=False):
            if caveat.blocks:
                warn(f"These means cannot be compared. {caveat.text}")
    columns: dict[str, Any] = {}
    for at, name in enumerate(table.columns):
        cells = [row.cells[at] for row in rows]
        if name in table.counts:
            columns[name] = pd.Series(cells, dtype="int64")
        else:
            is_key = at < table.key_count
            columns[name] = exact_array(cells) if is_key else pd.Series(cells, dtype="float64")
    return pd.DataFrame(columns)
