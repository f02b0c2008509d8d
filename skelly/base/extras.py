"""Importing a library that only some features need."""

from __future__ import annotations

import importlib
from typing import Any

from skelly.errors import SkellyError


def require(module: str, *, extra: str, purpose: str, package: str | None = None) -> Any:
    """Return the module, or say how to install the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = package or module.partition(".")[0]
        raise SkellyError(
            f"{purpose} needs {package}, which does not import ({error}). Install it with "
            f"`pip install {package}`, or `pip install 'skelly-ml[{extra}]'`.",
            kind="missing_extra",
        ) from None
