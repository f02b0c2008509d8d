"""The words that go with a plot: its legend, and notes on what the picture cannot say."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from skelly.base.text import brief, counted, first_few
from skelly.errors import ErrorKind, UsageError
from skelly.folder.identity import ParamTable
from skelly.postprocess.curves import Doubt
from skelly.postprocess.findings import TrialEntry
from skelly.postprocess.plots import MAX_MATCHES, Chart, Plot
from skelly.report.wording import distinct_texts, status_counts, value_text

_DOUBTS: dict[Doubt, str] = {
    "folded": "Iterations go back, so values from different moments are drawn as one: use --x "
    "time, or give each row its step",
    "early": "Values may be one {x} early, if {x} is logged after them: log it in their rows",
    "turns": "The line goes back where {x} does, in the order logged",
    "passes": "A mean mixes the passes of {x}, which goes back differently in its seeds: use --x "
    "iteration",
}


def legend(plot: Plot) -> list[str]:
    """Name each curve as `--label` does, or else by what sets its trials apart."""
    given = _given_labels(plot)
    return [given.get(at, name + remark) for at, (name, remark) in enumerate(_entries(plot))]


def notes(plot: Plot) -> list[str]:
    """Say what was renamed, left out, averaged or smoothed."""
    request, lineup, found = plot.request, plot.lineup, []
    if given := _given_labels(plot):
        entries = _entries(plot)
        pairs = (f"{label!r} is {''.join(entries[at])}" for at, label in sorted(given.items()))
        found.append(f"{'; '.join(pairs)}.")
    if len(plot.groups) < len(lineup.groups):
        order = f"best by {lineup.ranked_by}" if lineup.ranked_by else "newest (--mode ranks them)"
        total = counted(len(lineup.groups), "group" if plot.of_means else "trial")
        found.append(f"Of {total}, the {len(plot.groups):,} {order}; --top 0 shows all.")
    if plot.undrawn_metrics:
        more = counted(plot.undrawn_metrics, "more metric")
        found.append(f"Patterns draw at most {MAX_MATCHES} metrics, and these match {more}.")
    if plot.of_means:
        found += _group_notes(plot)
    elif lineup.grouping.labels.code in _trial_columns(plot):
        code = lineup.grouping.labels.code
        found.append(f"The code differs. To average over it all the same, pass --ignore {code}.")
    if request.smooth:
        found.append(f"Smoothed with weight {request.smooth:g}.")
    return found + _chart_notes(plot)


def doubt_notes(chart: Chart, x: str) -> list[str]:
    """Say how a chart's curves may mislead."""
    found = set[Doubt]().union(*chart.doubts[: len(chart.curves)])
    return [text.format(x=x) for doubt, text in _DOUBTS.items() if doubt in found]


def task_text(chart: Chart) -> str:
    """Name a chart's task, if it has one."""
    return f"{chart.task[0]}={value_text(chart.task[1])}" if chart.task else ""


def _entries(plot: Plot) -> list[tuple[str, str]]:
    """Return each curve's name, and what follows it in brackets."""
    return _group_entries(plot) if plot.of_means else _trial_entries(plot)


def _given_labels(plot: Plot) -> dict[int, str]:
    """Read `--label`, by the curves' places: all as `OLD=NEW`, or one for each curve in order."""
    texts = plot.request.labels
    if not texts:
        return {}
    names = [name for name, _ in _entries(plot)]
    aliases = [_aliases(plot, name, group) for name, group in zip(names, plot.groups, strict=True)]
    found: dict[int, str] = {}
    unkeyed = []
    for text in texts:
        keys = [key for own in aliases for key in own if text.startswith(f"{key}=")]
        if not keys:
            unkeyed.append(text)
            continue
        key = max(keys, key=len)
        places = [at for at, name in enumerate(names) if name == key]
        places = places or [at for at, own in enumerate(aliases) if key in own]
        if len(places) > 1 or places[0] in found:
            problem = "fits several curves" if len(places) > 1 else "names a curve a second time"
            raise _bad_label(f"--label {brief(text)} {problem}.", names, "ambiguous")
        found[places[0]] = text[len(key) + 1 :]
    if unkeyed and not found and len(unkeyed) == len(names):
        return dict(enumerate(unkeyed))
    if unkeyed:
        raise _bad_label(f"--label {brief(unkeyed[0])} names no curve.", names, "unknown_name")
    return found


def _aliases(plot: Plot, name: str, group: Sequence[TrialEntry]) -> set[str]:
    """A curve goes by its name, any setting in it, that setting's value, or its code."""
    settings = name.replace(": ", ", ", 1).split(", ")
    aliases = {name, *settings, *(setting.partition("=")[2] for setting in settings)}
    grouping = plot.lineup.grouping
    if (code := grouping.code(group[0])) and code in name:
        aliases |= {code, grouping.versions.title(code) or ""}
    return aliases - {""}


def _bad_label(problem: str, names: Sequence[str], kind: ErrorKind) -> UsageError:
    return UsageError(
        f"{problem} Write each as OLD=NEW, or give one for each of the {len(names):,} curves, in "
        f"this order: {first_few(list(map(repr, names)), 12)}.",
        kind=kind,
    )


