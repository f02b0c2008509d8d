"""Labelled lines of values and paths."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from rich.segment import Segment

from skelly.report.terminal.screen import Line, Screen
from skelly.report.wording import EXACT_DIGITS, path_text, value_text

_MAX_BRIEF_WIDTH = 32


def pairs_field(
    screen: Screen,
    label: str,
    values: Mapping[str, object],
    *,
    digits: int = EXACT_DIGITS,
    limit: int | None = None,
) -> list[Line]:
    """Wrap `name=value` pairs beside a label. Given a `limit`, long ones are also cut."""
    items = []
    for name, value in list(values.items())[:limit]:
        text = value_text(value, digits)
        if limit:
            name, text = screen.cut(name, _MAX_BRIEF_WIDTH), screen.cut(text, _MAX_BRIEF_WIDTH)
        items.append([screen.span(f"{name}=", "dim"), screen.span(text)])
    if hidden := len(values) - len(items):
        items.append([screen.span(f"and {hidden:,} more", "dim")])
    return screen.field(label, items) if items else []


def path_fields(
    screen: Screen, label: str, files: Sequence[Path], limit: int | None = None
) -> list[Line]:
    """Give each path a line that is never wrapped or cut, so that it can be copied."""
    lines = []
    for number, path in enumerate(files[:limit]):
        lead = screen.label("" if number else label)
        text = screen.span(path_text(path), "cyan")
        if Segment.get_line_length([*lead, text]) <= screen.width:
            lines.append([*lead, text])
        else:
            lines += [] if number else [[screen.span(f"  {label}", "dim")]]
            lines.append([screen.span("    "), text])
    if hidden := len(files) - len(files[:limit]):
        lines.append([*screen.label(""), screen.span(f"and {hidden:,} more", "dim")])
    return lines
