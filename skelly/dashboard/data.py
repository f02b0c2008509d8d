"""The JSON that the front end draws from, whether it is served or embedded."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from skelly.base import files
from skelly.base.values import encode
from skelly.dashboard.confinement import own_trials
from skelly.errors import SkellyError
from skelly.folder.identity import ParamTable
from skelly.index.arrays import read_curve
from skelly.index.queries import Reader
from skelly.postprocess import selection
from skelly.postprocess.catalog import STATISTICS, TrialTable
from skelly.postprocess.curves import thin
from skelly.postprocess.statistics.verdict import judge
from skelly.report.documents import Document, trial_document
from skelly.report.terminal.trial_columns import differing_params

MAX_METRICS = 200
TIME = "logged_at"

_PAGE_STATISTICS = [STATISTICS[name] for name in ("last", "min", "max")]


def to_json(document: Document) -> bytes:
    """Return strict JSON. Curves are arrays, in which a value that is not finite becomes null."""
    return orjson.dumps(encode(document), option=orjson.OPT_SERIALIZE_NUMPY)


def table_of(reader: Reader, project: Path, where: str | None = None) -> TrialTable:
    """Return the trials to show: those that match, and whose files lie inside the project."""
    table = TrialTable(reader)
    own = own_trials(project)
    table.trials = [trial for trial in table.select(where) if trial.id in own]
    return table


def overview(
    table: TrialTable, project: Path, metric: str | None = None, mode: str | None = None
) -> Document:
    """Return every trial with its parameters and the summary of each numeric metric."""
    trials = table.trials
    if metric is None:
        with contextlib.suppress(SkellyError):  # The page then asks for one.
            metric = selection.choose_metric(table, trials, None)[0]
    stats: dict[str, Document] = {trial.id: {} for trial in trials}
    modes = {}
    for name in sorted(table.metric_names, key=lambda name: name != metric):
        summaries = table.summaries(name).items()
        scored = {key: each for key, each in summaries if key in stats and each.last is not None}
        for trial_id, summary in scored.items():
            stats[trial_id][name] = [pick(summary) for pick in _PAGE_STATISTICS]
        if scored:
            modes[name] = _mode(table, name, mode if name == metric else None)
        if len(modes) == MAX_METRICS:
            break
    varying = differing_params(trials) if trials else []
    params = ParamTable([trial.params for trial in trials])
    configs: dict[Hashable, int] = {}
    return {
        "project": project.name,
        "version": table.reader.version(),
        "metric": metric,
        "mode": modes.get(metric or ""),
        "metrics": [{"name": name, "mode": direction} for name, direction in modes.items()],
        "params": varying,
        "trials": [
            trial_document(trial)
            | {
                "rows": trial.row_count,
                "config": configs.setdefault(key, len(configs)),
                "stats": stats[trial.id],
            }
            for trial, key in zip(trials, params.keys(params.defining), strict=True)
        ],
    }


def _mode(table: TrialTable, metric: str, given: str | None) -> str | None:
    try:
        return selection.choose_mode(table.trials, table.trials, metric, given)[0]
    except SkellyError:
        return None


def verdict(table: TrialTable, project: Path, metric: str | None, mode: str | None) -> Document:
    """Return the winner, and whether it is more than noise."""
    found = judge(table, project, selection.rank_in(table, project, metric, mode, None))
    if found["best"] and found["best"]["checkpoint"]:
        found["best"]["checkpoint"] = shown_path(Path(found["best"]["checkpoint"]), project)
    return found


def shown_path(path: Path, project: Path) -> str:
    """Return a path as it is typed from the current folder, or else from beside the project."""
    here = files.absolute(os.curdir)
    return path.relative_to(here if project.is_relative_to(here) else project.parent).as_posix()


def curve(
    reader: Reader,
    trial_id: str,
    metric: str,
    points: int,
    span: tuple[float, float] = (-np.inf, np.inf),
) -> dict[str, Any] | None:
    """Return a metric by ascending iteration, thinned within `span`, or None if never logged."""
    x, y = read_curve(reader, trial_id, metric)
    if not len(x):
        return None
    total = len(x)
    if metric == TIME:
        y = np.round(y - y[0], 3)
    if (x[1:] < x[:-1]).any():
        order = np.argsort(x, kind="stable")
        x, y = x[order], y[order]
    # One point past each end, so that the line reaches the chart's edges.
    shown = slice(max(0, x.searchsorted(span[0]) - 1), x.searchsorted(span[1], "right") + 1)
    kept = thin(y[shown], points)
    return {"x": x[shown][kept], "y": y[shown][kept], "total": total}
