"""Stamping trials on a shared filesystem, where each system call may cost a trip to the server.

Listing a folder takes five calls, and asking whether its names have changed takes one. So each
trial's names are remembered on this machine, and a look costs one call for the folder and one for
each indexed file. None can be spared: writing to a file leaves no trace on its folder.
"""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

import orjson

from skelly.base import files
from skelly.base.cache import cache_folder, name_for
from skelly.base.file_state import FileState, state_of
from skelly.base.text import storable
from skelly.folder.kinds import Kind, indexed_kind_of
from skelly.folder.project_dir import ProjectDir
from skelly.index.stamps import stamp_from

# Another version of skelly may index other names.
_INDEXED = " ".join(kind.pattern for kind in Kind if kind.is_indexed)


class _Listing(NamedTuple):
    """A folder's state. It has `names` once no change can hide in the tick that made the state."""

    state: FileState
    first_seen_at: float
    names: list[str] | None = None


class Listings:
    """The names of the indexed files in each trial, for as long as its folder stays the same."""

    def __init__(self, project: ProjectDir) -> None:
        self._project = project
        self._known = self._load()

    def stamps(self, trial_ids: Iterable[str], present: Collection[str]) -> dict[str, str]:
        """Return what `stamp_of` would for each trial that can be read.

        Args:
            present: All of the project's trials. Others are forgotten.
        """
        known, trials = self._known, f"{self._project.trials}/"
        before, listings = dict(known), {}
        # All folders first, so that their ticks have passed when they are listed.
        for trial_id in trial_ids:
            with contextlib.suppress(OSError):
                state, listing = state_of(trials + trial_id), known.get(trial_id)
                if listing is None or listing.state != state:
                    listing = _Listing(state, time.time())
                listings[trial_id] = listing
        stamps = {}
        for trial_id, listing in listings.items():
            try:
                known[trial_id], stamps[trial_id] = _stamped(trials + trial_id, listing)
            except OSError:
                known.pop(trial_id, None)
        for trial_id in before.keys() - present:
            known.pop(trial_id, None)
        if known != before:
            self._save()
        return stamps

    def _file(self) -> Path:
        return cache_folder() / f"{name_for(self._project)}-listings.json"

    def _load(self) -> dict[str, _Listing]:
        with contextlib.suppress(OSError, TypeError, ValueError):
            indexed, saved = orjson.loads(self._file().read_bytes())
            if indexed == _INDEXED:
                return {key: _Listing(FileState(*state), *rest) for key, state, *rest in saved}
        return {}

    def _save(self) -> None:
        saved = [[key, [*each.state], *each[1:]] for key, each in list(self._known.items())]
        with contextlib.suppress(OSError), files.replacing(self._file()) as draft:
            draft.write_bytes(orjson.dumps([_INDEXED, saved]))


def _stamped(folder: str, listing: _Listing) -> tuple[_Listing, str]:
    if (names := listing.names) is None:
        is_settled = listing.state.is_settled(listing.first_seen_at)
        names = [name for name in os.listdir(folder) if indexed_kind_of(name).is_indexed]
        if is_settled and all(name == storable(name) for name in names):
            listing = listing._replace(names=names)
    return listing, stamp_from((name, *state_of(f"{folder}/{name}")[:3]) for name in names)
