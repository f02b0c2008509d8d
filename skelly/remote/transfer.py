"""Carrying out the plan for one trial, so that it may be cut off at any point."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
import threading
from functools import cached_property, partial
from pathlib import Path

from skelly.errors import SkellyError
from skelly.folder.checkpoints.records import CheckpointRecord, digest, set_aside_path
from skelly.folder.kinds import Kind, checkpoint_place, copy_order, kind_of
from skelly.folder.names import BEST_CHECKPOINT, TRIAL_FILE
from skelly.remote.planning import SyncPlan
from skelly.remote.relatives import Lender
from skelly.remote.snapshot import Snapshot, record_text


class _Vanished(Exception):
    """What was listed is gone from the source."""


class Transfer:
    """One plan's changes to the target. `sent` gets each file's bytes as it is copied.

    Attributes:
        note: Why something was left as it was, where that is no fault.
    """

    def __init__(
        self,
        plan: SyncPlan,
        ours: Snapshot,
        theirs: Snapshot,
        sent: dict[str, int],
        stop: threading.Event | None,
        loans: dict[str, Lender],
    ) -> None:
        self._plan, self._ours, self._theirs = plan, ours, theirs
        self._sent, self._stop, self._loans = sent, stop, loans
        self._best_digests: dict[str, str] = {}
        self.note: str | None = None

    def sizes(self) -> dict[str, int]:
        """Return what `sent` would be."""
        sizes = {name: self._ours.files[name].size for name in self._plan.send}
        return sizes | {n: 0 for n in sizes if n in self._loans or self._twin_of(n, sizes)}

    def carry_out(self) -> None:
        """Make the changes."""
        plan, target = self._plan, self._theirs.copy
        together: dict[str, list[str]] = {}
        for name in plan.send:
            place = checkpoint_place(name)
            together.setdefault(place if place and place in plan.whole else name, []).append(name)
        with target.receiving():
            for place, at_risk in plan.set_aside.items():
                _set_aside(self._theirs, place, at_risk)
            for name in plan.stale:
                target.remove(name)
            for place, names in together.items():
                # A checkpoint may be pruned meanwhile. Its record went first, and is skipped too.
                with contextlib.suppress(_Vanished):
                    self._sent |= self._send_together(place, names)
            for name, modified_ns in plan.retime.items():
                target.set_time(name, modified_ns)
            if plan.record:
                self._send_record(plan.record)

    def _send_together(self, place: str, names: list[str]) -> dict[str, int]:
        if place not in self._plan.whole:
            return {place: self._send(place)}
        with self._theirs.copy.replacing(place, self._plan.whole[place]):
            return {name: self._send(name) for name in names}

    def _send(self, name: str) -> int:
        if self._stop and self._stop.is_set():
            raise SkellyError("The sync was interrupted.")
        target, file = self._theirs.copy, self._ours.files[name]
        if (twin := self._twin_of(name, self._sent)) and self._original:
            may_link = not self._original.registered
            if target.store_twin(name, twin, file.modified_ns, may_link=may_link):
                return 0
        holder, twin, may_link = self._loans.get(name) or (None, "", False)
        if holder and target.store_from(name, holder, twin, file.modified_ns, may_link=may_link):
            return 0
        target.store(name, partial(self._fetch, name), file.modified_ns)
        return file.size

    def _twin_of(self, name: str, sent: dict[str, int]) -> str | None:
        """Name the target's own copy of a file of `best.ckpt`, if it has one."""
        if kind_of(name) is not Kind.BEST_CHECKPOINT or self._original is None:
            return None
        twin = self._original.path + name.removeprefix(BEST_CHECKPOINT)
        if twin in self._plan.send:
            return twin if twin in sent else None
        return twin if self._ours.has_same(twin, self._theirs) else None

    @cached_property
    def _original(self) -> CheckpointRecord | None:
        """The checkpoint that the source's `best.ckpt` is a link to, or a copy of."""
        ours = self._ours
        best = ours.files_in(BEST_CHECKPOINT)
        scored = {r.path: r for r in reversed(list(ours.checkpoints())) if r.monitor}
        scored.pop(BEST_CHECKPOINT, None)

        def twins(record: CheckpointRecord) -> dict[str, str]:
            return {name: record.path + name.removeprefix(BEST_CHECKPOINT) for name in best}

        def needs_reading(record: CheckpointRecord) -> bool:
            return any(ours.files[a] != ours.files.get(b) for a, b in twins(record).items())

        def is_original(record: CheckpointRecord) -> bool:
            pairs = twins(record).items()
            return (
                sum(ours.files[name].size for name in best) >= record.size
                and all(ours.files[a].size == ours.files.get(b, (None,))[0] for a, b in pairs)
                and all(ours.copy.are_twins(*pair) for pair in pairs)
            )

        return next(filter(is_original, sorted(scored.values(), key=needs_reading)), None)

    def _fetch(self, name: str, path: Path) -> None:
        source = self._ours
        try:
            source.copy.fetch(name, path)
        except FileNotFoundError:
            if name in source.copy.files():
                raise
            raise _Vanished from None
        # Cut where it was listed, so that its time is true, and no row is newer than a checkpoint.
        if kind_of(name) is Kind.JOURNAL and path.stat().st_size > source.files[name].size:
            os.truncate(path, source.files[name].size)
        if name.startswith(f"{BEST_CHECKPOINT}/") and BEST_CHECKPOINT in self._plan.whole:
            self._vet_shard(name, path)

    def _vet_shard(self, name: str, path: Path) -> None:
        """Give up on a sharded best that its source was replacing, before its last file goes in."""
        if self._original or not self._sharded_bests:
            return
        self._best_digests[name.partition("/")[2]] = digest(path)
        names = [each.partition("/")[2] for each in self._ours.files_in(BEST_CHECKPOINT)]
        if not any(
            listed.keys() <= set(names)
            and all(listed.get(each, found) == found for each, found in self._best_digests.items())
            for listed in self._sharded_bests
        ):
            self.note = f"the source's {BEST_CHECKPOINT} is not whole, so it is not copied"
            raise _Vanished

    @cached_property
    def _sharded_bests(self) -> list[dict[str, str]]:
        """The files of each checkpoint that may be the best, unless some record lists none."""
        scored = [r for side in (self._ours, self._theirs) for r in side.checkpoints() if r.monitor]
        listings = [record.digests for record in scored if record.digests]
        return listings if len(listings) == len(scored) else []

    def _send_record(self, record: bytes) -> None:
        ours, target = self._ours, self._theirs.copy
        listed = ours.files.get(TRIAL_FILE)
        # The listing is later than the text: a newer record's time must not go on this one.
        written_ns = listed.modified_ns if listed and record_text(ours.copy) == ours.text else 1
        with target.locked():
            if record_text(target) != self._theirs.text:
                raise SkellyError("It changed in the target meanwhile. Sync again.", kind="busy")
            target.store(TRIAL_FILE, lambda path: path.write_bytes(record), written_ns)
        self._sent[TRIAL_FILE] = len(record)


def _set_aside(target: Snapshot, place: str, at_risk: list[CheckpointRecord] | None) -> None:
    """Keep what is about to be overwritten. Given records, only if one of them is for it."""
    names = sorted(target.files_in(place), key=copy_order)
    with tempfile.TemporaryDirectory(prefix="skelly-sync-") as scratch:
        held = Path(scratch, "weights")
        for name in names:
            copy = Path(f"{held}{name.removeprefix(place)}")
            copy.parent.mkdir(parents=True, exist_ok=True)
            target.copy.fetch(name, copy)
        if at_risk is None:
            homes = {set_aside_path(place, digest(held))}
        else:
            kept = (record for record in at_risk if record.matches(held, thorough=True))
            homes = {set_aside_path(record.path, record.sha256) for record in kept}
        for home in homes:
            whole = target.copy.replacing(home, ()) if held.is_dir() else contextlib.nullcontext()
            with whole:
                for name in names:
                    rest = name.removeprefix(place)
                    fill = partial(shutil.copyfile, f"{held}{rest}")
                    target.copy.store(home + rest, fill, target.files[name].modified_ns)
