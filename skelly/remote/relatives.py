"""Giving a fork its parent's checkpoint from what the target has of the parent or a sibling."""

from __future__ import annotations

import contextlib
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from skelly.errors import SkellyError
from skelly.folder.checkpoints.inherited import Inheritance, is_inherited
from skelly.folder.record import Record
from skelly.remote.side import File, Side, TrialCopy
from skelly.remote.snapshot import Snapshot, record_text

_Key = tuple[object, ...]


class Lender(NamedTuple):
    """Another trial's file in the target. In a dry run, `holder` is None if it has yet to come."""

    holder: TrialCopy | None
    name: str
    may_link: bool


class Relatives:
    """What the trials of one sync share, which are copied side by side.

    Args:
        bring: Syncs a trial unless that is done, and returns the names that were sent.
    """

    def __init__(
        self,
        source: Side,
        target: Side,
        *,
        dry_run: bool = False,
        bring: Callable[[str], Collection[str]] = lambda _: (),
    ) -> None:
        self._source, self._target, self._dry_run, self._bring = source, target, dry_run, bring
        self._turns: dict[_Key, threading.Lock] = {}
        self._planned: dict[_Key, Collection[str]] = {}
        self._forks: dict[_Key, list[str]] = defaultdict(list)
        self._searching, self._has_searched = threading.Lock(), False

    @contextlib.contextmanager
    def lending(
        self, trial_id: str, fork: Snapshot, names: Collection[str]
    ) -> Iterator[dict[str, Lender]]:
        """Enclose the sending of a trial's files, and yield those that need not cross."""
        wanted = {name: fork.files[name] for name in names if is_inherited(name)}
        if not wanted or (ours := Inheritance.of(fork.record)) is None:
            yield {}
            return
        brought = () if self._is_own_ancestor(ours) else self._bring(ours.parent_id)
        with contextlib.ExitStack() as turn:
            turn.enter_context(self._turns.setdefault(ours.key, threading.Lock()))
            loans = self._find(ours, wanted, trial_id)
            if self._dry_run:
                planned = self._planned.get(ours.key, ())
                due = (n for n in wanted if n in planned or ours.in_parent(n) in brought)
                loans = {name: Lender(None, name, may_link=False) for name in due} | loans
                self._planned[ours.key] = wanted
            # Otherwise its siblings wait, and then take what this one has brought.
            if len(loans) == len(wanted) and all(loan.may_link for loan in loans.values()):
                turn.close()
            yield loans
            self._forks[ours.key].append(trial_id)

    def _is_own_ancestor(self, ours: Inheritance | None) -> bool:
        """Damaged records may form a ring, whose trials would wait for each other for ever."""
        seen = set()
        while ours is not None and ours.parent_id not in seen:
            seen.add(ours.parent_id)
            ours = _inheritance(self._source, ours.parent_id)
        return ours is not None

    def _find(self, ours: Inheritance, wanted: dict[str, File], own_id: str) -> dict[str, Lender]:
        loans = self._loans(ours, wanted, ours.parent_id)
        siblings = self._siblings(ours.key)
        while left := {n: f for n, f in wanted.items() if n not in loans or not loans[n].may_link}:
            if (sibling := next(siblings, None)) is None:
                break
            loans |= self._loans(ours, left, sibling) if sibling != own_id else {}
        return loans

    def _siblings(self, key: _Key) -> Iterator[str]:
        yield from list(self._forks[key])
        with self._searching:
            for trial_id in () if self._has_searched else self._target.trial_ids():
                if theirs := _inheritance(self._target, trial_id):
                    self._forks[theirs.key].append(trial_id)
            self._has_searched = True
        yield from list(self._forks[key])

    def _loans(
        self, ours: Inheritance, wanted: dict[str, File], trial_id: str
    ) -> dict[str, Lender]:
        """Return what one trial of the target has. One that cannot be read has nothing."""
        loans, is_parent, saved = {}, trial_id == ours.parent_id, ours.saved
        with contextlib.suppress(OSError, SkellyError):
            holder = self._target.trial(trial_id)
            listed = holder.files()
            is_whole = holder.holds(saved, saved.path if is_parent else ours.place)
            # A script can write over its file without changing the size or the time.
            is_doubtful = is_whole is None and is_parent and saved.registered
            if is_doubtful and not self._source.trial(trial_id).holds(saved, saved.path):
                is_whole = False
            for name, file in wanted.items():
                twin = ours.in_parent(name) if is_parent else name
                if (found := listed.get(twin)) is None or found.size != file.size:
                    continue
                is_same = bool(file.modified_ns) and found == file
                if is_whole if is_whole is not None and ours.is_hashed(name) else is_same:
                    loans[name] = Lender(
                        holder, twin, not (is_parent and ours.is_scripts_own(name))
                    )
        return loans


def _inheritance(side: Side, trial_id: str) -> Inheritance | None:
    with contextlib.suppress(OSError, SkellyError):
        if text := record_text(side.trial(trial_id)):
            return Inheritance.of(Record.parse(text, trial_id))
    return None
