"""The JSON that the front end draws from, whether it is served or embedded."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Hashable
from pathlib import Path

import orjson

from skelly.base import files, metric_names
from skelly.base.values import encode
from skelly.errors import SkellyError
from skelly.folder.identity import SEEDS
from skelly.postprocess.catalog import STATISTICS
from skelly.postprocess.findings import Question
from skelly.postprocess.view import View
from skelly.report.documents import Document, best_document, trial_document

MAX_METRICS = 200

_PAGE_STATISTICS = [STATISTICS[name] for name in ("last", "min", "max")]


def to_json(document: Document) -> bytes:
    """Return strict JSON. Curves are arrays, in which a value that is not finite becomes null."""
    return orjson.dumps(encode(document), option=orjson.OPT_SERIALIZE_NUMPY)


def overview(view: View, metric: str | None = None, mode: str | None = None) -> Document:
    """Return every trial with its parameters and the summary of each numeric metric."""
    trials, params = view.trials, view.params
    if metric is None:
        with contextlib.suppress(SkellyError):  # The page then asks for one.
            metric = view.choose_metric(None)[0]
    stats: dict[str, Document] = {trial.id: {} for trial in trials}
    modes = {}
    for name in sorted(view.metric_names, key=lambda name: name != metric):
        summaries = view.summaries(name).items()
        scored = {key: each for key, each in summaries if key in stats and each.last is not None}
        for trial_id, summary in scored.items():
            stats[trial_id][name] = [pick(summary) for pick in _PAGE_STATISTICS]
        if scored:
            modes[name] = view.direction(name, mode if name == metric else None)
        if len(modes) == MAX_METRICS:
            break
    configs: dict[Hashable, int] = {}
    return {
        "project": view.project.path.name,
        "version": view.reader.version(),
        "metric": metric,
        "mode": modes.get(metric or ""),
        "metrics": [
            {"name": name, "mode": direction, "split": metric_names.split_of(name)}
            for name, direction in modes.items()
        ],
        "params": params.differing,
        "seeds": list(SEEDS),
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


def verdict(view: View, metric: str | None, mode: str | None) -> Document:
    """Return the winner, and whether it is more than noise."""
    ranking, judged = view.findings(Question(metric, mode))
    best = ranking.best and best_document(ranking.best)
    if best and best["checkpoint"]:
        best["checkpoint"] = shown_path(Path(best["checkpoint"]), view.project.path)
    return {"metric": ranking.metric, "mode": ranking.mode, "best": best, **judged.document()}


def shown_path(path: Path, project: Path) -> str:
    """Return a path as it is typed from the current folder, or else from beside the project."""
    here = files.absolute(os.curdir)
    return path.relative_to(here if project.is_relative_to(here) else project.parent).as_posix()
