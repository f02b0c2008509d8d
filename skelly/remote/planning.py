"""Deciding, from the file format, which of a trial's files to copy and in what order."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from skelly import paths
from skelly.errors import SkellyError
from skelly.remote.side import File, TrialCopy
from skelly.store.journal import Journal
from skelly.store.trial_file import TrialRecord, encode_record, parse_record

_OWN_CHECKPOINT = re.compile(rf"{paths.CHECKPOINTS}/-?\d+(-\d+)?\.ckpt")
_LOG = re.compile(r"log(\.[^/]+)?\.txt|machine(\.\d+)?\.jsonl")
_RECORDS = f"{paths.RECORDS}/"
_COMPARED_TAIL_BYTES = 2**12
_CHUNK_BYTES = 2**24
_UNFINISHED = ("running", "dead")


class Diverged(SkellyError):
    """Each copy of a trial holds work that the other lacks."""


@dataclass
class Snapshot:
    """A copy of a trial at one moment. `text` is its `trial.json`."""

    copy: TrialCopy
    text: bytes | None
    record: TrialRecord | None
    files: dict[str, File]

    @classmethod
    def take(cls, copy: TrialCopy, label: str) -> Snapshot:
        """Read the record first, so that it never claims more than the listed files hold."""
        text = record_text(copy)
        record = None if text is None else parse_record(text, f"{label}/{paths.TRIAL_FILE}")
        files = copy.files()
        if record and record["status"] == "running":
            # Likewise, a checkpoint's record must be older than the look at its file and rows.
            later = copy.files().items()
            files = {n: file for n, file in later if n in files or not n.startswith(_RECORDS)}
        return cls(copy, text, record, files)


@dataclass
class Plan:
    """What one trial needs.

    Attributes:
        send: The files to copy, in order.
        record: The new `trial.json`, to be written after them, if it changes.
        retime: Files found equal by reading them, with the time that spares the next sync that.
        is_behind: Whether the target has something newer, which stays.
    """

    send: list[str] = field(default_factory=list)
    record: bytes | None = None
    retime: dict[str, int] = field(default_factory=dict)
    is_behind: bool = False


def record_text(copy: TrialCopy) -> bytes | None:
    """Return a copy's `trial.json`, if it has one."""
    try:
        return copy.read(paths.TRIAL_FILE)
    except FileNotFoundError:
        return None


def make_plan(source: Snapshot, target: Snapshot) -> Plan:
    """Compare two copies of a trial. Raises `Diverged` if neither follows from the other."""
    lead = _lead(source, target)
    if lead < 0:
        return Plan(is_behind=True)
    plan = Plan()
    has_new_records = any(n.startswith(_RECORDS) for n in source.files.keys() - target.files.keys())
    for name in sorted(source.files.keys() - {paths.TRIAL_FILE}, key=_sending_order):
        ours, theirs = source.files[name], target.files.get(name)
        if name == paths.HEARTBEAT and source.record and source.record["status"] not in _UNFINISHED:
            continue
        if theirs is None:
            plan.send.append(name)
        elif name == paths.HEARTBEAT:
            plan.send += [name] if _beat(source) > _beat(target) else []
        elif Journal.from_name(name) or _LOG.fullmatch(name):
            plan.send += [name] if ours.size > theirs.size else []
            plan.is_behind |= ours.size < theirs.size
        elif ours.size == theirs.size and _OWN_CHECKPOINT.fullmatch(name) and not has_new_records:
            continue
        elif _same(name, source, target):
            if ours.modified_ns and ours.modified_ns > (theirs.modified_ns or 0):
                plan.retime[name] = ours.modified_ns
        elif name.startswith(_RECORDS):
            raise Diverged(f"each side wrote its own {name}")
        elif lead > 0 or _is_later(ours, theirs):
            plan.send.append(name)
        elif _is_later(theirs, ours):
            plan.is_behind = True
        else:
            raise Diverged(f"{name} differs, and nothing shows which is newer")
    plan.record = _new_record(source, target, is_ahead=lead > 0)
    return plan


