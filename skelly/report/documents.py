"""What `--format json` prints. docs/reference/commands.md lists the keys, which are public."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from skelly.base.values import encode
from skelly.postprocess.findings import Findings, TrialEntry
from skelly.postprocess.selection import Best
from skelly.postprocess.stored_trial import StoredTrial

Document = dict[str, Any]


def strict_json(document: Document | list[Document]) -> str:
    """Return JSON that any parser reads, in ASCII so that any console can carry it."""
    return json.dumps(encode(document), allow_nan=False)


def trial_document(trial: TrialEntry | StoredTrial) -> Document:
    """Return what every command says of a trial."""
    started_at = trial.started_at
    if not isinstance(started_at, str):
        started_at = started_at.isoformat(timespec="microseconds")
    return {
        "trial_id": trial.id,
        "name": trial.name,
        "tags": trial.tags,
        "status": trial.status,
        "started_at": started_at,
        "duration_s": trial.duration_s,
        "params": trial.params,
    }


def best_document(best: Best) -> Document:
    """Return a best value and where it is."""
    return {
        "trial_id": best.trial_id,
        "value": best.value,
        "iteration": best.iteration,
        "checkpoint": best.checkpoint and str(best.checkpoint),
    }


def ranking_document(findings: Findings, top: int | None, *, summary: bool) -> Document:
    """Return the report, with the verdict on its configurations if `summary`."""
    ranking, verdict = findings
    best = ranking.best
    return {
        "metric": ranking.metric,
        "mode": ranking.mode,
        "best": best and best_document(best) | {"params": best.params},
        "trials": [
            trial_document(entry.trial)
            | {
                "value": entry.best and entry.best.value,
                "iteration": entry.best and entry.best.iteration,
            }
            for entry in ranking.entries[:top]
        ],
        **({"summary": verdict.document(top)} if summary else {}),
    }


def unranked_document(
    trials: Sequence[TrialEntry], metric: str | None, mode: str | None, *, summary: bool
) -> Document:
    """Return the report of trials that have nothing to be ranked by."""
    documents = [trial_document(trial) | {"value": None, "iteration": None} for trial in trials]
    report = {"metric": metric, "mode": mode, "best": None, "trials": documents}
    return report | {"summary": None} if summary else report


def detail_document(trial: StoredTrial, statistics: Document) -> Document:
    """Return everything about one trial."""
    return trial_document(trial) | {
        "dir": str(trial.dir),
        "error": trial.error,
        "notes": [note.document() for note in trial.notes],
        "metrics": statistics,
        "checkpoints": [
            {"path": str(c.path), "iteration": c.iteration, "monitor": c.monitor, "value": c.value}
            for c in trial.checkpoints
        ],
        "artifacts": list(map(str, trial.artifacts)),
        "attempts": trial.attempts,
        "provenance": trial.provenance,
    }
