"""The report's table of configurations, and its verdict."""

from __future__ import annotations

import math
from collections.abc import Sequence

from skelly.postprocess.statistics.summary import LEFT_OUT, Configuration, Study
from skelly.postprocess.statistics.verdict import Verdict
from skelly.report.terminal.listing import param_columns, table_notes
from skelly.report.terminal.screen import Line, Screen
from skelly.report.terminal.table import ABSENT, Column, lay_out

_MAX_BLOCKS = 3
_MAX_IMPORTANT = 6
_MAX_DECIMALS = 8
_HUGE = 1e7


def number_texts(shown: Sequence[Configuration]) -> dict[float | None, str]:
    """Write every statistic, to the second digit of the typical deviation or else to four."""
    rows = [(c.scores.mean, c.scores.std, *c.scores.interval) for c in shown]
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


def configuration_lines(screen: Screen, study: Study, top: int | None) -> list[Line]:
    """Lay out the first `top` configurations."""
    shown = study.configurations[:top]
    text = number_texts(shown)
    lead = ["bold green" if rank == 0 and c.runs else "" for rank, c in enumerate(shown)]
    intervals = [
        ABSENT if low is None else f"{text[low]} to {text[high]}"
        for low, high in (each.scores.interval for each in shown)
    ]
    n, *left_out = count_columns(shown)
    fixed = [
        Column("#", [str(rank + 1) for rank in range(len(shown))], right=True, styles=lead),
        Column("mean", [text[each.scores.mean] for each in shown], right=True, styles=lead),
        Column("std", [text[each.scores.std] for each in shown], right=True),
        n,
        Column("95% interval", intervals, right=True, max_width=28),
        *left_out,
    ]
    params = param_columns(study.by, [each.params for each in shown])
    table, no_room = lay_out(screen, fixed, params, _MAX_BLOCKS)
    title = f"Configurations: {study.criterion}"
    title += f", ranked by {study.criterion.at}" if study.criterion.at_mode else ""
    notes = table_notes(screen, len(study.configurations) - len(shown), no_room)
    return [*screen.prose(title, "bold"), [], *table, *notes]


def verdict_lines(screen: Screen, verdict: Verdict) -> list[Line]:
    """Say whether there is a winner, what was left out, and which parameters matter."""
    sentence = verdict.sentence if screen.unicode else verdict.sentence.replace("±", "+/-")
    lines = screen.prose(sentence, "green" if verdict.has_winner else "")
    if left_out := verdict.left_out:
        lines += screen.prose(left_out, "yellow")
    if shares := list(verdict.importance.items())[:_MAX_IMPORTANT]:
        listed = ", ".join(f"{screen.cut(name, 30)} {share:.0%}" for name, share in shares)
        lines += screen.prose(
            f"Share of the variance that a parameter explains on its own: {listed}. Those not "
            "named may still matter a little, or together.",
            "dim",
        )
    return lines
