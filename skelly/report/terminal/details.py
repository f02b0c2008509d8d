"""`skelly show`: everything about one trial."""

from __future__ import annotations

import itertools
import os
import shlex
from datetime import datetime
from typing import Any

from skelly.base.metric_names import is_layer_norm
from skelly.base.text import counted, duration_text
from skelly.folder.alerts import TrialAlert
from skelly.postprocess.catalog import STATISTICS
from skelly.postprocess.findings import Details
from skelly.postprocess.media import Total
from skelly.postprocess.stored_trial import Checkpoint, StoredTrial
from skelly.report.terminal.listing import level_style
from skelly.report.terminal.screen import Line, Screen, pairs_field, path_fields, status_style
from skelly.report.terminal.table import Column, curve_column, lay_out, number_column
from skelly.report.wording import time_text, value_text

_DIGITS = 4
_MAX_FILES = 20
_MAX_ALERTS = 20
_MAX_COMMAND_WORDS = 30
_MAX_ITEM_WIDTH = 60
_MAIN_PACKAGES = ("torch", "jax", "tensorflow", "lightning", "transformers", "numpy")
_MACHINE_USE = {
    "cpu_percent": "CPU {mean:,.0f}% mean",
    "memory_mb": "memory {peak:,.0f} MB peak",
    "gpu_percent": "GPU {mean:,.0f}% mean",
    "gpu_memory_mb": "GPU memory {peak:,.0f} MB peak",
}


def detail_lines(screen: Screen, details: Details, media: list[Total]) -> list[Line]:
    """Lay out a trial. The error comes last, where the eye lands."""
    trial = details.trial
    title = [(trial.id, "bold"), (trial.name, "bold"), (trial.status, status_style(trial.status))]
    lines = screen.flow([[screen.span(text, style)] for text, style in title if text], "  ")
    times = [time_text(trial.started_at.isoformat()), f"ran {duration_text(trial.duration_s)}"]
    # An import that replaces rows adds an attempt, which had no process and was no resume.
    attempts = 1 + sum(bool(attempt.get("process")) for attempt in trial.attempts[1:])
    times += [f"in {counted(attempts, 'attempt')}"] * (attempts > 1)
    lines += screen.field("started", [[screen.span(text)] for text in times])
    if trial.tags:
        lines += screen.field("tags", [[screen.span(tag)] for tag in trial.tags])
    if parent := trial.parent:
        words = [parent.trial_id, f"at iteration {parent.iteration}"]
        lines += screen.field("fork of", [[screen.span(text)] for text in words], " ")
    lines += path_fields(screen, "directory", [trial.dir])
    lines += pairs_field(screen, "parameters", trial.params)
    lines += _provenance(screen, trial)
    lines += _machine_use(screen, details.machine_use)
    sections = [
        _alerts(screen, trial.alerts),
        [line for n in trial.notes for line in _dated(screen, "note", n.written_at, n.text)],
        _metrics(screen, details),
        _media(screen, media),
        _checkpoints(screen, trial, trial.checkpoints),
        path_fields(screen, "by hand", trial.saved_by_hand, _MAX_FILES)
        + path_fields(screen, "artifacts", trial.artifacts, _MAX_FILES),
        [[screen.span(line.expandtabs(), "red")] for line in (trial.error or "").splitlines()],
    ]
    return lines + [line for section in sections if section for line in ([], *section)]


def _alerts(screen: Screen, alerts: list[TrialAlert]) -> list[Line]:
    hidden = len(alerts) - _MAX_ALERTS
    earlier = f"{counted(hidden, 'earlier alert')}; --format json lists them all."
    lines = screen.prose(earlier, "dim") if hidden > 0 else []
    for alert in alerts[-_MAX_ALERTS:]:
        text = f"{alert.heading}\n{alert.details}"
        lines += _dated(screen, "alert", alert.written_at, text, level_style(alert.level))
    return lines


def _dated(screen: Screen, label: str, when: datetime, text: str, style: str = "") -> list[Line]:
    """Wrap a note or an alert beside its date, with the first line in a style."""
    date = f"{time_text(when.isoformat())}  "
    lead, lines = [*screen.label(label), screen.span(date, "dim")], []
    for line in text.splitlines():
        words = [[screen.span(word, style)] for word in line.expandtabs().split(" ")]
        lines += screen.flow(words, " ", lead)
        lead, style = [*screen.label(""), screen.span(" " * len(date))], ""
    return lines


def _provenance(screen: Screen, trial: StoredTrial) -> list[Line]:
    """Say how the first attempt was started, with which code, and where. JSON has it all."""
    facts = trial.provenance
    imported = _part(facts, "imported", dict)
    fields = {
        "imported": ([str(imported[key]) for key in ("tool", "source") if key in imported], "  "),
        "command": (_command(facts), " "),
        "code": ([*_git(_part(facts, "git", dict)), *_source(_part(facts, "source", dict))], "  "),
        "machine": (_machine(facts), "  "),
        "software": (_software(facts), "  "),
    }
    lines = []
    for label, (items, gap) in fields.items():
        if items:
            spans = [[screen.span(screen.cut(item, _MAX_ITEM_WIDTH))] for item in items]
            lines += screen.field(label, spans, gap)
    return lines


