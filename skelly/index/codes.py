"""Each trial's version of the code, worked out when first asked for and then cached.

Parsing is left to readers, so that it costs a trial nothing. The cache is keyed by the hashes of
the files, so it cannot go stale.
"""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import orjson

from skelly.base import files
from skelly.base.cache import cache_folder
from skelly.folder.circumstances import imported_code, latest_described, source_key, source_of
from skelly.folder.code.version import Code, code_of
from skelly.folder.record import Record, UnreadableTrial
from skelly.folder.trial_dir import TrialDir

# Raise it when the same files get another id.
_RULES = 1


class Codes:
    """Looks at each distinct copy of the source once."""

    def __init__(self) -> None:
        self._known: dict[str, Code] = {}

    def of_record(self, trial: TrialDir, record: Record) -> Code | None:
        """Return the code of a trial's latest attempt, or None if it is unknown."""
        return self._of(trial, record, latest_described(record))

    def _of(self, trial: TrialDir, record: Record, attempt: int) -> Code | None:
        source = source_of(record, attempt) or (imported_code(record) if attempt == 1 else {})
        return self.of_copy(trial.source(attempt), source)

    def of_attempt(self, trial: TrialDir, attempt: int, key: str) -> Code | None:
        """As `of_record`, given one of the `sources` of the trial's circumstances."""
        if not key or (found := self._cached(key)):
            return found if key else None
        try:
            return self._of(trial, trial.read(), attempt)
        except UnreadableTrial:
            return None

    def of_copy(self, folder: Path, source: Mapping[str, Any]) -> Code | None:
        """Return the code in a folder, which a provenance's `source` describes."""
        key = source_key(source)
        if key and not self._cached(key) and (code := code_of(folder, source)):
            self._known[key] = code
            with contextlib.suppress(OSError), files.replacing(_cache_file(key)) as draft:
                draft.write_bytes(orjson.dumps([*code]))
        return self._known.get(key)

    def _cached(self, key: str) -> Code | None:
        if key not in self._known:
            with contextlib.suppress(OSError, TypeError, ValueError):
                self._known[key] = Code(*orjson.loads(_cache_file(key).read_bytes()))
        return self._known.get(key)


def _cache_file(key: str) -> Path:
    return cache_folder() / f"code-{key}-{_RULES}.json"
