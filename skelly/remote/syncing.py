"""Copying what is newer from one project to another."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import tempfile
import threading
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal
from urllib.request import url2pathname

from skelly.base import files
from skelly.base.text import first_few
from skelly.errors import SkellyError, UsageError
from skelly.folder.checkpoints.records import CheckpointRecord, digest, set_aside_path
from skelly.folder.kinds import Kind, kind_of
from skelly.folder.names import DEFAULTS, SET_ASIDE, TRIAL_FILE, TRIALS
from skelly.remote.disk import Disk
from skelly.remote.planning import SyncPlan, make_plan
from skelly.remote.side import Side
from skelly.remote.snapshot import Snapshot, record_text
from skelly.remote.storage import Storage

_TRIALS_AT_ONCE = 8


@dataclass
class SyncOutcome:
    """What a sync did, or would do, to one trial.

    Attributes:
        sent: The size of each copied file, by name.
        note: Why something was left as it was, where that is no fault.
        problem: Why the trial could not be brought up to date.
    """

    trial_id: str
    sent: dict[str, int] = field(default_factory=dict)
    note: str | None = None
    problem: SkellyError | None = None


@dataclass
class DefaultsOutcome:
    """What a sync did, or would do, with the source's `skelly.toml`, if it has one.

    Attributes:
        note: What to tell the user, unless there was nothing to do.
    """

    state: Literal["copied", "same", "differs", "skipped"] | None = None
    note: str | None = None


def open_side(place: str) -> Side:
    """Return the project in a folder or at a URL."""
    if not place.strip():
        raise UsageError("Give a folder or a URL such as s3://bucket/path, not an empty name.")
    protocol, is_url, rest = place.partition("://")
    if is_url and protocol.lower() not in ("file", "local"):
        return Storage(place)
    if place.lower().startswith(("s3:", "gs:", "s3//", "gs//")):
        raise UsageError(f"A URL has two slashes after its colon, as in {place[:2]}://bucket/path.")
    if is_url and protocol.lower() == "file":
        rest = url2pathname(re.sub(r"^localhost(?=/)", "", rest))
    return Disk(files.absolute(rest if is_url else place))


def sync(
    source: Side,
    target: Side,
    *,
    dry_run: bool = False,
    on_progress: Callable[[int, int], None] = lambda *_: None,
) -> Generator[SyncOutcome, None, None]:
    """Bring each of the source's trials up to date in the target, yielding them in order."""
    if _address(source) == _address(target):
        raise UsageError(
            f"{source} is both the source and the target. Name two projects.", kind="conflict"
        )
    trial_ids = source.trial_ids()
    if not trial_ids:
        raise SkellyError(
            f"There are no trials in {source}. The source comes first, and is a project: the "
            f"folder that holds {TRIALS}/.",
            kind="no_project",
        )
    target.trial_ids()  # A missing bucket is one message, not one for each trial.
    stop = threading.Event()
    with ThreadPoolExecutor(_TRIALS_AT_ONCE) as pool:
        try:
            copy = partial(sync_trial, source, target, dry_run=dry_run, stop=stop)
            for done, outcome in enumerate(pool.map(copy, trial_ids), 1):
                yield outcome
                on_progress(done, len(trial_ids))
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)


def sync_defaults(source: Side, target: Side, *, dry_run: bool = False) -> DefaultsOutcome:
    """Copy `skelly.toml` where there is none. A person writes it, so it is never overwritten."""
    try:
        if (ours := source.read_defaults()) is None:
            return DefaultsOutcome()
        if (theirs := target.read_defaults()) is None:
            if not dry_run:
                target.create_defaults(ours)
            verb = "Would copy" if dry_run else "Copied"
            return DefaultsOutcome("copied", f"{verb} {DEFAULTS} to {target}.")
    except (OSError, SkellyError) as error:
        return DefaultsOutcome("skipped", f"{DEFAULTS} is not synced: {error}")
    if ours.splitlines() == theirs.splitlines():  # An editor on Windows changes the line ends.
        return DefaultsOutcome("same")
    return DefaultsOutcome(
        "differs",
        f"{DEFAULTS} differs in {source} and {target}, so their reports may differ. Each keeps "
        "its own. Delete the one that you do not want, then sync to that side.",
    )


def _address(side: Side) -> str:
    return str(side.project.path.resolve() if isinstance(side, Disk) else side).rstrip("/")