def _part(facts: dict[str, Any], key: str, kind: type) -> Any:
    """Return an empty value for a key that is missing, as in older trials, or of another type."""
    return facts[key] if isinstance(facts.get(key), kind) else kind()


def _command(facts: dict[str, Any]) -> list[str]:
    words = [shlex.quote(str(word)) for word in _part(facts, "command", list)]
    return words[:_MAX_COMMAND_WORDS] + ["..."] * (len(words) > _MAX_COMMAND_WORDS)


def _git(git: dict[str, Any]) -> list[str]:
    if not git:
        return []
    commit, branch = _part(git, "commit", str)[:10] or "no commit", _part(git, "branch", str)
    state = " with uncommitted changes" if git.get("dirty") else ""
    if git.get("dirty") is None:
        state = " (changes unknown)"
    return [f"{commit} on {branch}{state}" if branch else f"{commit}{state}"]


def _source(source: dict[str, Any]) -> list[str]:
    files, skipped = _part(source, "files", dict), _part(source, "skipped", dict)
    kept = [f"{counted(len(files), 'file')} in source/"] if files else []
    return kept + ["some files not kept"] * bool(skipped)


def _machine(facts: dict[str, Any]) -> list[str]:
    gpus, cpus = list(map(str, _part(facts, "gpus", list))), _part(facts, "cpu_count", int)
    cards = [f"{gpus.count(name)} x {name}" for name in dict.fromkeys(gpus)]
    return list(filter(None, [_part(facts, "host", str), cpus and counted(cpus, "CPU"), *cards]))


def _software(facts: dict[str, Any]) -> list[str]:
    packages = _part(facts, "packages", dict)
    versions = {"python": facts.get("python")} | {n: packages.get(n) for n in _MAIN_PACKAGES}
    return [f"{name} {version}" for name, version in versions.items() if version]


def _machine_use(screen: Screen, samples: dict[str, list[Any]]) -> list[Line]:
    texts = []
    for column, wording in _MACHINE_USE.items():
        known = [
            (time, value)
            for time, value in zip(samples.get("time", ()), samples.get(column, ()), strict=False)
            if value is not None
        ]
        if known:
            texts.append(wording.format(mean=_mean_over_time(known), peak=max(v for _, v in known)))
    return screen.field("used", [[screen.span(text)] for text in texts]) if texts else []


def _mean_over_time(samples: list[tuple[float, float]]) -> float:
    """Samples grow sparser, so a plain mean would favour a trial's start."""
    spans = [(end - start, value) for (start, _), (end, value) in itertools.pairwise(samples)]
    total_s = sum(span for span, _ in spans)
    return sum(span * value for span, value in spans) / total_s if total_s else samples[0][1]


def _metrics(screen: Screen, details: Details) -> list[Line]:
    if not details.statistics:
        return screen.prose("No metrics were logged.", "dim")
    outlines = dict(zip(details.statistics, details.outlines, strict=True))
    names = sorted(outlines, key=is_layer_norm)
    columns = [Column("metric", names, max_width=screen.width // 2)]
    for title in STATISTICS:
        values = [details.statistics[name][title] for name in names]
        columns.append(number_column(title, values))
    columns.append(curve_column(screen, [outlines[name] for name in names]))
    return lay_out(screen, columns, [])[0]


def _media(screen: Screen, media: list[Total]) -> list[Line]:
    if not (shown := media[:_MAX_FILES]):
        return []
    columns = [
        Column("media", [each.name for each in shown], max_width=screen.width // 2),
        Column("kind", [each.kind for each in shown]),
        Column("items", [f"{each.items:,}" for each in shown], right=True),
        Column("last iteration", [str(each.last_iteration) for each in shown], right=True),
    ]
    lines = lay_out(screen, columns, [])[0]
    if hidden := len(media) - len(shown):
        lines += screen.prose(f"and {hidden:,} more; --format json lists them all.", "dim")
    return lines


def _checkpoints(screen: Screen, trial: StoredTrial, saved: list[Checkpoint]) -> list[Line]:
    if not saved:
        return []
    shown = saved[-_MAX_FILES:]
    scores = [f"{c.monitor}={value_text(c.value, _DIGITS)}" if c.monitor else "" for c in shown]
    fixed = [
        Column("checkpoint", [os.path.relpath(c.path, trial.dir) for c in shown], max_width=60),
        Column("iteration", [str(c.iteration) for c in shown], right=True),
        *([Column("monitor", scores, max_width=32)] if any(scores) else []),
    ]
    lines = lay_out(screen, fixed, [])[0]
    if hidden := len(saved) - len(shown):
        lines += screen.prose(f"and {hidden:,} earlier; --format json lists them all.", "dim")
    return lines
