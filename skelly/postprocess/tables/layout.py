"""The columns of a table that has a row per `metric()` call, be it a frame or an exported file."""

from __future__ import annotations

from collections.abc import Iterable

from skelly.base.values import RESERVED_NAMES
from skelly.postprocess.catalog import column_names

ROW_AXES = ("iteration", "logged_at")


class RowLayout:
    """The trial's id, the axes, the metrics and the parameters, with no two columns named alike.

    Attributes:
        series: The column of each axis and metric, by its name.
        params: The same for parameters.
        columns: Every column, in order.
    """

    def __init__(self, logged: Iterable[str], params: list[str]) -> None:
        self.metrics = [name for name in dict.fromkeys(logged) if name not in RESERVED_NAMES]
        self.params = column_names(params, RESERVED_NAMES, "param.")
        self.series = {name: name for name in ROW_AXES}
        self.series |= column_names(self.metrics, self.params.values(), "metric.")
        self.columns = ["trial_id", *self.series.values(), *self.params.values()]
