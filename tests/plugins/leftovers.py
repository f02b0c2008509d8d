"""The processes that a test has left, of those that noted themselves in a `PID.pid` file."""

import contextlib
from pathlib import Path

import psutil


def living():
    """List them. An orphan that nothing has reaped yet has ended."""
    found = []
    for note in Path().glob("*.pid"):
        with contextlib.suppress(psutil.NoSuchProcess):
            if psutil.Process(int(note.stem)).status() != psutil.STATUS_ZOMBIE:
                found.append(note.stem)
    return found
