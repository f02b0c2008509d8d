"""Deciding, from the file format, which of a trial's files to copy and in what order."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field

from skelly.errors import SkellyError
from skelly.folder import labels, media
from skelly.folder.checkpoints import records
from skelly.folder.checkpoints.inherited import is_inherited
from skelly.folder.checkpoints.records import CheckpointRecord
from skelly.folder.journal import Journal
from skelly.folder.kinds import Kind, checkpoint_place, copy_order, kind_of, lies_in, places_of
from skelly.folder.names import BEST_CHECKPOINT, HEARTBEAT, TRIAL_FILE
from skelly.folder.trial_dir import parse_beat
from skelly.remote.snapshot import UNFINISHED, Snapshot

_COMPARED_TAIL_BYTES = 2**12
# Every trial has this file. Two copies that give it one time have kept their files' times.
_WITNESS = Journal(1).name
_ADDED_WHOLE = (
    Kind.ARTIFACT,
    Kind.MEDIA,
    Kind.REPLACEMENT,
    Kind.CORRECTION,
    Kind.NOTE,
    Kind.ALERT,
    Kind.SCORE,
)


class Diverged(SkellyError):
    """Each copy of a trial holds work that the other lacks."""

    def __init__(self, how: str) -> None:
        super().__init__(f"It has diverged, so it is left alone: {how}.", kind="diverged")


@dataclass
class SyncPlan:
    """What one trial needs, in the order of these attributes.

    Attributes:
        set_aside: What is kept before it is overwritten: a path if it holds the weights of one of
            these checkpoints, or with None, a finished trial's artifact whatever it holds.
        stale: The target's files in a checkpoint's folder that the source has written anew.
        send: The files to copy, in order.
        whole: skelly's checkpoints among those that are folders on either side, each with the
            target's files that it loses. Each is replaced as one, and none has `stale` files.
        retime: Files found equal by reading them, with the time that spares the next sync that.
        record: The new `trial.json`, if it changes.
        is_behind: Whether the target has something newer, which stays.
        undecided: Files that differ with nothing to show which is newer. Both versions stay.
        names_conflict: Whether the same is true of the trial's name.
    """

    set_aside: dict[str, list[CheckpointRecord] | None] = field(default_factory=dict)
    stale: list[str] = field(default_factory=list)
    send: list[str] = field(default_factory=list)
    whole: dict[str, list[str]] = field(default_factory=dict)
    retime: dict[str, int] = field(default_factory=dict)
    record: bytes | None = None
    is_behind: bool = False
    undecided: list[str] = field(default_factory=list)
    names_conflict: bool = False


def make_plan(source: Snapshot, target: Snapshot) -> SyncPlan:
    """Compare two copies of a trial. Raises `Diverged` if neither follows from the other."""
    return _Planner(source, target).make()


class _Planner:
    def __init__(self, source: Snapshot, target: Snapshot) -> None:
        self._source, self._target = source, target
        self._lead = _lead_of(source, target)
        self._plan = SyncPlan(is_behind=self._lead < 0)
        ours, theirs = source.files.get(_WITNESS), target.files.get(_WITNESS)
        self._times_compare = bool(ours and ours.modified_ns and ours == theirs)
        # It may read both files whole.
        self._is_same = functools.cache(lambda name: source.has_same(name, target))

    def make(self) -> SyncPlan:
        plan, names = self._plan, self._source.files.keys() - {TRIAL_FILE}
        if self._lead < 0:
            names = set(filter(_is_added_afterwards, names))
        else:
            decided = self._plan_new_checkpoints()
            names = {name for name in names if not lies_in(name, decided)}
        plan.send += filter(self._is_wanted, sorted(names))
        self._mend_best()
        self._keep_folders_whole()
        plan.send.sort(key=copy_order)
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
        newest = [_last_written(side) for side in (source, target)]
        best = BEST_CHECKPOINT
        ours, theirs = _corrections(source), _corrections(target)
        if (ours or theirs) and best in occupied and not _latest_at(source, best):
            # The files' times say nothing here: a correction often makes an older one the best.
            if ours >= theirs and (self._lead or newest[0] >= newest[1]) and self._differs(best):
                self._spare_abandoned_best()
                self._replace(best)
            return {*taken, best}
        if best in latest or best not in occupied or not (self._lead or newest[0] != newest[1]):
            return set(taken)
        if (self._lead or newest[0] > newest[1]) and self._differs(best):
            self._spare_abandoned_best()
            self._replace(best)
        return {*taken, best}

    def _keep_folders_whole(self) -> None:
        source, target, plan = self._source, self._target, self._plan
        for place in {*filter(None, map(checkpoint_place, plan.send))}:
            ours, theirs = source.files_in(place), target.files_in(place)
            if {*ours, *theirs} == {place} or _is_scripts_own(source, place):
                continue
            # One shard must not come from this best, and the next from that.
            if place == BEST_CHECKPOINT:
                self._replace(place)
            plan.send = list(dict.fromkeys(plan.send))
            going = {*plan.send, *plan.stale}
            plan.whole[place] = [name for name in theirs if name in going]
            plan.stale = [name for name in plan.stale if not lies_in(name, [place])]

    def _differs(self, place: str) -> bool:
        return not all(map(self._is_same, self._source.files_in(place)))

    def _replace(self, place: str) -> None:
        names = self._source.files_in(place)
        self._plan.send += [name for name in names if not self._is_same(name)]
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
            self._plan.set_aside.setdefault(theirs.path, [theirs])
        return True

    def _still_counts(self, file: str) -> bool:
        """Say whether the source's newest checkpoint follows from one of the target's."""
        source = self._source
        attempt, _ = records.order_of(source.record_files[0])
        attempts = source.record.attempts if source.record else []
        kept = next((each.kept for each in attempts if each.number == attempt), None)
        is_kept = kept is not None and file.rpartition("/")[2] in kept["checkpoints"]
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
        kind = kind_of(name)
        if kind is Kind.HEARTBEAT:
            return source.is_unfinished and (theirs is None or _beat(source) > _beat(target))
        lead = source.replacements.time_of(name) - target.replacements.time_of(name)
        if theirs is None:
            return lead >= 0
        if kind is Kind.ALERT:  # The same name is the same news, whichever copy heard it first.
            return False
        if kind is Kind.MEDIA:  # The same name is the same content, unless one copy is damaged.
            is_damaged = ours.size != theirs.size
            return is_damaged and media.is_name_for(name.rpartition("/")[2], source.copy.read(name))
        if kind.grows:
            plan.is_behind |= ours.size < theirs.size
            return ours.size > theirs.size
        if kind is Kind.CHECKPOINT:
            return ours.size != theirs.size and self._mends(name)
        if ours.size == theirs.size and is_inherited(name):  # As a link, it has another's time.
            return False
        if self._is_same(name):
            self._retime(name)
            return False
        if kind in (Kind.CHECKPOINT_RECORD, Kind.REPLACEMENT, Kind.OTHER_RECORD):
            raise Diverged(f"each side wrote its own {name}")
        if kind is Kind.ARTIFACT and not target.is_unfinished:
            lead = self._lead_in_artifact(name, lead)
            plan.set_aside |= {name: None} if lead > 0 else {}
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
        return record is not None and self._source.size_of(record) == record.size

    def _mend_best(self) -> None:
        """Where `best.ckpt` is a link to a file that is being mended, it has the same damage."""
        ours, theirs, plan = self._source.files, self._target.files, self._plan
        for name in [n for n in plan.send if n in theirs and kind_of(n) is Kind.CHECKPOINT]:
            best = BEST_CHECKPOINT + name.removeprefix(checkpoint_place(name) or "")
            is_shared = theirs.get(best) == theirs[name] and theirs[name].size != ours[name].size
            if is_shared and ours.get(best) == ours[name] and best not in plan.send:
                plan.send.append(best)
                plan.undecided = [each for each in plan.undecided if each != best]

    def _lead_in_time(self, name: str) -> int:
        """Return how much later the source's file was written, or 0 if their times mean nothing."""
        ours, theirs = (side.files.get(name, (0, None))[1] for side in (self._source, self._target))
        return ours - theirs if self._times_compare and ours and theirs else 0

    def _retime(self, name: str) -> None:
        ours, theirs = self._source.files[name].modified_ns, self._target.files[name].modified_ns
        if ours and ours > (theirs or 0):
            self._plan.retime[name] = ours

    def _new_record(self) -> bytes | None:
        """Return the target's next `trial.json`. Either side's additions and edits survive."""
        source, target = self._source, self._target
        if source.record is None or target.record is None:
            return source.text
        is_leading = (self._lead or self._lead_in_time(TRIAL_FILE)) > 0
        merged = labels.merged(target.record, source.record, is_incoming_newer=is_leading)
        self._plan.names_conflict = labels.names_conflict(target.record, source.record)
        is_renamed = source.record.name not in (None, merged.name) and not self._plan.names_conflict
        self._plan.is_behind |= is_renamed or not set(source.record.tags) <= set(merged.tags)
        if merged == target.record:
            return None
        return source.text if merged == source.record else merged.encode()


