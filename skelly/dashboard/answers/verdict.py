"""The verdict of `skelly report`, for a page."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from skelly.dashboard import data, scope
from skelly.dashboard.answers.filtering import direction
from skelly.dashboard.query import Query
from skelly.errors import SkellyError
from skelly.postprocess.findings import Question, Report
from skelly.postprocess.grouping import CONFIG
from skelly.postprocess.selection import Best
from skelly.postprocess.statistics.verdict import Verdict, summary_document
from skelly.postprocess.view import View
from skelly.report.documents import Document, best_document
from skelly.report.terminal.configurations import estimate_text, number_texts

_ROWS = 50
_VERSIONS = 20
_HAND_SAVED = 5
# A report file holds fewer verdicts of a larger project, so that it is quick to write.
_MOST_STORED, _TRIALS_JUDGED = 40, 20_000

ShowPath = Callable[[Path], str]


def verdict(view: View, query: Query) -> Document:
    """Return the verdict on the trials that pass the filter."""
    return _judged(scope.narrowed(view, query), scope.question(query), str)


def stored_verdicts(view: View, question: Question, room: int) -> list[Document]:
    """Return the verdict on a file's own question, then on its neighbours while they fit."""
    found: list[Document] = []
    most = min(_MOST_STORED, max(2, _TRIALS_JUDGED // max(1, len(view.trials))))
    for asked in _questions(view, question):
        document = _judged(view, asked, lambda path: data.shown_path(path, view.project.path))
        room -= len(data.to_json(document))
        if found and (room < 0 or len(found) == most):
            break
        if all(document["question"] != each["question"] for each in found):
            found.append(document)
    return found


def _questions(view: View, own: Question) -> Iterator[Question]:
    yield own
    if own.metric is None:
        return
    modes = ("min", "max")
    if direction(view, own.metric, own.mode) is None:
        yield from (replace(own, mode=mode) for mode in modes)
    yield from (replace(own, at=at, at_mode=None) for at in ("best", "last"))
    for key, nothing in [("by", [CONFIG]), ("per", ""), ("ignore", [""])]:
        if getattr(own, key) or defaults_of(view).get(key):
            yield replace(own, **{key: nothing})  # type: ignore[arg-type]
    if len(set(view.versions.ids(view.trials))) > 1:
        yield replace(own, ignore=[*(own.ignore or ()), view.grouping(own).labels.code])
    for name in view.grouping(own).labelled if view.wandb_labels.columns else ():
        yield replace(own, per=name)
        yield replace(own, ignore=[*(own.ignore or ()), name])
    others = [name for name in view.numeric_metric_names if name != own.metric]
    scores = [name for name in others[:_ROWS] if direction(view, name)]
    yield from (replace(own, metric=name, mode=None) for name in scores[:8])
    yield from (replace(own, mode=mode) for mode in modes)
    yield from (replace(own, by=[name]) for name in view.params.varying[:6])
    for name in others:
        yield from (replace(own, metric=name, mode=mode) for mode in (None, *modes))


def _judged(view: View, question: Question, show: ShowPath) -> Document:
    document = {
        "project": show(view.project.path),
        "condition": view.condition,
        "trials": len(view.trials),
        "defaults": defaults_of(view),
        "problem": None,
    }
    try:
        report = view.report(question, top=0)
    except SkellyError as error:
        return document | {"question": vars(question)} | _unranked(view, question, error)
    asked, ranking, judged, also = report.findings
    return document | {
        "question": vars(replace(asked, metric=ranking.metric, mode=ranking.mode)),
        "guide": judged.study.criterion.at if judged.study.criterion.at_mode else None,
        "criterion": str(judged.study.criterion),
        "summary": _summary(judged, also),
        "versions": _versions(view),
        **_checkpoints(report, show),
    }


def defaults_of(view: View) -> Document:
    """Return what `skelly.toml` says of how to judge. A verdict reports a fault in it."""
    try:
        return {key: getattr(view.defaults, key) for key in ("at", "by", "ignore", "per")}
    except SkellyError:
        return {}


def _unranked(view: View, question: Question, error: SkellyError) -> Document:
    """Which parameters matter can be told without knowing which end is best."""
    problem = {"kind": error.kind, "text": str(error), "needs": None}
    if error.kind != "no_direction":
        return {"problem": problem}
    try:
        judged = view.verdicts(question)[0]
    except SkellyError:
        metric = view.choose_metric(question.metric)[0]
        needs = "at_mode" if direction(view, metric, question.mode) else "mode"
        return {"problem": problem | {"needs": needs}}
    shares, sample = judged.importance
    importance = [{"name": name, "share": share} for name, share in shares.items()]
    summary = {"importance": importance, "importance_sample": sample}
    return {"problem": problem | {"needs": "mode"}, "summary": summary}


def _summary(judged: Verdict, also: list[Verdict]) -> Document:
    """Return the JSON report's summary, with the words and digits of the terminal's."""
    document = summary_document([judged, *also], _ROWS)
    tables = [(document, judged)]
    for table, (value, task) in zip(document.get("tasks", ()), judged.parts, strict=False):
        table["title"] = judged.study.grouping.text(document["per"], value)
        tables.append((table, task))
    for table, own in tables:
        shown = own.study.configurations[:_ROWS]
        texts = number_texts(shown)
        table |= {"claim": own.claim, "total": len(own.study.configurations)}
        for row, each in zip(table["configurations"], shown, strict=True):
            values = own.study.values(each).items()
            words = [own.study.grouping.text(*pair) for pair in values]
            has_run = own.study.grouping.labels.trial_id in dict(values)
            row["label"] = own.label(each) if has_run else " ".join(words) or "all trials"
            row["trial_id"] = each.trials[0].id
            row["has_dead"] = any(trial.status == "dead" for trial in each.trials)
            row["texts"] = {key: texts[row[key]] for key in ("mean", "std", "ci_low", "ci_high")}
            for key in row.keys() & {"iqm", "probability_of_improvement"}:
                row["texts"][key] = estimate_text(row[key])
    return document


def _versions(view: View) -> Document:
    """Return the latest versions of the code, each with the files edited since the one before."""
    counts = Counter(view.versions.ids(view.trials))
    ids = list(counts) if len(counts) > 1 else []
    rows = [
        {
            "label": view.versions.label(version),
            "trials": counts[version],
            "files": view.versions.differing_files(before, version),
        }
        for before, version in list(zip([None, *ids], ids, strict=False))[-_VERSIONS:]
    ]
    return {"total": len(ids), "rows": rows}


def _checkpoints(report: Report, show: ShowPath) -> Document:
    def document(best: Best | None) -> Document | None:
        if best is None:
            return None
        return best_document(best) | {"checkpoint": best.checkpoint and show(best.checkpoint)}

    by_hand = report.unsaved.saved_by_hand[:_HAND_SAVED] if report.unsaved else []
    return {
        "best": document(report.findings.ranking.best),
        "saved": document(report.saved),
        "by_hand": list(map(show, by_hand)),
    }
