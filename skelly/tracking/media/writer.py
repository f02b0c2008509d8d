"""Putting a row's media into a trial: its files, and its iteration if the script names none."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections import deque
from collections.abc import Callable, Collection, Mapping

from skelly.base.messages import warn
from skelly.errors import SkellyError
from skelly.folder import media
from skelly.folder.history import RowHistory
from skelly.folder.journal import is_only_media, rows_backwards
from skelly.folder.trial_dir import TrialDir
from skelly.tracking.media.value import Keep, MediaValue, check_size

Items = dict[str, list[media.Item]]

_ROWS_TO_RECALL = 1_000
_LONGEST_FILE_NAME = "0" * 41


class MediaWriter:
    """Stores the media of one journal's rows."""

    def __init__(self, trial: TrialDir) -> None:
        self._trial = trial
        self._unsynced: deque[str] = deque()
        # By name: the default iteration when it was last logged, and the iteration that it got.
        self._last: dict[str, tuple[int, int]] = {}
        self._has_recalled = False

    def store(
        self, values: Mapping[str, list[MediaValue]], check: Callable[[Items], object]
    ) -> Items | None:
        """Write the values' files, or none if a value or `check` raises. None means a disk fault.

        Args:
            check: Is given items as large as the real ones, before any file is written.
        """
        check({name: _items(each, functools.partial(_vet, name)) for name, each in values.items()})
        try:
            return {name: _items(each, self._keep) for name, each in values.items()}
        except OSError as error:
            warn(
                f"Cannot write {next(iter(values))!r} to {self._trial.media}: {error.strerror}. "
                "Training goes on, and rows lack their media until writing works again.",
                key=str(self._trial.media),
            )
            return None

    def _keep(self, content: bytes, suffix: str) -> str:
        name = media.store(self._trial, content, suffix)
        self._unsynced.append(name)
        return name

    def sync(self) -> None:
        """Force the files so far onto the disk. Any thread may call it."""
        names = set()
        with contextlib.suppress(IndexError):
            while True:
                names.add(self._unsynced.popleft())
        if names:
            with contextlib.suppress(OSError):  # The next write meets the fault, and reports it.
                media.sync(self._trial, names)

    def iteration_for(self, names: Collection[str], default: int) -> int:
        """Return the last row's iteration, or a later one if a name is there already.

        Args:
            default: The iteration that the next row of numbers would get.
        """
        if not self._has_recalled:
            self._has_recalled = True
            with contextlib.suppress(OSError, SkellyError):
                self._recall(default)
        chosen = default - 1 if default else 0
        for then, iteration in filter(None, map(self._last.get, names)):
            if then == default:
                chosen = max(chosen, iteration + 1)
            elif then < default:  # Capped, or twice a step would run away from the numbers.
                chosen = max(chosen, min(iteration + 1, default))
        return chosen

    def note(self, names: Collection[str], iteration: int, default: int) -> None:
        """Remember where these names were logged, and the default iteration after that row."""
        self._last.update(dict.fromkeys(names, (default, iteration)))

    def _recall(self, default: int) -> None:
        """Go on from what a resume has kept, or what a trial had as this process joined it."""
        journals = reversed(list(RowHistory.of(self._trial).journals.items()))
        rows = (row for j, n in journals for row in rows_backwards(self._trial.journal(j), n))
        for row in itertools.islice(rows, _ROWS_TO_RECALL):
            for name in media.items_by_name(row.get("media")):
                self._last.setdefault(name, (default, row["iteration"]))
            if not is_only_media(row):
                break


def _items(values: list[MediaValue], keep: Keep) -> list[media.Item]:
    return [value.item(keep) for value in values]


def _vet(name: str, content: bytes, suffix: str) -> str:
    check_size(len(content), f"A file of the metric {name!r}")
    return _LONGEST_FILE_NAME
