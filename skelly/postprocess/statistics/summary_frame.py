"""`Project.summary`: a study as a DataFrame."""

from __future__ import annotations

from pathlib import Path

import pandas as pd

from skelly.errors import SkellyError, warn
from skelly.postprocess.catalog import TrialTable, column_names
from skelly.postprocess.columns import exact_array
from skelly.postprocess.readings import criterion_for, read_scores
from skelly.postprocess.selection import choose_metric, choose_mode
from skelly.postprocess.statistics.summary import COLUMNS, LEFT_OUT, summarize


def summary_frame(
    table: TrialTable,
    project: Path,
    metric: str,
    *,
    by: list[str] | None,
    at: str,
    where: str | None,
    mode: str | None,
    at_mode: str | None,
) -> pd.DataFrame:
    """Return a row per configuration that has a completed trial."""
    trials = table.select(where)
    metric = choose_metric(table, trials, metric)[0]
    try:
        chosen = choose_mode(table.trials, trials, metric, mode)[0]
    except SkellyError:
        # A mean needs no direction; only a best value does.
        if mode is not None or at in ("best", metric):
            raise
        chosen = None
    criterion = criterion_for(table, metric, chosen, at, at_mode)
    readings = read_scores(table, project, trials, criterion)
    study = summarize(readings, criterion, by if trials else None)
    shown = [each for each in study.configurations if each.completed]
    if lost := sum(each.left_out.total() for each in study.configurations if not each.completed):
        warn(
            f"The summary leaves out configurations with no completed trial ({lost:,} of "
            f"{len(trials):,} trials). `skelly report` counts them."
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
