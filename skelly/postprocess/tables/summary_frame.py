"""`Project.summary`: a study as a DataFrame."""

from __future__ import annotations

import pandas as pd

from skelly.base.messages import warn
from skelly.postprocess.catalog import column_names
from skelly.postprocess.statistics.summary import COLUMNS, LEFT_OUT, Study
from skelly.postprocess.tables.columns import exact_array


def summary_frame(study: Study, by: list[str] | None, trial_count: int) -> pd.DataFrame:
    """Return a row per configuration that has a completed trial. `by` is as it was asked for."""
    shown = [each for each in study.configurations if each.completed]
    if lost := sum(each.left_out.total() for each in study.configurations if not each.completed):
        warn(
            f"The summary leaves out configurations with no completed trial ({lost:,} of "
            f"{trial_count:,} trials). `skelly report` counts them."
        )
    if by is None and (pooled := ", ".join(study.pooled)):
        warn(f"Seeds that differ in {pooled} count as one configuration. `by=` keeps them apart.")
    columns = {
        column: exact_array([each.params.get(name) for each in shown])
        for name, column in column_names(by or study.by, COLUMNS, "param.").items()
    }
    rows = [each.statistics() for each in shown]
    for name in COLUMNS:
        dtype = "int64" if name in ("n", *LEFT_OUT) else "float64"
        columns[name] = pd.Series([row[name] for row in rows], dtype=dtype)
    return pd.DataFrame(columns)
