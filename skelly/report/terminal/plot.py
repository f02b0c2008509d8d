"""Plots drawn with characters: axes, marks that need no colour, and a legend."""

from __future__ import annotations

import math
import string
from collections.abc import Sequence

import numpy as np

from skelly.postprocess.curves import OPEN, Floats, Limits
from skelly.postprocess.plots import Chart, Plot
from skelly.report import caption
from skelly.report.terminal.canvas import Canvas
from skelly.report.terminal.screen import Line, Screen

# The title, the x-axis and its numbers, around at least four rows of curves.
_FRAME_HEIGHT = 3
MIN_CHART_HEIGHT = _FRAME_HEIGHT + 4
_MAX_CHART_HEIGHT = 24
_COLOURS = ("cyan", "yellow", "magenta", "green", "bright_blue", "red")
_MARKS = string.digits[1:] + string.ascii_lowercase + string.ascii_uppercase


def mark(key: int) -> str:
    """Return the character that names a curve."""
    return _MARKS[key] if key < len(_MARKS) else "+"


def colour(key: int) -> str:
    """Return a curve's colour."""
    return _COLOURS[key % len(_COLOURS)]


def plot_lines(screen: Screen, plot: Plot, height: int) -> list[Line]:
    """Lay out the charts, the legend and the notes, within `height` lines if that is legible."""
    below: list[Line] = []
    for key, label in enumerate(caption.legend(plot)):
        lead = [screen.span(f" {mark(key)} ", f"bold {colour(key)}")]
        below += screen.flow([[screen.span(word)] for word in label.split(" ")], " ", lead)
    if notes := caption.notes(plot):
        below += screen.prose(" ".join(notes), "dim")
    request = plot.request
    above = screen.prose(request.title, "bold") if request.title else []
    each = (height - len(above) - len(below)) // len(plot.charts)
    each = min(max(each, MIN_CHART_HEIGHT + 4), _MAX_CHART_HEIGHT)
    axes = (request.x_label, request.log, request.xlim, request.ylim)
    charts = (chart_lines(screen, chart, each, *axes) for chart in plot.charts)
    return above + [line for lines in charts for line in lines] + below


