"""Libraries that only some features need, and what to say when one is missing.

A hint names the library itself: skelly is not on PyPI, so pip must never be sent there for it.
"""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
from collections.abc import Iterator
from typing import Any

from skelly.errors import SkellyError

# What the light install leaves out, by module and by package.
_LEFT_OUT = {"torch": "torch", "torchvision": "torchvision", "sklearn": "scikit-learn"}


class MissingPackage(SkellyError, ModuleNotFoundError):
    """An ImportError too, so that a script's `except ImportError` works as it does elsewhere."""

    kind = "missing_extra"


def require(module: str, *, purpose: str, package: str | None = None) -> Any:
    """Return the module, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = package or module.partition(".")[0]
        raise MissingPackage(
            f"{purpose} needs {package}, which does not import ({error}). Install it with "
            f"`pip install {package}`."
        ) from None


@contextlib.contextmanager
def needing_torch(purpose: str, *, whole_kit: bool = False, instead: str = "") -> Iterator[None]:
    """Explain an import that fails in the light install.

    Args:
        whole_kit: Name all that is missing, so that one command is enough.
        instead: A sentence on how to do without.
    """
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in _LEFT_OUT:
            raise
        absent = [
            package
            for module, package in _LEFT_OUT.items()
            if module == error.name or (whole_kit and importlib.util.find_spec(module) is None)
        ]
        explained = MissingPackage(
            f"{purpose} needs {_LEFT_OUT[error.name]}, which is not installed. "
            f"Install it with `pip install {' '.join(absent)}`. {instead}".strip()
        )
        explained.name = error.name
        raise explained from None