def sync_trial(
    source: Side,
    target: Side,
    trial_id: str,
    *,
    dry_run: bool = False,
    stop: threading.Event | None = None,
) -> SyncOutcome:
    """Bring one trial up to date in the target, giving up between files once `stop` is set."""
    outcome = SyncOutcome(trial_id)
    try:
        # The target first: if it were read second, it could seem ahead of a running source.
        with Snapshot.take(target, trial_id) as theirs:
            sent = None if dry_run else theirs.files
            with Snapshot.take(source, trial_id, to_send_to=sent) as ours:
                _bring_up_to_date(ours, theirs, outcome, dry_run=dry_run, stop=stop)
    except SkellyError as error:
        outcome.problem = error
    except OSError as error:
        cause = error.strerror or error
        outcome.problem = SkellyError(f"Cannot copy {error.filename or 'it'}: {cause}.", kind="io")
    return outcome


def _bring_up_to_date(
    ours: Snapshot,
    theirs: Snapshot,
    outcome: SyncOutcome,
    *,
    dry_run: bool,
    stop: threading.Event | None,
) -> None:
    if ours.record is None:
        outcome.note = f"it has no {TRIAL_FILE} yet, so it is not copied"
        return
    plan = make_plan(ours, theirs)
    if plan.names_conflict:
        outcome.note = (
            "the two sides name it differently, and nothing shows which name is newer, so each "
            "keeps its own; settle it with `skelly tag --name`"
        )
    elif plan.is_behind:
        outcome.note = "the target has newer data, which stays"
    elif None in plan.set_aside.values():
        outcome.note = f"the earlier version of each replaced artifact is kept in {SET_ASIDE}/"
    if dry_run:
        outcome.sent = {name: ours.files[name].size for name in plan.send}
        outcome.sent |= {TRIAL_FILE: len(plan.record)} if plan.record else {}
    elif plan.send or plan.record or plan.retime:
        _carry_out(plan, ours, theirs, outcome.sent, stop)
    if plan.undecided:
        outcome.problem = SkellyError(
            f"The two sides differ in {first_few(plan.undecided, 1)}, and nothing "
            "shows which is newer, so each keeps its own. Delete the version that you do not "
            "want, then sync to that side.",
            kind="diverged",
        )


def _set_aside(target: Snapshot, place: str, at_risk: list[CheckpointRecord] | None) -> None:
    """Keep what is about to be overwritten. Given records, only if one of them is for it."""
    names = {name: name.removeprefix(place) for name in target.files_in(place)}
    with tempfile.TemporaryDirectory(prefix="skelly-sync-") as scratch:
        held = f"{scratch}/weights"
        for name, rest in names.items():
            Path(held + rest).parent.mkdir(parents=True, exist_ok=True)
            target.copy.fetch(name, Path(held + rest))
        sha256 = digest(Path(held))
        known_as = [place] if at_risk is None else [r.path for r in at_risk if r.sha256 == sha256]
        for home in {set_aside_path(path, sha256) for path in known_as}:
            for name, rest in names.items():
                fill = partial(shutil.copyfile, held + rest)
                target.copy.store(home + rest, fill, target.files[name].modified_ns)


def _carry_out(
    plan: SyncPlan,
    ours: Snapshot,
    theirs: Snapshot,
    sent: dict[str, int],
    stop: threading.Event | None,
) -> None:
    source, target = ours.copy, theirs.copy
    with target.receiving():
        for place, at_risk in plan.set_aside.items():
            _set_aside(theirs, place, at_risk)
        for name in plan.stale:
            target.remove(name)
        for name in plan.send:
            if stop and stop.is_set():
                raise SkellyError("The sync was interrupted.")
            # A checkpoint may be pruned meanwhile. Its record went first, and is skipped too.
            with contextlib.suppress(_Vanished):
                target.store(name, partial(_fetch, ours, name), ours.files[name].modified_ns)
                sent[name] = ours.files[name].size
        for name, modified_ns in plan.retime.items():
            target.set_time(name, modified_ns)
        if record := plan.record:
            listed = ours.files.get(TRIAL_FILE)
            # The listing is later than the text: a newer record's time must not go on this one.
            written_ns = listed.modified_ns if listed and record_text(source) == ours.text else 1
            with target.locked():
                if record_text(target) != theirs.text:
                    raise SkellyError(
                        "It changed in the target meanwhile. Sync again.", kind="busy"
                    )
                target.store(TRIAL_FILE, lambda path: path.write_bytes(record), written_ns)
            sent[TRIAL_FILE] = len(record)


class _Vanished(Exception):
    """A listed file is gone from the source."""


def _fetch(source: Snapshot, name: str, path: Path) -> None:
    try:
        source.copy.fetch(name, path)
    except FileNotFoundError:
        if name in source.copy.files():
            raise
        raise _Vanished from None
    # Cut where it was listed, so that its time is true, and no row is newer than the checkpoints.
    if kind_of(name) is Kind.JOURNAL and path.stat().st_size > source.files[name].size:
        os.truncate(path, source.files[name].size)
