"""`skelly diff`: what differs between two trials, as a document and as lines."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from skelly.index.index import Index
from skelly.index.series import Summary
from skelly.postprocess.catalog import STATISTICS
from skelly.postprocess.comparison import (
    Difference,
    compare_metrics,
    differences,
    environment_differences,
    source_diff,
)
from skelly.postprocess.snapshots import read_snapshot
from skelly.postprocess.stored_trial import StoredTrial
from skelly.report.documents import Document, trial_document
from skelly.report.terminal.screen import Line, Screen, status_style
from skelly.report.terminal.table import Column, lay_out
from skelly.report.terminal.trial_columns import ABSENT
from skelly.report.wording import EXACT_DIGITS, distinct_texts

_SIDES = ("a", "b")
_SUBJECTS = {
    "parameters": "params",
    "metrics": "metrics",
    "packages": "packages",
    "environment": "environment",
    "source": "source",
}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def diff_document(index: Index, first: StoredTrial, second: StoredTrial) -> Document:
    """Return what differs. docs/guides/comparing.md lists the keys, which are public."""
    trials = (first, second)
    summaries = index.read(lambda reader: [reader.trial_summaries(t.id) for t in trials])
    comparison = compare_metrics(first.dir, second.dir)
    setting = environment_differences(first.provenance, second.provenance)
    setting += differences(_origin(first), _origin(second))
    packages = first.provenance.get("packages", {})
    has_source = all(read_snapshot(trial.dir) for trial in trials)
    return {
        "a": trial_document(first),
        "b": trial_document(second),
        "params": _params(first.params, second.params),
        "metrics": {
            parting.name: {
                "iteration": parting.iteration,
                "a": _statistics(summaries[0].get(parting.name)),
                "b": _statistics(summaries[1].get(parting.name)),
            }
            for parting in comparison.partings
        },
        "timings": comparison.ignored,
        "packages": _by_name([each for each in setting if each.name in packages]),
        "environment": _by_name([each for each in setting if each.name not in packages]),
        "source": source_diff(first.dir, second.dir) if has_source else None,
    }


def _origin(trial: StoredTrial) -> dict[str, Any]:
    git = trial.provenance.get("git") or {}
    return {"seed": trial.provenance.get("seed"), "git commit": git.get("commit")}


def _params(first: Mapping[str, Any], second: Mapping[str, Any]) -> Document:
    """Unlike other settings, a parameter can be None, which is not the same as absent."""
    changed = {each.name for each in differences(first, second)} | (first.keys() ^ second.keys())
    return {
        name: {side: p[name] for side, p in zip(_SIDES, (first, second), strict=True) if name in p}
        for name in {**first, **second}
        if name in changed
    }


def _by_name(found: list[Difference]) -> Document:
    return {
        name: {side: value for side, value in zip(_SIDES, pair, strict=True) if value is not None}
        for name, *pair in found
    }


def _statistics(summary: Summary | None) -> Document | None:
    return {title: pick(summary) for title, pick in STATISTICS.items()} if summary else None


def difference_lines(screen: Screen, document: Document) -> list[Line]:
    """Lay out a `diff_document`, leaving out what is the same."""
    sections = [
        _settings(screen, "parameter", document["params"]),
        _metrics(screen, document["metrics"]),
        _settings(screen, "package", document["packages"]),
        _settings(screen, "environment", document["environment"]),
        [_source_line(screen, line) for line in (document["source"] or "").split("\n")[:-1]],
    ]
    notes = []
    if same := [title for title, key in _SUBJECTS.items() if document[key] in ({}, "")]:
        notes.append(f"The same in both: {', '.join(same)}.")
    if document["timings"]:
        notes.append(f"Timings that differ: {', '.join(document['timings'])}.")
    if document["source"] is None:
        notes.append("The source is not compared: one of the trials kept no copy of it.")
    sections.append([line for note in notes for line in screen.prose(note, "dim")])
    lines = [line for side in _SIDES for line in _title(screen, side, document[side])]
    return lines + [line for section in sections if section for line in ([], *section)]


def _title(screen: Screen, side: str, trial: Document) -> list[Line]:
    words = [(side.upper(), "bold"), (trial["trial_id"], ""), (trial["name"], "bold")]
    words.append((trial["status"], status_style(trial["status"])))
    return screen.flow([[screen.span(text, style)] for text, style in words if text], "  ")


def _texts(pair: Mapping[str, Any], digits: int) -> list[str]:
    texts = dict(zip(pair, distinct_texts(list(pair.values()), digits), strict=True))
    return [texts.get(side, ABSENT) for side in _SIDES]


def _settings(screen: Screen, title: str, found: Document) -> list[Line]:
    if not found:
        return []
    rows = [[name, *_texts(pair, EXACT_DIGITS)] for name, pair in found.items()]
    columns = [
        Column(header, cells, max_width=screen.width // 2)
        for header, cells in zip((title, "A", "B"), zip(*rows, strict=True), strict=True)
    ]
    return lay_out(screen, columns, [])[0]


def _metrics(screen: Screen, found: Document) -> list[Line]:
    if not found:
        return []
    columns = [
        Column("metric", list(found), max_width=screen.width // 3),
        Column("parts at", [str(metric["iteration"]) for metric in found.values()], right=True),
    ]
    for statistic in ("last", "min", "max"):
        pairs = [
            _texts({s: v for s in _SIDES if (v := (m[s] or {}).get(statistic)) is not None}, 4)
            for m in found.values()
        ]
        columns += [
            Column(f"{statistic} {side.upper()}", cells, right=True)
            for side, cells in zip(_SIDES, zip(*pairs, strict=True), strict=True)
        ]
    return lay_out(screen, columns[:4], columns[4:], max_blocks=3)[0]


def _source_line(screen: Screen, line: str) -> Line:
    style = "bold" if line.startswith(("--- ", "+++ ")) else _DIFF_STYLES.get(line[:1], "")
    return [screen.span(line.expandtabs(), style)]
