"""Which of two copies of a trial has got further, by what their files hold."""

from __future__ import annotations

from skelly.errors import SkellyError
from skelly.folder.journal import Journal
from skelly.remote.snapshot import UNFINISHED, Snapshot

_COMPARED_TAIL_BYTES = 2**12


class Diverged(SkellyError):
    """Each copy of a trial holds work that the other lacks."""


def lead_of(source: Snapshot, target: Snapshot) -> int:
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
        if journal and not journal.is_reopened and file.size > other.files.get(name, (0,))[0]:
            return f"more rows in {name}"
    return None


def _check_journals(source: Snapshot, target: Snapshot) -> None:
    for name in filter(Journal.from_name, source.files.keys() & target.files.keys()):
        end = min(source.files[name].size, target.files[name].size)
        start = max(0, end - _COMPARED_TAIL_BYTES)
        if end and source.copy.read(name, start, end) != target.copy.read(name, start, end):
            raise Diverged(f"each side has its own rows in {name}")
