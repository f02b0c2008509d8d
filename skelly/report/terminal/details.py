"""`skelly show`: everything about one trial."""

from __future__ import annotations

import itertools
import os

from skelly.base.text import duration_text
from skelly.folder.machine_use import read_samples
from skelly.folder.trial_dir import TrialDir
from skelly.index.index import Index
from skelly.index.queries import Reader
from skelly.postprocess.catalog import STATISTICS
from skelly.postprocess.stored_trial import Checkpoint, StoredTrial
from skelly.report.terminal.fields import pairs_field, path_fields
from skelly.report.terminal.origin import provenance_lines
from skelly.report.terminal.screen import Line, Screen, status_style
from skelly.report.terminal.sparkline import sparkline
from skelly.report.terminal.table import Column, lay_out
from skelly.report.terminal.trial_columns import ABSENT
from skelly.report.wording import counted, time_text, value_text

_CURVE_WIDTH = 10
_DIGITS = 4
_MAX_FILES = 20
_MACHINE_USE = {
    "cpu_percent": "CPU {mean:,.0f}% mean",
    "memory_mb": "memory {peak:,.0f} MB peak",
    "gpu_percent": "GPU {mean:,.0f}% mean",
    "gpu_memory_mb": "GPU memory {peak:,.0f} MB peak",
}


def detail_lines(screen: Screen, index: Index, trial: StoredTrial) -> list[Line]:
    """Lay out a trial. The error comes last, where the eye lands."""
    title = [(trial.id, "bold"), (trial.name, "bold"), (trial.status, status_style(trial.status))]
    lines = screen.flow([[screen.span(text, style)] for text, style in title if text], "  ")
    times = [time_text(trial.started_at.isoformat()), f"ran {duration_text(trial.duration_s)}"]
    times += [f"in {counted(len(trial.attempts), 'attempt')}"] * (len(trial.attempts) > 1)
    lines += screen.field("started", [[screen.span(text)] for text in times])
    if trial.tags:
        lines += screen.field("tags", [[screen.span(tag)] for tag in trial.tags])
    lines += path_fields(screen, "directory", [trial.dir])
    lines += pairs_field(screen, "parameters", trial.params)
    lines += provenance_lines(screen, trial)
    lines += _machine_use(screen, trial)
    sections = [
        index.read(lambda reader: _metrics(screen, reader, trial.id)),
        _checkpoints(screen, trial, trial.checkpoints),
        path_fields(screen, "by hand", trial.saved_by_hand, _MAX_FILES)
        + path_fields(screen, "artifacts", trial.artifacts, _MAX_FILES),
        [[screen.span(line.expandtabs(), "red")] for line in (trial.error or "").splitlines()],
    ]
    return lines + [line for section in sections if section for line in ([], *section)]


def _machine_use(screen: Screen, trial: StoredTrial) -> list[Line]:
    samples = read_samples(TrialDir(trial.dir))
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


def _metrics(screen: Screen, reader: Reader, trial_id: str) -> list[Line]:
    summaries = reader.trial_summaries(trial_id)
    if not summaries:
        return screen.prose("No metrics were logged.", "dim")
    cells: dict[str, list[object]] = {
        title: [pick(summary) for summary in summaries.values()]
        for title, pick in STATISTICS.items()
    }
    curves = []
    for row, (name, summary) in enumerate(summaries.items()):
        curves.append(sparkline(reader.stretches(trial_id, name), _CURVE_WIDTH, screen.unicode))
        cells["last"][row] = reader.last_value(summary.id)  # A summary knows only numbers.
    statistics = [
        Column(title, [ABSENT if v is None else value_text(v, _DIGITS) for v in found], right=True)
        for title, found in cells.items()
    ]
    names = Column("metric", list(summaries), max_width=screen.width // 2)
    curve = Column("curve", curves, styles=["cyan"] * len(curves))
    return lay_out(screen, [names, *statistics, curve], [])[0]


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
