"""A progress bar that appears only if the work turns out to be long."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from skelly.base.terminal import new_console
from skelly.index.index import Index

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_S = 0.5


@contextlib.contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int | None], None]]:
    """Yield `update(done, total)`, which draws on standard error if that is a terminal.

    A total of None means that it is not known.
    """
    is_terminal = sys.stderr is not None and sys.stderr.isatty()
    shown_from = time.monotonic() + _QUIET_S
    bar: Progress | None = None

    def hide() -> None:
        nonlocal bar
        if bar is not None:
            bar.live.stop()
        bar = None

    def update(done: int, total: int | None) -> None:
        nonlocal bar
        if done == total:
            hide()
        elif is_terminal and time.monotonic() > shown_from:
            bar = bar or _new_bar(label)
            shown = f"{done:,}" if total is None else f"{done / total:.0%}"
            bar.update(bar.task_ids[0], completed=done, total=total, description=shown)
            bar.start()

    try:
        yield update
    finally:
        hide()


def _new_bar(label: str) -> Progress:
    from rich.progress import BarColumn, Progress, TimeRemainingColumn

    bar = Progress(
        label,
        BarColumn(),
        "{task.description}",
        TimeRemainingColumn(),
        console=new_console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    bar.add_task("", total=None)
    return bar


@contextlib.contextmanager
def showing_progress(index: Index) -> Iterator[None]:
    """Draw a bar whenever `index` has to catch up."""
    with progress_bar("Indexing trials") as index.on_progress:
        yield
