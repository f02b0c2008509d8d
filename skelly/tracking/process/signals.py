"""Hearing of the signals that can end a trial, while each keeps its usual effect."""

from __future__ import annotations

import contextlib
import dis
import inspect
import os
import signal
import sys
from collections.abc import Callable, Collection
from types import FrameType
from typing import Any

# Schedulers send these to warn of the end, but scripts also use them to print or save their state.
AMBIGUOUS = ("SIGHUP", "SIGUSR1", "SIGUSR2", "SIGQUIT")
# These are meant for the whole process, and not only for the trial that is running.
TERMINATING = ("SIGTERM", "SIGXCPU", "SIGBREAK")

_NAMES = (*TERMINATING, "SIGINT", *AMBIGUOUS)
_WATCHED = {getattr(signal, name): name for name in _NAMES if hasattr(signal, name)}
# Having no handler is left alone for the rest: Lightning, for one, takes only a free SIGUSR1.
_WATCHED_UNHANDLED = ("SIGTERM", "SIGHUP")

_REPORTING = {"print", "pprint", "write", "debug", "info", "warning", "print_stack"}
_HARMLESS = {"stdout", "stderr", "flush", "format", "item", "len", "round", "str", "repr", "time"}

# What `signal.signal` and `signal.getsignal` call, under whatever name a script imported them.
_builtin: Any = sys.modules["_signal"]


class _Relay:
    """A handler of the script's, which the watch hears of before it runs and after."""

    def __init__(self, handler: Callable[..., object], on_signal: Callable[[str], None]) -> None:
        self.handler, self._on_signal = handler, on_signal

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if _WATCHED[number] in AMBIGUOUS and _only_reports(self.handler):
            self.handler(number, frame)
            return
        self._on_signal(_WATCHED[number])
        try:
            self.handler(number, frame)
        finally:
            self._on_signal(_WATCHED[number])


def _only_reports(handler: Callable[..., object]) -> bool:
    """Say whether a handler's code prints, and has no means of telling a loop to stop."""
    if handler is print:
        return True
    if inspect.ismethod(handler):
        handler = handler.__func__
    if not inspect.isfunction(handler) or handler.__defaults__ or handler.__kwdefaults__:
        return False
    cells = dict(zip(handler.__code__.co_freevars, handler.__closure__ or (), strict=True))
    for step in dis.get_instructions(handler):
        if step.opname.startswith(("STORE", "DELETE", "MAKE")) and "FAST" not in step.opname:
            return False
        if step.argrepr.endswith("="):  # As in `flags += [stop]`.
            return False
        if step.opcode in dis.hasname or step.opname == "LOAD_DEREF":
            if step.argval in _REPORTING or step.argval in _HARMLESS:
                continue
            try:
                cell = cells.get(step.argval)
                value = cell.cell_contents if cell else handler.__globals__[step.argval]
            except (KeyError, ValueError):
                return False
            if callable(value) or step.opname not in ("LOAD_GLOBAL", "LOAD_DEREF"):
                return False
    return not _REPORTING.isdisjoint(handler.__code__.co_names)


def came_from_handler(error: BaseException | None) -> bool:
    """Say whether a handler of the script's raised this exception."""
    entry = error.__traceback__ if error else None
    while entry and entry.tb_frame.f_code is not _Relay.__call__.__code__:
        entry = entry.tb_next
    return entry is not None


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
        self._is_resting = False

    def install(self) -> None:
        """Take over the signals. Only the main thread can; elsewhere a killed trial reads dead."""
        self._is_resting = False
        _builtin.signal, _builtin.getsignal = self._set_for_script, self._get_for_script
        for number, name in _WATCHED.items():
            handler = self._get(number)
            wanted = self._in_place_of(handler, name in (*_WATCHED_UNHANDLED, "SIGINT"))
            if wanted is not handler:
                with contextlib.suppress(ValueError):
                    self._set(number, wanted)

    def rest(self) -> None:
        """Between trials, stand only in front of the script's handlers of `TERMINATING` signals."""
        kept = [number for number, name in _WATCHED.items() if name in TERMINATING]
        self.uninstall([number for number in kept if isinstance(self._get(number), _Relay)])

    def uninstall(self, but: Collection[int] = ()) -> None:
        """Leave each signal with the handler that the script last gave it."""
        self._is_resting = True
        if not but:
            _builtin.signal, _builtin.getsignal = self._set, self._get
        self._received.clear()
        with contextlib.suppress(ValueError):
            for number in _WATCHED.keys() - but:
                handler = self._get(number)
                if isinstance(handler, _Relay):
                    self._set(number, handler.handler)
                elif handler == self._die:
                    self._set(number, _builtin.SIG_DFL)

    def _set_for_script(self, number: int, handler: Any, /) -> Any:
        name = _WATCHED.get(number)
        if name and not self._is_resting:
            # A handler that has saved often restores the default, and sends the signal again.
            handler = self._in_place_of(handler, name in (*_WATCHED_UNHANDLED, *self._received))
        elif name in TERMINATING:
            handler = self._in_place_of(handler, False)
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
