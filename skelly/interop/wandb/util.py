"""What scripts use of `wandb.util`."""

from __future__ import annotations

import os
import string
from typing import Any

from skelly.interop.wandb.unknown import Unknown, is_probe

_ALPHABET = string.ascii_lowercase + string.digits


def generate_id(length: int = 8) -> str:
    """Return a new id for a run. It draws on no generator that the script may have seeded."""
    return "".join(_ALPHABET[byte % len(_ALPHABET)] for byte in os.urandom(length))


def __getattr__(name: str) -> Any:
    if name.startswith("__") or is_probe():
        raise AttributeError(name)
    return Unknown(f"wandb.util.{name}")
