"""Hearing that a library has loaded, so that a trial need not import it in advance."""

from __future__ import annotations

import importlib.util
import sys
import threading
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _Hook:
    def __init__(self) -> None:
        self.listeners: dict[str, Callable[[Any], None]] = {}
        self._searching = threading.local()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.listeners or name in vars(self._searching):
            return None
        vars(self._searching)[name] = True  # So that the search below passes this hook by.
        try:
            spec = importlib.util.find_spec(name)
        finally:
            del vars(self._searching)[name]
        if spec is None or spec.loader is None:
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_then_tell(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name and (listener := self.listeners.pop(name, None)):
                listener(module)

        loader.exec_module = execute_then_tell
        return spec


_hook = _Hook()


def when_loaded(name: str, listener: Callable[[Any], None]) -> None:
    """Call `listener` with a module, once: now if it is loaded, else as soon as it is."""
    _hook.listeners[name] = listener
    if _hook not in sys.meta_path:
        sys.meta_path.insert(0, _hook)
    if sys.modules.get(name) is not None:
        module = importlib.import_module(name)  # Waits, if another thread is still importing it.
        if _hook.listeners.pop(name, None):
            listener(module)
