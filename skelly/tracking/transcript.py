"""Turning what was sent to a terminal into the lines that it ended up showing."""

from __future__ import annotations

import re

_MAX_LINE_CHARS = 2**16
_MAX_REDRAWN_LINES = 100
_CONTROL = re.compile(
    r"(\x1b\[[0-?]*[ -/]*[@-~]"  # Colours and cursor moves.
    r"|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # Titles and links.
    r"|\x08+|[\x00-\x07\n-\x1f\x7f-\x9f])"
)
_UP = re.compile(r"\x1b\[(\d{0,4})[AF]")
_UNFINISHED_ESCAPE = re.compile(r"\x1b(?:\[[0-?]{0,32})?\Z")


class Transcript:
    """Follows one stream, so that a progress bar leaves one line and colours leave none."""

    def __init__(self) -> None:
        self._lines = [""]
        self._row = 0
        self._at_line_start = True
        # Once a display has moved the cursor up, that many finished lines may still be redrawn.
        self._reach = 0
        self._unfinished = ""

    def feed(self, text: str) -> str:
        """Take in more output; return the lines that can no longer change."""
        text, self._unfinished = self._unfinished + text, ""
        if "\x1b" in text and (cut := _UNFINISHED_ESCAPE.search(text)):
            text, self._unfinished = text[: cut.start()], cut[0]
        for position, piece in enumerate(_CONTROL.split(text)):
            if position % 2:
                self._obey(piece)
            elif piece:
                before = "" if self._at_line_start else self._lines[self._row]
                self._lines[self._row], self._at_line_start = before + piece, False
        if len(self._lines[self._row]) > _MAX_LINE_CHARS:
            self._obey("\n")
        settled = max(0, min(self._row, len(self._lines) - 1 - self._reach))
        self._row -= settled
        return self._take(settled)

    def finish(self) -> str:
        """Return whatever is left."""
        while self._lines and not self._lines[-1].strip():
            self._lines.pop()
        rest = self._take(len(self._lines))
        self._lines, self._row = [""], 0
        return rest

    def _take(self, count: int) -> str:
        taken = "".join(f"{line.rstrip()}\n" for line in self._lines[:count])
        del self._lines[:count]
        return taken

    def _obey(self, control: str) -> None:
        if control == "\n":
            self._row, self._at_line_start = self._row + 1, True
            if self._row == len(self._lines):
                self._lines.append("")
        elif control in ("\r", "\x1b[G", "\x1b[0G", "\x1b[1G"):
            self._at_line_start = True
        elif control[0] == "\b":
            self._lines[self._row] = self._lines[self._row][: -len(control)]
        elif control == "\x1b[2K" or (control in ("\x1b[K", "\x1b[0K") and self._at_line_start):
            self._lines[self._row] = ""
        elif up := _UP.fullmatch(control):
            missing = max(0, min(int(up[1] or 1), _MAX_REDRAWN_LINES) - self._row)
            self._lines[:0] = [""] * missing  # The first frame's lines have been written already.
            self._row = max(0, self._row + missing - int(up[1] or 1))
            self._reach = min(
                max(self._reach, len(self._lines) - 1 - self._row), _MAX_REDRAWN_LINES
            )
            self._at_line_start = True
