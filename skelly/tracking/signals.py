"""Hearing of the signals that can end a trial, while each keeps its usual effect."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

# Schedulers send these to warn of the end, but scripts also use them to print or save their state.
AMBIGUOUS = ("SIGUSR1", "SIGUSR2", "SIGQUIT")

_NAMES = ("SIGTERM", "SIGHUP", "SIGINT", "SIGXCPU", "SIGBREAK", *AMBIGUOUS)
_WATCHED = {getattr(signal, name): name for name in _NAMES if hasattr(signal, name)}
# Having no handler is left alone for the rest: Lightning, for one, takes only a free SIGUSR1.
_WATCHED_UNHANDLED = ("SIGTERM", "SIGHUP")

# What `signal.signal` and `signal.getsignal` call, under whatever name a script imported them.
_builtin: Any = sys.modules["_signal"]


class _Relay:
    """A handler of the script's, which the watch hears of before it runs and after."""

    def __init__(self, handler: Callable[..., object], on_signal: Callable[[str], None]) -> None:
        self.handler, self._on_signal = handler, on_signal

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self._on_signal(_WATCHED[number])
        try:
            self.handler(number, frame)
        finally:
            self._on_signal(_WATCHED[number])


def _unwrapped(handler: Any) -> Any:
    return handler.handler if isinstance(handler, _Relay) else handler


class SignalWatch:
    """Stands in front of the script's handlers, old and new, for as long as trials are open.

    It sees new ones by wrapping the function that sets them. The wakeup descriptor would also
    tell of signals, but there is only one, and event loops need it.

    Args:
        on_signal: Called with the signal's name as a handler of the script's begins and ends.
        on_death: Called with the signal's name when it is about to end the process.
    """

    def __init__(self, on_signal: Callable[[str], None], on_death: Callable[[str], None]) -> None:
        self._on_signal, self._on_death = on_signal, on_death
        self._set, self._get = _builtin.signal, _builtin.getsignal
        self._received: set[str] = set()

    def install(self) -> None:
        """Take over the signals. Only the main thread can; elsewhere a killed trial reads dead."""
        _builtin.signal, _builtin.getsignal = self._set_for_script, self._get_for_script
        for number, name in _WATCHED.items():
            handler = self._get(number)
            wanted = self._in_place_of(handler, name in (*_WATCHED_UNHANDLED, "SIGINT"))
            if wanted is not handler:
                with contextlib.suppress(ValueError):
                    self._set(number, wanted)

    def uninstall(self) -> None:
        """Leave each signal with the handler that the script last gave it."""
        _builtin.signal, _builtin.getsignal = self._set, self._get
        self._received.clear()
        with contextlib.suppress(ValueError):
            for number in _WATCHED:
                handler = self._get(number)
                if isinstance(handler, _Relay):
                    self._set(number, handler.handler)
                elif handler == self._die:
                    self._set(number, _builtin.SIG_DFL)

    def _set_for_script(self, number: int, handler: Any, /) -> Any:
        if name := _WATCHED.get(number):
            # A handler that has saved often restores the default, and sends the signal again.
            handler = self._in_place_of(handler, name in (*_WATCHED_UNHANDLED, *self._received))
        return _unwrapped(self._set(number, handler))

    def _get_for_script(self, number: int, /) -> Any:
        return _unwrapped(self._get(number))

    def _in_place_of(self, handler: Any, even_of_default: bool) -> Any:
        if not callable(handler):
            return self._die if even_of_default and handler == signal.SIG_DFL else handler
        # Ctrl-C needs no help: KeyboardInterrupt reaches the trial's block, or is handled.
        if isinstance(handler, _Relay) or handler in (signal.default_int_handler, self._die):
            return handler
        return _Relay(handler, self._hear)

    def _hear(self, name: str) -> None:
        self._received.add(name)
        self._on_signal(name)

    def _die(self, number: int, frame: FrameType | None) -> None:
        name = signal.Signals(number).name
        self._hear(name)
        # Not so when a later handler calls this one, as Lightning's does: it expects the default
        # action that it replaced not to happen.
        if self._get(number) == self._die:
            self._set(number, _builtin.SIG_DFL)
            try:
                self._on_death(name)
            finally:
                signal.raise_signal(number)
                os._exit(128 + number)  # Process 1 of a container ignores its own signals.