def _sending_order(name: str) -> tuple[bool, bool, bool, bool, str]:
    """Files come before what vouches for them, and `best.ckpt` after what it may stand in for."""
    is_best = name.partition("/")[0] == paths.BEST_CHECKPOINT
    is_journal = Journal.from_name(name) is not None
    return name == paths.HEARTBEAT, name.startswith(_RECORDS), is_journal, is_best, name


def _lead(source: Snapshot, target: Snapshot) -> int:
    """Return 1 if the source has got further, -1 if the target has, and 0 if they are level."""
    _check_journals(source, target)
    ours, theirs = _advantage(source, target), _advantage(target, source)
    if ours and theirs:
        raise Diverged(f"the source has {ours}, and the target has {theirs}")
    if ours or theirs:
        return 1 if ours else -1
    # Being taken for dead is a guess, so it counts only where nothing else does.
    here, there = (bool(s.record and s.record["status"] == "dead") for s in (source, target))
    return here - there


def _advantage(one: Snapshot, other: Snapshot) -> str | None:
    """Name something that shows one copy to have got further than the other."""
    others = {a["number"]: a for a in other.record["attempts"]} if other.record else {}
    for attempt in one.record["attempts"] if one.record else []:
        number, twin = attempt["number"], others.get(attempt["number"])
        if twin is None or twin["started_at"] != attempt["started_at"]:
            return f"its own attempt {number}"
        if attempt["status"] not in _UNFINISHED and twin["status"] != attempt["status"]:
            return f"attempt {number} as {attempt['status']}"
    for name, file in one.files.items():
        journal = Journal.from_name(name)
        # Rows added by `reopen` have a journal of their own, so both sides can add some.
        if journal and not journal.is_reopened and file.size > other.files.get(name, (0,))[0]:
            return f"more rows in {name}"
    return None


def _check_journals(source: Snapshot, target: Snapshot) -> None:
    for name in filter(Journal.from_name, source.files.keys() & target.files.keys()):
        end = min(source.files[name].size, target.files[name].size)
        start = max(0, end - _COMPARED_TAIL_BYTES)
        if end and source.copy.read(name, start, end) != target.copy.read(name, start, end):
            raise Diverged(f"each side has its own rows in {name}")


def _same(name: str, source: Snapshot, target: Snapshot) -> bool:
    ours, theirs = source.files[name], target.files[name]
    if ours.size != theirs.size:
        return False
    if ours.modified_ns and ours == theirs:
        return True
    ranges = ((at, min(at + _CHUNK_BYTES, ours.size)) for at in range(0, ours.size, _CHUNK_BYTES))
    return all(source.copy.read(name, *part) == target.copy.read(name, *part) for part in ranges)


def _beat(snapshot: Snapshot) -> float:
    try:
        return float(snapshot.copy.read(paths.HEARTBEAT))
    except (FileNotFoundError, ValueError):
        return 0.0


def _is_later(one: File | None, other: File | None) -> bool:
    first, second = (file.modified_ns if file else None for file in (one, other))
    return first is not None and second is not None and first > second


def _new_record(source: Snapshot, target: Snapshot, *, is_ahead: bool) -> bytes | None:
    """Return the target's next `trial.json`. Labels given on either side survive."""
    if source.record is None or target.record is None:
        return source.text
    is_later = _is_later(source.files.get(paths.TRIAL_FILE), target.files.get(paths.TRIAL_FILE))
    first, second = source.record, target.record
    if not (is_ahead or is_later):
        first, second = second, first
    merged = first.copy()
    merged["tags"] = list(dict.fromkeys([*target.record["tags"], *source.record["tags"]]))
    merged["name"] = first["name"] or second["name"]
    if merged == target.record:
        return None
    if merged == source.record:
        return source.text
    return encode_record(merged)
