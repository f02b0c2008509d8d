"""Reading the signature of a user's function or class."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from typing import Any


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """Return the signature, even if an annotation names what only a type checker imports."""
    if sys.version_info >= (3, 14):  # Annotations are evaluated here, and no longer at the `def`.
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)
