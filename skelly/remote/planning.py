"""Deciding, from the file format, which of a trial's files to copy and in what order."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from skelly.folder import checkpoint_records as records
from skelly.folder import replacements
from skelly.folder.checkpoint_records import CheckpointRecord
from skelly.folder.journal import Journal
from skelly.folder.kinds import lies_in, places_of
from skelly.folder.names import ARTIFACTS, BEST_CHECKPOINT, HEARTBEAT, RECORDS, TRIAL_FILE
from skelly.remote.lead import Diverged, lead_of
from skelly.remote.snapshot import Snapshot

_LOG = re.compile(r"log(\.[^/]+)?\.txt|machine(\.\d+)?\.jsonl")
_RECORDS = f"{RECORDS}/"
# Every trial has this file. Two copies that give it one time have kept their files' times.
_WITNESS = Journal(1).name


@dataclass
class Plan:
    """What one trial needs, in the order of these attributes.

    Attributes:
        set_aside: By path, the checkpoints whose weights must be kept if the target has them there.
        spared: Artifacts of a finished trial, whose earlier version is kept.
        stale: The target's files in a checkpoint's folder that the source has written anew.
        send: The files to copy, in order.
        retime: Files found equal by reading them, with the time that spares the next sync that.
        record: The new `trial.json`, if it changes.
        is_behind: Whether the target has something newer, which stays.
        undecided: Files that differ with nothing to show which is newer. Both versions stay.
    """

    set_aside: dict[str, list[CheckpointRecord]] = field(default_factory=dict)
    spared: list[str] = field(default_factory=list)
    stale: list[str] = field(default_factory=list)
    send: list[str] = field(default_factory=list)
    retime: dict[str, int] = field(default_factory=dict)
    record: bytes | None = None
    is_behind: bool = False
    undecided: list[str] = field(default_factory=list)


def make_plan(source: Snapshot, target: Snapshot) -> Plan:
    """Compare two copies of a trial. Raises `Diverged` if neither follows from the other."""
    return _Planner(source, target).make()


class _Planner:
    def __init__(self, source: Snapshot, target: Snapshot) -> None:
        self._source, self._target = source, target
        self._lead = lead_of(source, target)
        self._plan = Plan(is_behind=self._lead < 0)
        ours, theirs = source.files.get(_WITNESS), target.files.get(_WITNESS)
        self._times_compare = bool(ours and ours.modified_ns and ours == theirs)

    def make(self) -> Plan:
        plan, names = self._plan, self._source.files.keys() - {TRIAL_FILE}
        if self._lead < 0:
            names = set(filter(_is_added_by_reopen, names))
        else:
            decided = self._plan_new_checkpoints()
            names = {name for name in names if not lies_in(name, decided)}
        for name in sorted(names):
            if self._is_wanted(name):
                plan.send.append(name)
        plan.send.sort(key=_sending_order)
        plan.record = self._new_record()
        # The witness's time vouches for all the others', so it follows only a complete sync.
        if plan.is_behind or plan.undecided:
            plan.retime.clear()
        elif _WITNESS in names and _WITNESS in self._target.files and _WITNESS not in plan.send:
            self._retime(_WITNESS)
        return plan

    def _plan_new_checkpoints(self) -> set[str]:
        """Plan the checkpoints that the target lacks, each as a whole; return their paths."""
        source, target = self._source, self._target
        new = source.checkpoints(source.files.keys() - target.files.keys())
        latest = {record.path: record for record in reversed(list(new))}
        occupied = {place for name in target.files for place in places_of(name)}
        taken = {path: record for path, record in latest.items() if path in occupied}
        for path, record in taken.items():
            later = _latest_at(source, path) or record
            if self._differs(path) and self._may_replace(later):
                self._replace(path)
        newest = [[*map(records.order_of, side.record_files[:1])] for side in (source, target)]
        best = BEST_CHECKPOINT
        if best in latest or best not in occupied or not (self._lead or newest[0] != newest[1]):
            return set(taken)
        if (self._lead or newest[0] > newest[1]) and self._differs(best):
            self._spare_abandoned_best()
            self._replace(best)
        return {*taken, best}

    def _differs(self, place: str) -> bool:
        names = self._source.files_in(place)
        return not all(self._source.has_same(name, self._target) for name in names)

    def _replace(self, place: str) -> None:
        names = self._source.files_in(place)
        self._plan.send += [name for name in names if not self._source.has_same(name, self._target)]
        self._plan.stale += sorted(set(self._target.files_in(place)).difference(names))

    def _may_replace(self, ours: CheckpointRecord) -> bool:
        """Say whether a checkpoint's path is the source's to fill, and spare what was there."""
        theirs = _latest_at(self._target, ours.path)
        if theirs is None:
            return True
        if theirs.order > ours.order:
            self._plan.is_behind = True
            return False
        # A script that writes over its own last checkpoint means to.
        if not (theirs.registered and theirs != ours and self._still_counts(theirs.file)):
            self._plan.set_aside[theirs.path] = [theirs]
        return True

    def _still_counts(self, file: str) -> bool:
        """Say whether the source's newest checkpoint follows from one of the target's."""
        source = self._source
        attempt, _ = records.order_of(source.record_files[0])
        attempts = source.record.attempts if source.record else []
        kept = next((each.kept for each in attempts if each.number == attempt), None)
        is_kept = kept is not None and file.removeprefix(_RECORDS) in kept["checkpoints"]
        return is_kept or records.order_of(file)[0] == attempt

    def _spare_abandoned_best(self) -> None:
        """`best.ckpt` may be all that is left of a file that its script wrote over."""
        theirs = self._target.record_files
        if self._source.record_files and theirs and not self._still_counts(theirs[0]):
            abandoned = self._target.checkpoints({f for f in theirs if not self._still_counts(f)})
            if at_risk := [record for record in abandoned if record.registered and record.monitor]:
                self._plan.set_aside[BEST_CHECKPOINT] = at_risk

    def _is_wanted(self, name: str) -> bool:
        source, target, plan = self._source, self._target, self._plan
        ours, theirs = source.files[name], target.files.get(name)
        if name == HEARTBEAT:
            return source.is_unfinished and (theirs is None or _beat(source) > _beat(target))
        lead = source.replacements.time_of(name) - target.replacements.time_of(name)
        if theirs is None:
            return lead >= 0
        if Journal.from_name(name) or _LOG.fullmatch(name):
            plan.is_behind |= ours.size < theirs.size
            return ours.size > theirs.size
        if records.is_own_file(name):
            return ours.size != theirs.size and self._mends(name)
        if source.has_same(name, target):
            self._retime(name)
            return False
        if name.startswith(_RECORDS):
            raise Diverged(f"each side wrote its own {name}")
        is_artifact = name.startswith(f"{ARTIFACTS}/")
        if is_artifact and not target.is_unfinished:
            lead = self._lead_in_artifact(name, lead)
            plan.spared += [name] if lead > 0 else []
        else:
            lead = lead or self._lead or self._lead_in_time(name)
        plan.is_behind |= lead < 0
        plan.undecided += [] if lead or self._lead < 0 else [name]
        checkpoint = _latest_at(source, name) if lead > 0 else None
        return lead > 0 and (checkpoint is None or self._may_replace(checkpoint))

    def _lead_in_artifact(self, name: str, lead_in_notes: int) -> int:
        """A finished trial's artifact may have been corrected, however far the other has got."""
        in_time = self._lead_in_time(name)
        if not lead_in_notes:
            return in_time
        # The other side may have been edited since, with no note.
        return lead_in_notes if in_time * lead_in_notes >= 0 else 0

    def _mends(self, name: str) -> bool:
        """Say whether the source has a checkpoint whole that is damaged in the target."""
        record = _latest_at(self._target, name)
        size = record and record.size
        return self._source.files[name].size == size

    def _lead_in_time(self, name: str) -> int:
        """Return how much later the source's file was written, or 0 if their times mean nothing."""
        ours, theirs = (side.files.get(name, (0, None))[1] for side in (self._source, self._target))
        return ours - theirs if self._times_compare and ours and theirs else 0

    def _retime(self, name: str) -> None:
        ours, theirs = self._source.files[name].modified_ns, self._target.files[name].modified_ns
        if ours and ours > (theirs or 0):
            self._plan.retime[name] = ours

    def _new_record(self) -> bytes | None:
        """Return the target's next `trial.json`. What either side added survives."""
        source, target = self._source, self._target
        if source.record is None or target.record is None:
            return source.text
        first, second = source.record, target.record
        if (self._lead or self._lead_in_time(TRIAL_FILE)) <= 0:
            first, second = second, first
            self._plan.is_behind |= second.name not in (None, first.name or second.name)
        merged = first.copy()
        merged.tags = list(dict.fromkeys([*target.record.tags, *source.record.tags]))
        merged.name = first.name or second.name
        given = second.params if second.given_params is None else second.given_params
        known = first.params.keys() | given.keys()
        if added := {name: value for name, value in second.params.items() if name not in known}:
            merged.params = first.params | added
            if first.given_params is None:
                merged.given_params = first.params
        merged.monitors = first.monitors | second.monitors | first.monitors
        if merged == target.record:
            return None
        return source.text if merged == source.record else merged.encode()


def _latest_at(side: Snapshot, name: str) -> CheckpointRecord | None:
    """Return the newest checkpoint that a file is, or is a part of."""
    return next((r for r in side.checkpoints() if lies_in(name, [r.path])), None)


def _is_added_by_reopen(name: str) -> bool:
    """Say whether a copy that is behind in training may still have something new in a file."""
    journal = Journal.from_name(name)
    is_artifact = name.startswith(f"{ARTIFACTS}/") or replacements.is_note(name)
    return is_artifact or (journal is not None and journal.is_reopened)


def _sending_order(name: str) -> tuple[bool, bool, bool, bool, str]:
    """Files come before what vouches for them, and `best.ckpt` after what it may stand in for."""
    is_best = name.partition("/")[0] == BEST_CHECKPOINT
    is_journal = Journal.from_name(name) is not None
    return name == HEARTBEAT, name.startswith(_RECORDS), is_journal, is_best, name


def _beat(snapshot: Snapshot) -> float:
    try:
        return float(snapshot.copy.read(HEARTBEAT))
    except (FileNotFoundError, ValueError):
        return 0.0
