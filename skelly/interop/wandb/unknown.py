"""What the stand-in lacks. Most of it warns once and does nothing; what needs a server raises."""

from __future__ import annotations

import dis
import inspect
import sys
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from skelly.base.messages import warn
from skelly.interop.wandb.errors import UnsupportedError

_BY_NAME = ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM")


class Unknown:
    """Stands for a name of W&B's. It can be called, entered, subclassed or used as a decorator."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _warn(self) -> None:
        warn(f"{self._name} is not part of skelly's stand-in for W&B, so it does nothing.")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Warn, and hand back a function or class that it decorates."""
        self._warn()
        is_decorating = len(args) == 1 and (inspect.isfunction(args[0]) or inspect.isclass(args[0]))
        return args[0] if is_decorating and not kwargs else self

    def __getattr__(self, name: str) -> Unknown:
        if name.startswith("_") or is_probe():
            raise AttributeError(name)
        return Unknown(f"{self._name}.{name}")

    def __mro_entries__(self, bases: object) -> tuple[type, ...]:
        self._warn()
        return (type("Unknown", (), {"__init__": lambda *args, **kwargs: None}),)

    def __instancecheck__(self, instance: object) -> bool:
        return False

    def __or__(self, other: object) -> Any:  # In an annotation.
        return Any

    __ror__ = __getitem__ = __or__

    def __enter__(self) -> Unknown:
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def __iter__(self) -> Iterator[Any]:
        self._warn()
        return iter(())

    def __bool__(self) -> bool:
        self._warn()
        return False

    def __repr__(self) -> str:
        return f"<{self._name}, which skelly's stand-in lacks>"


class Incomplete:
    """A class of W&B's, of whose attributes the stand-in has only some."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or is_probe():
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return Unknown(f"{type(self).__name__}.{name}")


def is_probe() -> bool:
    """In a `__getattr__`: say whether `hasattr` or the like is asking, and not `owner.name`.

    Code that asks first has another way to go, and must hear the truth.
    """
    frame = sys._getframe(1).f_back
    return frame is None or dis.opname[frame.f_code.co_code[frame.f_lasti]] not in _BY_NAME


def needing_servers(name: str, instead: str) -> Callable[..., NoReturn]:
    """Return a function that refuses, since a script cannot go on without what it would fetch."""

    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise UnsupportedError(
            f"{name} needs W&B's servers, which skelly's stand-in never calls. {instead}"
        )

    return refuse
