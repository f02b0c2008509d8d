"""The report's table of configurations, and its verdict."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from skelly.postprocess.statistics.caveats import Caveat
from skelly.postprocess.statistics.summary import LEFT_OUT, Configuration, Study
from skelly.postprocess.statistics.verdict import Verdict
from skelly.report.terminal.listing import param_columns, table_notes
from skelly.report.terminal.screen import Line, Screen
from skelly.report.terminal.table import ABSENT, Column, lay_out

_MAX_BLOCKS = 3
_MAX_IMPORTANT = 6
_MAX_LABEL_WIDTH = 40
_MAX_DECIMALS = 8
_HUGE = 1e7


def number_texts(shown: Sequence[Configuration]) -> dict[float | None, str]:
    """Write every statistic, to the second digit of the typical deviation or else to four."""
    rows = [(c.scores.mean, c.scores.std, *c.evidence.interval) for c in shown]
    spreads = [each.scores.std for each in shown if each.scores.std]
    sizes = sorted(spreads or [abs(each.scores.mean) for each in shown if each.scores.mean] or [1])
    typical = min(float(f"{sizes[(len(sizes) - 1) // 2]:.2g}"), _HUGE)
    decimals = (1 if spreads else 3) - math.floor(math.log10(typical))
    decimals = min(max(decimals, 0), _MAX_DECIMALS)

    texts: dict[float | None, str] = {}
    for row in rows:
        places = max(decimals, _decimals_needed(row[0], row[1], decimals))
        texts |= {value: _text(value, places) for value in row}
    return texts


def _decimals_needed(mean: float | None, std: float | None, usual: int) -> int:
    """Give a row more digits where the others' noise would round its mean to something else."""
    if not mean or not math.isfinite(mean):
        return 0
    if abs(round(mean, usual) - mean) <= max((std or 0) / 2, abs(mean) / 500):
        return 0
    return min(2 - math.floor(math.log10(abs(mean))), _MAX_DECIMALS)


def _text(value: float | None, decimals: int) -> str:
    if value is None:
        return ABSENT
    fixed = f"{value:.{decimals}f}"
    is_lost = value != 0 and float(fixed) == 0
    return f"{value:.2e}" if is_lost or abs(value) >= _HUGE else fixed


def count_columns(shown: Sequence[Configuration]) -> list[Column]:
    """Return n, and a count for each reason for which some trial was left out."""
    counts = {"n": [each.scores.n for each in shown]}
    for reason in LEFT_OUT:
        if any(each.left_out[reason] for each in shown):
            counts[reason] = [each.left_out[reason] for each in shown]
    return [Column(name, list(map(str, found)), right=True) for name, found in counts.items()]


def key_columns(study: Study, shown: Sequence[Configuration]) -> list[Column]:
    """Return the columns that tell configurations apart, with versions and runs by their names."""
    grouping, labels = study.grouping, study.grouping.labels
    columns = param_columns(grouping.by, list(map(study.values, shown)))
    for at, name in enumerate(grouping.by):
        if name == labels.code:
            cells = [grouping.versions.label(study.values(each)[name]) for each in shown]
            columns[at] = Column(name, cells, max_width=_MAX_LABEL_WIDTH)
        elif name == labels.fork:
            cells = [study.values(each)[name] or ABSENT for each in shown]
            columns[at] = Column(name, cells, max_width=_MAX_LABEL_WIDTH)
        elif name == labels.trial_id:
            firsts = (each.trials[0] for each in shown)
            cells = [ABSENT if trial.params else trial.name or trial.id for trial in firsts]
            columns[at] = Column("run", cells, max_width=_MAX_LABEL_WIDTH)
        elif name == labels.tags:
            cells = [", ".join(sorted(each.trials[0].tags)) or ABSENT for each in shown]
            columns[at] = Column(name, cells, max_width=_MAX_LABEL_WIDTH)
    return columns


def score_cells(verdict: Verdict, shown: Sequence[Configuration]) -> list[list[str]]:
    """Return the mean and deviation, where known, that a verdict has for each configuration."""
    twins = [verdict.study.by_key.get(each.key) or Configuration(each.key) for each in shown]
    text = number_texts(twins)
    return [[text[x] for x in (c.scores.mean, c.scores.std) if x is not None] for c in twins]


