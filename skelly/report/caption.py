"""The words that go with a plot: its legend, and notes on what the picture cannot say."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from skelly.base.text import counted
from skelly.folder.identity import ParamTable
from skelly.postprocess.findings import TrialEntry
from skelly.postprocess.plots import Groups, Plot
from skelly.report.wording import distinct_texts, status_counts


def legend(plot: Plot) -> list[str]:
    """Name each curve by what sets its trials apart."""
    if plot.request.by:
        return _group_labels(plot.groups, plot.by)
    return _trial_labels([trial for (trial,) in plot.groups], plot.short_ids)


def notes(plot: Plot) -> list[str]:
    """Say what was left out, averaged or smoothed."""
    request, found = plot.request, []
    if len(plot.groups) < plot.group_count:
        order = f"best by {plot.ranked_by}" if plot.ranked_by else "newest (--mode ranks them)"
        total = counted(plot.group_count, "group" if request.by else "trial")
        found.append(f"Of {total}, the {len(plot.groups):,} {order}; --top 0 shows all.")
    if request.by:
        found += _group_notes(plot.groups)
    if request.smooth:
        found.append(f"Smoothed with weight {request.smooth:g}.")
    for chart in plot.charts:
        found += [
            f"{chart.metric} {gap} in {counted(n, 'trial')}." for gap, n in chart.gaps.items()
        ]
    return found


def _params(trials: Sequence[TrialEntry]) -> ParamTable:
    return ParamTable([trial.params for trial in trials])


def _settings(trials: Sequence[TrialEntry], names: Sequence[str]) -> list[str]:
    texts = {name: distinct_texts([trial.params.get(name) for trial in trials]) for name in names}
    for name in reversed(names):
        # One that only some trials have, such as an optimizer's own, goes without saying.
        others = [column for other, column in texts.items() if other != name]
        is_implied = any(_distinct([c]) == _distinct([c, texts[name]]) for c in others)
        if is_implied and "None" in texts[name] and len(set(texts[name])) == 2:
            del texts[name]
    return [", ".join(f"{n}={texts[n][row]}" for n in texts) for row in range(len(trials))]


def _distinct(columns: Sequence[Sequence[str]]) -> int:
    return len(set(zip(*columns, strict=True)))


def _trial_labels(trials: Sequence[TrialEntry], short: Mapping[str, str]) -> list[str]:
    settings = _settings(trials, _params(trials).differing)
    pairs = zip(trials, settings, strict=True)
    labels = [": ".join(filter(None, [trial.name, text])) for trial, text in pairs]
    uses = Counter(labels)
    for row, trial in enumerate(trials):
        if not labels[row] or uses[labels[row]] > 1:
            labels[row] = f"{labels[row]} {short.get(trial.id, trial.id)}".strip()
        if trial.status != "completed":
            labels[row] += f" ({trial.status})"
    return labels


def _group_labels(groups: Groups, by: Sequence[str]) -> list[str]:
    firsts = [group[0] for group in groups]
    differing = _params(firsts).differing
    settings = _settings(firsts, [name for name in by if name in differing] or by)
    pairs = zip(settings, groups, strict=True)
    return [f"{text or 'mean'} (n={len(group)})" for text, group in pairs]


def _group_notes(groups: Groups) -> list[str]:
    if all(len(group) == 1 for group in groups):
        return ["Each group has one trial, so there are no bands."]
    found = ["Lines are means; bands reach one standard deviation each way."]
    mixed = dict.fromkeys(name for group in groups for name in _params(group).varying)
    if mixed:
        found.append(
            f"They also average over {', '.join(mixed)}; name those in --by to keep them apart."
        )
    statuses = (t.status for group in groups for t in group if t.status != "completed")
    if unfinished := [f"{count:,} {status}" for status, count in status_counts(statuses)]:
        found.append(f"Trials count for as far as they got: {', '.join(unfinished)}.")
    return found
