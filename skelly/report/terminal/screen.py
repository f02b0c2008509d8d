"""Standard output as a grid of cells: its width, its colours and the characters it can show."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from rich.cells import cell_len, chop_cells
from rich.segment import Segment, Segments
from rich.style import Style

from skelly.base.terminal import new_console
from skelly.base.text import printable
from skelly.report.wording import EXACT_DIGITS, path_text, value_text

# Segments are never parsed for markup, so a parameter such as "[red]" stays as typed.
Line = list[Segment]

_MIN_WIDTH = 40
_MAX_PROSE_WIDTH = 100
_MAX_BRIEF_WIDTH = 32
_STATUS_STYLES = {"completed": "green", "running": "cyan", "failed": "red", "dead": "red"}


def status_style(status: str) -> str:
    """Return the colour in which a trial's status is shown."""
    return _STATUS_STYLES.get(status, "yellow")


class Screen:
    """Makes lines that are safe to print and of known width, and prints them."""

    def __init__(self) -> None:
        self.width = max(shutil.get_terminal_size().columns, _MIN_WIDTH)
        self._encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        self.unicode = self._encoding.lower().startswith("utf")
        self.ellipsis = "…" if self.unicode else "..."

    def clean(self, text: str) -> str:
        """Spell out whatever the terminal would obey or could not encode."""
        if text.isascii() and text.isprintable():
            return text
        return printable(text).encode(self._encoding, "backslashreplace").decode(self._encoding)

    def span(self, text: str, style: str = "") -> Segment:
        """Return a run of text in one style."""
        return Segment(self.clean(text), Style.parse(style) if style else None)

    def cut(self, text: str, width: int) -> str:
        """Shorten text in the middle, since names and paths tend to differ at their ends."""
        text = self.clean(text)
        if cell_len(text) <= width:
            return text
        room = max(width - len(self.ellipsis), 0)
        head = _leading(text, room // 2)
        return head + self.ellipsis + _leading(text[::-1], room - cell_len(head))[::-1]

    def prose(self, text: str, style: str = "") -> list[Line]:
        """Wrap a sentence."""
        return self.flow([[self.span(word, style)] for word in text.split(" ")], gap=" ")

    def field(self, label: str, items: Iterable[Line], gap: str = "  ") -> list[Line]:
        """Wrap items beside a label, with a hanging indent."""
        return self.flow(items, gap, self.label(label))

    def label(self, text: str) -> Line:
        """Return the left-hand side of a field."""
        return [self.span(f"  {text:<12}", "dim")]

    def flow(self, items: Iterable[Line], gap: str, lead: Line | None = None) -> list[Line]:
        """Fill lines with items, breaking inside one only when it is wider than a line."""
        indent = Segment.get_line_length(lead or [])
        room = min(self.width, _MAX_PROSE_WIDTH) - indent
        lines, used = [list(lead or [])], 0
        for item in items:
            for piece in _chopped(item, room):
                size = Segment.get_line_length(piece)
                if used and used + len(gap) + size > room:
                    lines.append([Segment(" " * indent)])
                    used = 0
                lines[-1] += [Segment(gap), *piece] if used else piece
                used += size + (len(gap) if used else 0)
        return lines

    def write(self, lines: Iterable[Line]) -> None:
        """Print lines as they are, in colour only on a terminal that wants it."""
        console = new_console()
        if console.color_system is None:  # Rich would take far longer to print the same.
            print("".join("".join([span.text for span in line]) + "\n" for line in lines), end="")
            return
        segments = [segment for line in lines for segment in (*line, Segment.line())]
        # Captured, because rich would end the process itself on a closed pipe.
        with console.capture() as capture:
            console.print(Segments(segments), crop=False)
        print(capture.get(), end="")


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


def _leading(text: str, width: int) -> str:
    text = text[:width]
    while cell_len(text) > width:
        text = text[:-1]
    return text


def _chopped(item: Line, width: int) -> list[Line]:
    if Segment.get_line_length(item) <= width:
        return [item]
    return [[Segment(part, style)] for text, style, _ in item for part in chop_cells(text, width)]