def _settings(plot: Plot, trials: Sequence[TrialEntry], columns: Sequence[str]) -> list[str]:
    grouping = plot.lineup.grouping
    code, run, fork = grouping.labels.code, grouping.labels.trial_id, grouping.labels.fork
    rows = [grouping.values(trial, columns) for trial in trials]
    names = [name for name in columns if name not in (code, run)]
    texts = {name: distinct_texts([row.get(name) for row in rows]) for name in names}
    for name in reversed(names):
        # One that only some trials have, such as an optimizer's own, goes without saying.
        others = [column for other, column in texts.items() if other != name]
        is_implied = any(_distinct([c]) == _distinct([c, texts[name]]) for c in others)
        if is_implied and "None" in texts[name] and len(set(texts[name])) == 2:
            del texts[name]
    settings = [
        [f"{name}={texts[name][at]}" for name in texts if name != fork or row[fork]]
        for at, row in enumerate(rows)
    ]
    for parts, trial, row in zip(settings, trials, rows, strict=True):
        if row.get(run):
            parts[:] = [f"run {trial.name or plot.short_ids.get(trial.id, trial.id)}"]
        if code in row:
            parts.append(grouping.text(code, row[code]))
    return list(map(", ".join, settings))


def _varying(plot: Plot, trials: Sequence[TrialEntry], columns: Sequence[str]) -> list[str]:
    rows = [plot.lineup.grouping.values(trial, columns) for trial in trials]
    differing = ParamTable(rows).differing
    return [name for name in columns if name in differing]


def _distinct(columns: Sequence[Sequence[str]]) -> int:
    return len(set(zip(*columns, strict=True)))


def _trial_columns(plot: Plot) -> list[str]:
    trials, lineup = [trial for (trial,) in plot.groups], plot.lineup
    code = [name for name in [lineup.grouping.labels.code] if lineup.grouping.table.varies(name)]
    differing = ParamTable([trial.params for trial in trials]).differing
    labels = _varying(plot, trials, [*lineup.grouping.labelled, lineup.grouping.labels.fork, *code])
    return [n for n in [*differing, *labels] if n not in lineup.ignored]


def _trial_entries(plot: Plot) -> list[tuple[str, str]]:
    trials = [trial for (trial,) in plot.groups]
    pairs = zip(trials, _settings(plot, trials, _trial_columns(plot)), strict=True)
    names = [": ".join(filter(None, [trial.name, text])) for trial, text in pairs]
    uses, entries = Counter(names), []
    for name, trial in zip(names, trials, strict=True):
        own_id = plot.short_ids.get(trial.id, trial.id) if not name or uses[name] > 1 else ""
        remark = "" if trial.status == "completed" else f" ({trial.status})"
        entries.append((f"{name} {own_id}".strip(), remark))
    return entries


def _group_entries(plot: Plot) -> list[tuple[str, str]]:
    firsts, by = [group[0] for group in plot.groups], plot.lineup.grouping.by
    entries = []
    for at, text in enumerate(_settings(plot, firsts, _varying(plot, firsts, by) or by)):
        counts = [chart.counts[at] for chart in plot.charts if chart.counts[at]] or [0]
        span = " to ".join(map(str, sorted({min(counts), max(counts)})))
        entries.append((text or "mean", f" (n={span})"))
    return entries


def _group_notes(plot: Plot) -> list[str]:
    lineup = plot.lineup
    found = ["Each group has one seed, so there are no bands."]
    if any(count > 1 for chart in plot.charts for count in chart.counts):
        found = ["Lines are means; bands reach one standard deviation each way."]

    def mixed(columns: Sequence[str]) -> str:
        names = (name for group in plot.groups for name in _varying(plot, group, columns))
        return ", ".join(dict.fromkeys(names))

    if pooled := mixed(lineup.grouping.pooled):
        found.append(f"They also average over {pooled}; name those in --by to keep them apart.")
    if ignored := mixed(lineup.ignored):
        found.append(f"Differences in {ignored} are ignored, as asked.")
    return found + lineup.caveats


def _chart_notes(plot: Plot) -> list[str]:
    """Say once what holds for every chart, and name the charts for the rest."""
    found: list[str] = []
    places: dict[str, list[str]] = {}
    has_metrics = len({chart.metric for chart in plot.charts}) > 1
    for chart in plot.charts:
        task = f" with {task_text(chart)}" if chart.task else ""
        found += [
            f"{chart.metric} {gap} in {counted(count, 'trial')}{task}."
            for gap, count in chart.gaps.items()
        ]
        for note in [*doubt_notes(chart, plot.request.x), *_mean_notes(chart, plot.request.x)]:
            place = chart.metric + task if has_metrics else task_text(chart)
            places.setdefault(note, []).append(place)
    for note, where in places.items():
        found.append(
            f"{note}." if len(where) == len(plot.charts) else f"{note} ({first_few(where)})."
        )
    return found


def _mean_notes(chart: Chart, x: str) -> Iterator[str]:
    if chart.repeats:
        yield "Repeats of a seed are averaged, and count once"
    if chart.left_out:
        yield f"As in the report, the means leave out trials: {_tally(chart.left_out)}"
    if chart.unfinished:
        yield f"Where a group has no better, these trials count: {_tally(chart.unfinished)}"
    if ends := [pair for pair in chart.cut_short if not math.isnan(pair[0])]:
        end, longest = max(ends, key=lambda pair: pair[1] - pair[0])
        first, last = (text.removesuffix(".0") for text in distinct_texts([end, longest]))
        yield f"A mean ends with its shortest seed, at {x} {first} where another reaches {last}"
    if len(ends) < len(chart.cut_short):
        yield f"Seeds that never overlap in {x} have no mean, and --by config,seed draws each"


def _tally(counts: Mapping[str, int]) -> str:
    ordered = status_counts(Counter(counts).elements())
    return ", ".join(f"{count:,} {status}" for status, count in ordered)
