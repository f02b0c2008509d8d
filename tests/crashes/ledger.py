"""Memory that outlives a killed process: what had returned, and which phase it was in."""

import contextlib
import ctypes
import mmap
import os
import signal
import sqlite3
import sys
import time

_IO_MODULES = {"posix", "io", "_io", "fcntl"}


class Ledger(ctypes.Structure):
    _fields_ = [
        ("rows", ctypes.c_int64),  # Rows whose metric() returned, less those a resume gave up.
        ("saves", ctypes.c_int64),  # Iterations whose save is known to be whole.
        ("started", ctypes.c_bool),
        ("resuming", ctypes.c_bool),
        ("finished", ctypes.c_bool),
        ("failed", ctypes.c_bool),  # Whether finish() raised, for a last save that a rank had left.
        ("peer_pid", ctypes.c_int64),
        ("peer_stopped", ctypes.c_bool),  # Whether the other rank ended, by itself and in order.
        ("inside", ctypes.c_bool),  # Whether the process is in the phase aimed at.
        ("steps", ctypes.c_int64),  # Calls to the system or to SQLite made in that phase.
        ("visits", ctypes.c_int64),  # Times that it entered that phase.
        ("seconds", ctypes.c_double),  # Time spent in it.
    ]

    @classmethod
    def shared(cls):
        return cls.from_buffer(mmap.mmap(-1, ctypes.sizeof(cls)))


class Aim:
    """Marks one phase in the ledger, and announces one visit to it on a pipe.

    A kill by the clock can land inside a system call, but seldom between two that are microseconds
    apart. So with `step`, the process is killed at that call instead; 0 only counts the calls.
    """

    def __init__(self, ledger, phase=None, pipe=None, visit=None, step=None):
        self.ledger, self._phase, self._pipe, self._step = ledger, phase, pipe, step
        self._visit = visit

    @contextlib.contextmanager
    def during(self, phase):
        if phase != self._phase:
            yield
            return
        self.ledger.visits += 1
        if self.ledger.visits == self._visit:
            os.write(self._pipe, b"!")
        entered_at = time.monotonic()
        self.ledger.inside = True
        if self._step is not None:
            sys.setprofile(self._count)
        try:
            yield
        finally:
            sys.setprofile(None)
            self.ledger.inside = False
            self.ledger.seconds += time.monotonic() - entered_at

    def _count(self, frame, event, function):
        if event not in ("c_call", "c_return") or function.__name__ == "fspath":
            return
        owner = getattr(function, "__self__", None)
        is_sql = isinstance(owner, sqlite3.Connection | sqlite3.Cursor)
        if is_sql or (function.__module__ or type(owner).__module__) in _IO_MODULES:
            self.ledger.steps += 1
            if self.ledger.steps == self._step:
                os.kill(os.getpid(), signal.SIGKILL)
