"""Bringing a run in once, although its tool wrote it in several formats."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from skelly.importers.discovery import Found, discover
from skelly.importers.ledger import Ledger
from skelly.importers.runs import ImportRequest


def once_each(requests: Sequence[ImportRequest], ledger: Ledger) -> Iterator[Found | Path]:
    """Yield what `discover` finds under the sources."""
    for request in requests:
        yield from discover(request)
