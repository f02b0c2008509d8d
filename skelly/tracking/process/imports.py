"""Hearing that a library has loaded, so that a trial need not import it in advance."""

from __future__ import annotations

import importlib.util
import sys
import threading
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class ImportWatch:
    """A finder on `sys.meta_path`, from its first listener on, that finds nothing itself."""

    def __init__(self) -> None:
        self._listeners: dict[str, Callable[[Any], None]] = {}
        self._searching = threading.local()

    def when_loaded(self, name: str, listener: Callable[[Any], None]) -> None:
        """Call `listener` with a module, once: now if it is loaded, else as soon as it is."""
        self._listeners[name] = listener
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        if sys.modules.get(name) is not None:
            module = importlib.import_module(name)  # Waits, if another thread is importing it.
            if self._listeners.pop(name, None):
                listener(module)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._listeners or name in vars(self._searching):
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
            if module.__name__ == name and (listener := self._listeners.pop(name, None)):
                listener(module)

        loader.exec_module = execute_then_tell
        return spec