def chart_lines(
    screen: Screen,
    chart: Chart,
    height: int,
    x_label: str,
    log: bool,
    xlim: Limits = OPEN,
    ylim: Limits = OPEN,
) -> list[Line]:
    """Draw one chart, `height` lines tall and as wide as the screen."""
    title = [screen.span(screen.cut(chart.name, screen.width // 3), "bold")]
    against = f"{' (log)' * log} by {screen.cut(x_label, screen.width // 3)}"
    title.append(screen.span(against, "dim"))
    if chart.task:
        room = screen.width - min(len(chart.name), screen.width // 3) - len(against)
        title.append(screen.span(screen.cut(f", {caption.task_text(chart)}", room), "bold"))
    xs, ys = [], []
    for curve in chart.curves:
        xs.append(curve.x[curve.is_drawn(log=log)])
        inside = curve.within(y=ylim)
        ys.append(inside.y[inside.is_drawn(log=log)])
        if curve.spread is not None:
            edges = np.concatenate([curve.y - curve.spread, curve.y + curve.spread])
            ys.append(edges[edges > (0 if log else -np.inf)])
    if not any(map(len, xs)) or not any(map(len, ys)):
        return [title, [screen.span("  No values to draw.", "dim")]]
    rows = height - _FRAME_HEIGHT
    y_axis = _Scale(np.concatenate(ys), max(rows // 3, 2), ylim, log=log)
    x_axis = _Scale(np.concatenate(xs), max(screen.width // 12, 2), xlim, log=False)
    margin = max(map(len, y_axis.ticks.values()))
    width = screen.width - margin - 2
    canvas = Canvas(screen, width, rows)
    _draw(canvas, chart, x_axis, y_axis, ylim)
    upright, tick, corner, rule, notch = "│┤└─┬" if screen.unicode else "|++-+"
    labels = {canvas.row(y): text for y, text in y_axis.ticks.items()}
    lines = [title]
    for row, line in enumerate(canvas.lines()):
        edge = f"{labels.get(row, ''):>{margin}} {tick if row in labels else upright}"
        lines.append([screen.span(edge, "dim"), *line])
    columns = {canvas.column(x): text for x, text in x_axis.ticks.items()}
    axis = "".join(notch if column in columns else rule for column in range(width))
    numbers = ""
    for column, text in columns.items():
        start = min(margin + 2 + column - len(text) // 2, screen.width - len(text))
        if start > len(numbers):
            numbers = numbers.ljust(start) + text
    footer = [f"{'':{margin}} {corner}{axis}", numbers]
    return lines + [[screen.span(text, "dim")] for text in footer]


def _draw(canvas: Canvas, chart: Chart, x_axis: _Scale, y_axis: _Scale, ylim: Limits) -> None:
    inside = (curve.within(y=ylim) for curve in chart.curves)
    placed = [(key, x_axis.place(c.x), y_axis.place(c.y)) for key, c in enumerate(inside)]
    # Backwards, so that the leader lies on top.
    for key, curve in reversed(list(enumerate(chart.curves))):
        if curve.spread is not None and len(curve.x):
            x = x_axis.place(curve.x)
            low = y_axis.place(np.maximum(curve.y - curve.spread, y_axis.lowest))
            canvas.band(x, low, y_axis.place(curve.y + curve.spread), colour(key))
    for key, x, y in reversed(placed):
        canvas.line(x, y, colour(key))
    for key, x, y in placed:
        # Staggered, because curves tend to start and to end together.
        stagger = (key % len(_COLOURS) + 1) / (len(_COLOURS) + 1) / 3
        for near in (1, 1 / 3 + stagger, stagger):
            canvas.mark(x, y, near, mark(key), colour(key))


class _Scale:
    """A scale that spans some values, with the text of about `count` ticks by their place."""

    def __init__(self, values: Floats, count: int, limits: Limits, *, log: bool) -> None:
        self._log = log
        self.lowest, highest = limits.around(float(values.min()), float(values.max()))
        self._low, high = map(math.log10 if log else float, (self.lowest, highest))
        self._span = high - self._low
        if math.isclose(self._low, high, rel_tol=1e-12, abs_tol=1e-300):
            self._span = 0
            ticks = [highest]
        elif log and self._span >= 2:
            powers = range(math.ceil(self._low), math.floor(high) + 1)
            ticks = [10.0**power for power in powers[:: math.ceil(len(powers) / (count + 1))]]
        elif log and self._span >= 0.7:
            powers = range(math.floor(self._low), math.floor(high) + 1)
            ticks = [lead * 10.0**power for power in powers for lead in (1, 2, 5)]
            ticks = [tick for tick in ticks if self.lowest <= tick <= highest]
        else:
            ticks = _round_numbers(self.lowest, highest, count)
        places = self.place(np.array(ticks)).tolist()
        self.ticks: dict[float, str] = dict(zip(places, _tick_texts(ticks), strict=True))

    def place(self, values: Floats) -> Floats:
        if self._log:
            values = np.log10(np.where(values > 0, values, np.nan))
        return np.clip((values - self._low) / self._span, 0, 1) if self._span else values * 0 + 0.5


def _round_numbers(low: float, high: float, count: int) -> list[float]:
    """Return at least two multiples of 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10((high - low) / count))
    for step in (10 * power, 5 * power, 2 * power, power):
        multiples = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
        if len(multiples) >= max(count * 2 // 3, 2):
            break
    return [multiple * step for multiple in multiples]


def _tick_texts(ticks: Sequence[float]) -> list[str]:
    for digits in range(6, 18):
        texts = [f"{tick:.{digits}g}" for tick in ticks]
        if len(set(texts)) == len(ticks):
            break
    return texts
