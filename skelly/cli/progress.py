"""A progress bar for indexing, which appears only if the work turns out to be long."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Iterator

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from skelly.store.index import Index

_QUIET_S = 0.5


@contextlib.contextmanager
def showing_progress(index: Index) -> Iterator[None]:
    """Draw a bar on standard error, if that is a terminal, whenever `index` has to catch up."""
    bar = Progress(
        "Indexing trials",
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    task = bar.add_task("")
    shown_from = time.monotonic() + _QUIET_S

    def update(done: int, total: int) -> None:
        bar.update(task, completed=done, total=total)
        if done == total:
            bar.live.stop()
        elif time.monotonic() > shown_from:
            bar.start()

    if sys.stderr is not None and sys.stderr.isatty():
        index.on_progress = update
    try:
        yield
    finally:
        bar.live.stop()
