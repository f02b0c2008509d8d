"""What a check reports."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong, and what to do about it.

    Attributes:
        kind: A fixed word for programs; docs/guides/upkeep.md lists them.
        is_damage: False for what loses nothing, such as the traces of a kill.
        lines: The first few line numbers concerned, from 1.
    """

    kind: str
    path: Path
    problem: str
    fix: str
    is_damage: bool = True
    lines: tuple[int, ...] = ()
