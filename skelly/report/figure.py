"""Plots as files for a paper, drawn by matplotlib without pyplot."""

from __future__ import annotations

import io
import math
import textwrap
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from skelly.base.extras import require
from skelly.base.messages import warn
from skelly.base.text import printable
from skelly.errors import SkellyError, UsageError
from skelly.postprocess.curves import OPEN
from skelly.postprocess.plots import Chart, Plot
from skelly.report import caption

# By format, the metadata that would make two runs' files differ.
_FORMATS: dict[str, dict[str, None]] = {
    "png": {},
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
}
# Okabe and Ito's colours, without the yellow that is too faint on white.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("-", "--", "-.", ":", (0, (8, 2)), (0, (4, 1, 1, 1, 1, 1)))
_WIDTH_IN = 5.5
_LEGEND_CHARACTERS = 84
_TITLE_CHARACTERS = 70
_LEGEND_LINE_IN = 0.17
_MAX_LEGEND_ENTRIES = len(_COLOURS) * len(_DASHES)
_STYLE = {
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 9,
    "figure.titlesize": 10,
    "font.size": 9,
    "grid.color": "#E6E6E6",
    "grid.linewidth": 0.6,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "legend.handlelength": 2.6,
    "lines.linewidth": 1.3,
    # TrueType: publishers refuse the default, Type 3.
    "pdf.fonttype": 42,
    "savefig.dpi": 300,
    "svg.hashsalt": "skelly",
    "text.usetex": False,
}


def write_figure(plot: Plot, path: Path) -> None:
    """Write a PNG, SVG or PDF, as the file's name says."""
    kind = path.suffix[1:].lower()
    if kind not in _FORMATS:
        raise UsageError(f"--output takes a name that ends in .png, .svg or .pdf, not {path}.")
    matplotlib = require("matplotlib", purpose="--output")
    image = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        _figure(plot).savefig(image, format=kind, metadata=_FORMATS[kind])
    for warning in caught:
        # A deprecation is no remark on the plot, though pyparsing's are UserWarnings too.
        if issubclass(warning.category, DeprecationWarning):
            warnings.warn_explicit(
                warning.message, warning.category, warning.filename, warning.lineno
            )
        else:
            warn(f"matplotlib: {warning.message}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(image.getvalue())
    except OSError as error:
        raise SkellyError(
            f"Cannot write {path}: {error.strerror}. Name another file.", kind="io"
        ) from None


def _figure(plot: Plot) -> Any:
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

    names = caption.legend(plot)
    labels = [_filled(label, _LEGEND_CHARACTERS) for label in names[:_MAX_LEGEND_ENTRIES]]
    if len(labels) < len(names):
        warn(f"The legend names the first {len(labels)} curves. Draw fewer with --top or --by.")
    # A column's sample of its line, with the gaps, is about as wide as ten characters.
    across = min(max(_LEGEND_CHARACTERS // (max(map(len, labels)) + 10), 1), len(labels))
    across = math.ceil(len(labels) / math.ceil(len(labels) / across))
    legend_lines = math.ceil(sum(label.count("\n") + 1 for label in labels) / across)
    columns = min(len(plot.charts), 2)
    rows = math.ceil(len(plot.charts) / columns)
    height = rows * (3.0 if columns == 1 else 2.2) + legend_lines * _LEGEND_LINE_IN
    figure = Figure(figsize=(_WIDTH_IN, height), layout="constrained")
    if plot.request.title:
        figure.suptitle(_filled(plot.request.title, _TITLE_CHARACTERS), parse_math=False)
    for place, chart in enumerate(plot.charts, start=1):
        _draw(figure.add_subplot(rows, columns, place), chart, plot)
    # Labels are set afterwards: some versions drop those that start with an underscore.
    samples = [Line2D([], [], **_stroke(key)) for key in range(len(labels))]
    legend = figure.legend(samples, ["-"] * len(labels), loc="outside lower center", ncols=across)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, parse_math=False)
    return figure


def _filled(text: str, width: int) -> str:
    return textwrap.fill(printable(text), width, max_lines=3, placeholder=" …")


def _stroke(key: int) -> dict[str, Any]:
    return {"color": _COLOURS[key % len(_COLOURS)], "linestyle": _DASHES[key % len(_DASHES)]}


def _draw(axes: Any, chart: Chart, plot: Plot) -> None:
    log = plot.request.log
    for key, curve in reversed(list(enumerate(chart.curves))):
        stroke = _stroke(key)
        is_drawn = curve.is_drawn(log=log)
        y = np.where(is_drawn, curve.y, np.nan)
        axes.plot(curve.x, y, **stroke)
        padded = np.pad(is_drawn, 1)
        is_alone = is_drawn & ~padded[:-2] & ~padded[2:]
        axes.plot(curve.x[is_alone], y[is_alone], "o", markersize=3, color=stroke["color"])
        if curve.spread is not None:
            edges = y - curve.spread, y + curve.spread
            axes.fill_between(curve.x, *edges, color=stroke["color"], alpha=0.18, linewidth=0)
    if log and any((curve.y > 0).any() for curve in chart.curves):
        axes.set_yscale("log")
    axes.set_axisbelow(True)
    axes.set_xlabel(printable(plot.request.x_label), parse_math=False)
    axes.set_ylabel(printable(chart.name), parse_math=False)
    if chart.task:
        axes.set_title(printable(caption.task_text(chart)), parse_math=False)
    if plot.request.xlim != OPEN:
        axes.set_xlim(plot.request.xlim.around(*axes.get_xlim()))
    if plot.request.ylim != OPEN:
        axes.set_ylim(plot.request.ylim.around(*axes.get_ylim()))
