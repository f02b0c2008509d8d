"""Recording that a signal ended a trial, while the signal keeps its usual effect."""

from __future__ import annotations

import contextlib
import os
import signal
from collections.abc import Callable
from types import FrameType
from typing import Any

_WATCHED = [
    getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGINT") if hasattr(signal, name)
]


class SignalWatch:
    """Stands in front of the handlers that were there, for as long as trials are open.

    Args:
        on_signal: Called with the signal's name before a handler of the script's own runs.
        on_death: Called with the signal's name when it is about to end the process.
    """

    def __init__(self, on_signal: Callable[[str], None], on_death: Callable[[str], None]) -> None:
        self._on_signal, self._on_death = on_signal, on_death
        self._installed: dict[int, tuple[Any, Any]] = {}

    def install(self) -> None:
        """Take over the signals. Only the main thread can; elsewhere a killed trial reads dead."""
        for number in _WATCHED:
            previous = signal.getsignal(number)
            # Ctrl-C needs no help: KeyboardInterrupt reaches the trial's block, or is handled.
            is_left_alone = previous in (None, signal.SIG_IGN, signal.default_int_handler)
            if not is_left_alone and previous is not self._installed.get(number, (None,))[0]:
                handler = self._handler(previous)
                with contextlib.suppress(ValueError):
                    signal.signal(number, handler)
                    self._installed[number] = handler, previous

    def uninstall(self) -> None:
        """Put the earlier handlers back, unless the script has since set its own."""
        with contextlib.suppress(ValueError):
            for number, (handler, previous) in self._installed.items():
                if signal.getsignal(number) is handler:
                    signal.signal(number, previous)
            self._installed.clear()

    def _handler(self, previous: Any) -> Callable[[int, FrameType | None], None]:
        def handle(number: int, frame: FrameType | None) -> None:
            name = signal.Signals(number).name
            self._on_signal(name)
            if callable(previous):
                previous(number, frame)
            elif signal.getsignal(number) is handle:
                # Not so when a later handler calls this one, as Lightning's does: it expects the
                # default action that it replaced not to happen.
                signal.signal(number, signal.SIG_DFL)
                try:
                    self._on_death(name)
                finally:
                    signal.raise_signal(number)
                    os._exit(128 + number)  # Process 1 of a container ignores its own signals.

        return handle
