"""What `--format json` prints. docs/reference/commands.md lists the keys, which are public."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from skelly.base.values import encode
from skelly.postprocess.findings import Findings, Listing, Question, TrialEntry
from skelly.postprocess.media import Total
from skelly.postprocess.selection import Best
from skelly.postprocess.stored_trial import StoredTrial

if TYPE_CHECKING:
    from skelly.postprocess.comparing import Comparison

Document = dict[str, Any]


def strict_json(document: Document | list[Document]) -> str:
    """Return JSON that any parser reads, in ASCII so that any console can carry it."""
    return json.dumps(encode(document), allow_nan=False)


def trial_document(trial: TrialEntry | StoredTrial, code: str | None) -> Document:
    """Return what every command says of a trial."""
    started_at, alerts = trial.started_at, trial.alerts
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
        "code": code,
        "parent": trial.parent and trial.parent._asdict(),
        "alert_count": len(alerts) if isinstance(alerts, list) else alerts.total if alerts else 0,
    }


def best_document(best: Best) -> Document:
    """Return a best value and where it is."""
    return {
        "trial_id": best.trial_id,
        "value": best.value,
        "iteration": best.iteration,
        "checkpoint": best.checkpoint and str(best.checkpoint),
    }


def listing_document(listing: Listing) -> list[Document]:
    """Return each trial of a listing."""
    return [trial_document(trial, listing.versions.id(trial)) for trial in listing.trials]


def ranking_document(findings: Findings, top: int | None) -> Document:
    """Return the report, with the verdict if the question is about configurations."""
    question, ranking, verdict, also = findings
    best, code, further = (
        ranking.best,
        verdict.study.grouping.versions.id,
        findings.further_scores(),
    )
    document = {
        "metric": ranking.metric,
        "mode": ranking.mode,
        "best": best
        and best_document(best) | {"params": best.params, "code": code(ranking.entries[0].trial)},
        "trials": [
            trial_document(entry.trial, code(entry.trial))
            | {
                "value": entry.best and entry.best.value,
                "iteration": entry.best and entry.best.iteration,
            }
            | ({"also": {n: of[entry.trial.id] for n, of in further.items()}} if also else {})
            for entry in ranking.entries[:top]
        ],
    }
    if not question.is_about_configurations:
        return document
    from skelly.postprocess.statistics.verdict import summary_document

    return document | {"summary": summary_document([verdict, *also], top)}


def unranked_document(listing: Listing, question: Question, top: int | None) -> Document:
    """Return the report of trials that have nothing to be ranked by."""
    trials = listing_document(listing._replace(trials=listing.trials[:top]))
    documents = [trial | {"value": None, "iteration": None} for trial in trials]
    report = {"metric": question.metric, "mode": question.mode, "best": None, "trials": documents}
    return report | {"summary": None} if question.is_about_configurations else report


def comparison_document(found: Comparison) -> Document:
    """Return the answer of `skelly compare`."""
    return vars(found) | {
        "caveats": [caveat._asdict() for caveat in found.caveats],
        "tasks": [{"task": value} | comparison_document(task) for value, task in found.tasks],
    }


def detail_document(trial: StoredTrial, statistics: Document, media: list[Total]) -> Document:
    """Return everything about one trial."""
    return trial_document(trial, trial.code) | {
        "dir": str(trial.dir),
        "error": trial.error,
        "alerts": [alert.document() for alert in trial.alerts],
        "notes": [note.document() for note in trial.notes],
        "metrics": statistics,
        "media": [each._asdict() for each in media],
        "checkpoints": [
            {"path": str(c.path), "iteration": c.iteration, "monitor": c.monitor, "value": c.value}
            for c in trial.checkpoints
        ],
        "artifacts": list(map(str, trial.artifacts)),
        "attempts": trial.attempts,
        "provenance": trial.provenance,
    }
