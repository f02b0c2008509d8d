"""Taking over the terminal to redraw a frame, and handing it back as it was."""

from __future__ import annotations

import contextlib
import os
import select
import shutil
import sys
import time
from collections.abc import Callable, Iterator

from rich.control import Control
from rich.segment import SegmentLines

from skelly.base.terminal import exiting_on_sigterm, new_console
from skelly.report.terminal.screen import Line, Screen

_REFRESH_S = 1.0
_KEY_POLL_S = 0.1
# A large project's frame is slow, and must not take a core from the training that it shows.
_REST_PER_WORK = 4


def can_redraw() -> bool:
    """Tell whether standard output is a terminal that can move its cursor."""
    return sys.stdout.isatty() and not new_console().is_dumb_terminal


def show_until_quit(frame: Callable[[Screen, int], list[Line]]) -> None:
    """Redraw `frame(screen, height)` each second and on a resize, until q or Ctrl-C."""
    console = new_console()
    with (
        contextlib.suppress(KeyboardInterrupt),
        exiting_on_sigterm(),
        _keyboard() as read_keys,
        console.screen() as display,
    ):
        drawn_size, due = None, 0.0
        while True:
            size, started = shutil.get_terminal_size(), time.monotonic()
            if size != drawn_size or started >= due:
                screen, height = Screen(), max(size.lines - 1, 1)
                lines = frame(screen, height)[:height]
                lines += [[]] * (height - len(lines))
                lines.append([screen.span(f"q quits  {time.strftime('%H:%M:%S')}", "dim")])
                console.size = size.columns, size.lines
                console.control(Control.home())
                display.update(SegmentLines(lines, new_lines=True))
                rest = max(_REFRESH_S, _REST_PER_WORK * (time.monotonic() - started))
                drawn_size, due = size, started + rest
            if "q" in read_keys().lower():
                return


def _no_keys() -> str:
    time.sleep(_KEY_POLL_S)
    return ""


@contextlib.contextmanager
def _keyboard() -> Iterator[Callable[[], str]]:
    """Yield a function that waits a moment and returns the keys pressed."""
    if sys.stdin is None or not sys.stdin.isatty():
        yield _no_keys
    elif sys.platform == "win32":
        import msvcrt

        yield lambda: msvcrt.getwch() if msvcrt.kbhit() else _no_keys()
    else:
        import termios
        import tty

        keyboard = sys.stdin.fileno()

        def read_keys() -> str:
            if not select.select([keyboard], [], [], _KEY_POLL_S)[0]:
                return ""
            # No bytes means that the terminal has gone.
            return os.read(keyboard, 1024).decode("latin-1") or "q"

        saved = termios.tcgetattr(keyboard)
        try:
            tty.setcbreak(keyboard)
            settings = termios.tcgetattr(keyboard)
            # Ctrl-Z would leave the shell on this screen, without a cursor.
            settings[tty.CC][termios.VSUSP] = os.fpathconf(keyboard, "PC_VDISABLE")
            termios.tcsetattr(keyboard, termios.TCSANOW, settings)
            yield read_keys
        finally:
            with contextlib.suppress(termios.error):
                termios.tcsetattr(keyboard, termios.TCSAFLUSH, saved)