def _lead_of(source: Snapshot, target: Snapshot) -> int:
    """Return 1 if the source has got further, -1 if the target has, and 0 if they are level."""
    _check_journals(source, target)
    ours, theirs = _advantage(source, target), _advantage(target, source)
    if ours and theirs:
        raise Diverged(f"the source has {ours}, and the target has {theirs}")
    if ours or theirs:
        return 1 if ours else -1
    # Being taken for dead is a guess, so it counts only where nothing else does.
    here, there = (bool(s.record and s.record.status == "dead") for s in (source, target))
    return here - there


def _advantage(one: Snapshot, other: Snapshot) -> str | None:
    """Name something that shows one copy to have got further than the other."""
    others = {a.number: a for a in other.record.attempts} if other.record else {}
    for attempt in one.record.attempts if one.record else []:
        number, twin = attempt.number, others.get(attempt.number)
        if twin is None or twin.started_at != attempt.started_at:
            return f"its own attempt {number}"
        if attempt.status not in UNFINISHED and twin.status != attempt.status:
            return f"attempt {number} as {attempt.status}"
        if attempt.kept is not None and twin.kept is None:
            return f"a checkpoint restored in attempt {number}"
    for name, file in one.files.items():
        journal = Journal.from_name(name)
        # Rows added by `reopen` have a journal of their own, so both sides can add some.
        is_trainers = journal and kind_of(name).grows and not journal.is_reopened
        if is_trainers and file.size > other.files.get(name, (0,))[0]:
            return f"more rows in {name}"
    return None