def study_lines(screen: Screen, verdicts: Sequence[Verdict], top: int | None) -> list[Line]:
    """Lay out the first `top` configurations, and with `per` each task's and then the whole."""
    first, lines = verdicts[0], []
    per = first.study.grouping.per
    for (value, task), *others in zip(*(each.parts for each in verdicts), strict=True):
        place = f" with {first.study.grouping.text(per, value)}" if per else ""
        lines += [*_configuration_lines(screen, task, [v for _, v in others], top, place), []]
        lines += [*verdict_lines(screen, task), []] if per else []
    if per:
        lines += [*_overall_lines(screen, first, top), []]
    return lines


def _rank_column(verdict: Verdict, shown: Sequence[Configuration]) -> Column:
    lead = ["bold green" if each in verdict.tied else "" for each in shown]
    lead = lead if verdict.contest else [style * (at == 0) for at, style in enumerate(lead)]
    return Column("#", [str(rank + 1) for rank in range(len(shown))], right=True, styles=lead)


def _configuration_lines(
    screen: Screen, verdict: Verdict, also: Sequence[Verdict], top: int | None, place: str
) -> list[Line]:
    study = verdict.study
    shown = study.configurations[:top]
    text, ranks = number_texts(shown), _rank_column(verdict, shown)
    intervals = [
        ABSENT if low is None else f"{text[low]} to {text[high]}"
        for low, high in (each.evidence.interval for each in shown)
    ]
    n, *left_out = count_columns(shown)
    fixed = [
        ranks,
        Column("mean", [text[each.scores.mean] for each in shown], right=True, styles=ranks.styles),
        Column("std", [text[each.scores.std] for each in shown], right=True),
        n,
        Column("95% interval", intervals, right=True, max_width=28),
        *left_out,
    ]
    sign = " ± " if screen.unicode else " +/- "
    further = [
        Column(each.study.criterion.metric, [sign.join(c) or ABSENT for c in cells], right=True)
        for each in also
        for cells in [score_cells(each, shown)]
    ]
    table, no_room = lay_out(screen, fixed, key_columns(study, shown) + further, _MAX_BLOCKS)
    title = f"Configurations{place}: {study.criterion}"
    title += f", ranked by {study.criterion.at}" if study.criterion.at_mode else ""
    notes = table_notes(screen, len(study.configurations) - len(shown), no_room)
    return [*screen.prose(title, "bold"), [], *table, *notes]


def _overall_lines(screen: Screen, verdict: Verdict, top: int | None) -> list[Line]:
    study = verdict.study
    shown, rows = study.configurations[:top], verdict.document(top)["configurations"]
    fixed = [
        _rank_column(verdict, shown),
        Column("interquartile mean", [estimate_text(row["iqm"]) for row in rows], right=True),
        Column(
            "chance that #1 beats it",
            [estimate_text(row["probability_of_improvement"]) for row in rows],
            right=True,
        ),
    ]
    table, no_room = lay_out(screen, fixed, key_columns(study, shown), _MAX_BLOCKS)
    notes = table_notes(screen, len(study.configurations) - len(shown), no_room)
    return [*screen.prose(f"Over every {study.grouping.per}", "bold"), [], *table, *notes]


def estimate_text(found: Mapping[str, Any] | None) -> str:
    """Write an aggregate over tasks, with its interval if it has one."""
    from skelly.postprocess.statistics.aggregates import Estimate

    return ABSENT if found is None else str(Estimate(**found))


def caveat_lines(screen: Screen, caveats: Sequence[Caveat]) -> list[Line]:
    """Give each caveat lines of its own."""
    return [line for each in caveats for line in screen.prose(each.text, "yellow" * each.blocks)]


def verdict_lines(screen: Screen, verdict: Verdict) -> list[Line]:
    """Say whether there is a winner, what was left out, and which parameters matter."""
    claim = verdict.claim if screen.unicode else verdict.claim.replace("±", "+/-")
    lines = screen.prose(claim, "green" if verdict.has_winner else "")
    lines += caveat_lines(screen, verdict.caveats)
    if left_out := verdict.left_out:
        lines += screen.prose(left_out, "yellow")
    if shares := list(verdict.importance.shares.items())[:_MAX_IMPORTANT]:
        listed = ", ".join(f"{screen.cut(name, 30)} {share:.0%}" for name, share in shares)
        lines += screen.prose(
            f"Share of the variance that a parameter explains on its own: {listed}. That is in "
            f"{verdict.importance.sample}. Those not named may still matter a little, or together.",
            "dim",
        )
    return lines
