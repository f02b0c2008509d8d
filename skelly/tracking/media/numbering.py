"""Which iteration a row of only media gets, if the script names none.

It is that of the last row of numbers, or of the next one for a name that *leads*: one that its
loop logs before the step's numbers. A loop that leads and one that only has a sample before it
make the same calls in the same order, so the two are told apart by where the calls come from.
"""

from __future__ import annotations

import contextlib
import itertools
import sys
import traceback
from collections.abc import Collection
from dataclasses import dataclass

from skelly.base.messages import warn
from skelly.errors import SkellyError
from skelly.folder.history import RowHistory
from skelly.folder.journal import is_only_media, may_hold_media, media_in, rows_backwards
from skelly.folder.trial_dir import TrialDir

_ROWS_TO_RECALL = 100_000

_Stack = list[tuple[str, int]]


@dataclass
class _Name:
    """What is known of one name.

    Attributes:
        iteration: Where it was last logged.
        default: The default iteration after that row. None if another process logged it.
        leads: None while it has only been logged before the first number.
        stack: The call that logged it before this process's first number.
    """

    iteration: int
    default: int | None = None
    leads: bool | None = None
    stack: _Stack | None = None


class Numbering:
    """Numbers the rows of one journal that have only media.

    Attributes:
        awaited: A name that leads and the iteration that it got, until the numbers come.
    """

    def __init__(self, trial: TrialDir, *, is_reopened: bool) -> None:
        self._trial, self._is_reopened = trial, is_reopened
        self._names: dict[str, _Name] = {}
        self._has_recalled = self._had_numbers = False
        self.awaited: tuple[str, int] | None = None

    def iteration_for(self, names: Collection[str], default: int, *, has_numbers: bool) -> int:
        """Choose a row's iteration.

        Args:
            default: The iteration that the next row of numbers would get.
            has_numbers: Whether this process has logged any.
        """
        self._recall()
        return max(self._choose(name, default, has_numbers) for name in names)

    def _choose(self, name: str, default: int, has_numbers: bool) -> int:
        known, last = self._names.get(name), max(default - 1, 0)
        if not (has_numbers or self._had_numbers):
            chosen = max(default, known.iteration + 1) if known else default
            self._names[name] = _Name(chosen, stack=_stack())
            return chosen
        if known is None or self._is_reopened:
            self._names[name] = _Name(last, leads=False)
            return last
        if known.default == default:
            _doubt(
                f"{name!r} is logged again with no numbers in between, so it shares an iteration"
            )
        if not has_numbers and known.leads is not False:  # This may be the sample before the loop.
            known.leads, known.stack = None, _stack()
            return default
        if known.leads is None:
            known.leads = known.stack == _stack()
            if known.stack is None:
                _doubt(f"{name!r} may come before its step's numbers, but gets the last row's")
            elif known.iteration >= default:
                _doubt(f"{name!r} was counted past the numbers that followed it")
        if known.leads:
            self.awaited = name, default
        return default if known.leads else last

    def note(self, names: Collection[str], iteration: int, default: int) -> None:
        """Remember where these names were logged, and the default iteration after that row."""
        for name in names:
            if known := self._names.get(name):
                known.iteration, known.default = iteration, default
            else:
                self._names[name] = _Name(iteration, default, leads=False)

    def note_numbers(self, iteration: int) -> None:
        """Warn if the numbers that media were waiting for have another iteration."""
        awaited, self.awaited = self.awaited, None
        if awaited and awaited[1] != iteration:
            _doubt(f"{awaited[0]!r} got iteration {awaited[1]}, and its step's numbers {iteration}")

    def has_held_media(self, name: str) -> bool:
        """Say whether the trial has logged media under a name."""
        self._recall()
        return name in self._names

    def _recall(self) -> None:
        """Go on from what a resume has kept, or what a trial had as this process joined it."""
        if not self._has_recalled:
            self._has_recalled = True
            with contextlib.suppress(OSError, SkellyError):
                self._names = self._recalled() | self._names

    def _recalled(self) -> dict[str, _Name]:
        journals = RowHistory.of(self._trial).journals
        paths = {self._trial.journal(journal): lines for journal, lines in journals.items()}
        rows = (row for path in reversed(paths) for row in rows_backwards(path, paths[path]))
        has_media = any(map(may_hold_media, paths))
        names: dict[str, _Name] = {}
        unsettled: list[_Name] = []
        for row in itertools.islice(rows, _ROWS_TO_RECALL if has_media else 1):
            for name in media_in(row).keys() - names.keys():
                names[name] = _Name(row["iteration"])
                unsettled.append(names[name])
            if not is_only_media(row):
                self._had_numbers = True
                while unsettled:
                    known = unsettled.pop()
                    known.leads = known.iteration == row["iteration"] + 1
        return names


def _stack() -> _Stack:
    """Return the calls that led here, but for this module's own."""
    calls = traceback.walk_stack(sys._getframe())
    return [(at.f_code.co_filename, line) for at, line in calls if at.f_globals is not globals()]


def _doubt(what: str) -> None:
    warn(f"{what}. Pass iteration= to the metric() call that logs it.", key="media's iteration")