def _check_journals(source: Snapshot, target: Snapshot) -> None:
    shared = source.files.keys() & target.files.keys()
    for name in (name for name in shared if kind_of(name) is Kind.JOURNAL):
        end = min(source.files[name].size, target.files[name].size)
        start = max(0, end - _COMPARED_TAIL_BYTES)
        if end and source.copy.read(name, start, end) != target.copy.read(name, start, end):
            raise Diverged(f"each side has its own rows in {name}")


def _last_written(side: Snapshot) -> list[tuple[int, int]]:
    """Return what rises with each record that is added, for a new checkpoint or an old one."""
    orders = [*map(records.order_of, side.record_files)]
    repeats = [number for _, number in orders if number >= records.FIRST_REPEAT]
    saves = [order for order in orders if order[1] < records.FIRST_REPEAT]
    return [max(saves, default=(0, 0)), (0, max(repeats, default=0))]


def _latest_at(side: Snapshot, name: str) -> CheckpointRecord | None:
    """Return the newest checkpoint that a file is, or is a part of."""
    return next((r for r in side.checkpoints() if lies_in(name, [r.path])), None)


def _is_scripts_own(side: Snapshot, place: str) -> bool:
    record = _latest_at(side, place)
    return record is not None and record.registered


def _corrections(side: Snapshot) -> set[str]:
    return {name for name in side.files if kind_of(name) is Kind.CORRECTION}


def _is_added_afterwards(name: str) -> bool:
    """Say whether a copy that is behind in training may still have something new in a file."""
    journal = Journal.from_name(name)
    return kind_of(name) in _ADDED_WHOLE or (journal is not None and journal.is_reopened)


def _beat(snapshot: Snapshot) -> float:
    try:
        return parse_beat(snapshot.copy.read(HEARTBEAT))
    except FileNotFoundError:
        return 0.0
