"""Copying what is newer from one project to another."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Literal
from urllib.request import url2pathname

from skelly.base import files
from skelly.base.text import first_few
from skelly.errors import SkellyError, UsageError
from skelly.folder.names import DEFAULTS, SET_ASIDE, TRIAL_FILE, TRIALS
from skelly.remote.disk import Disk
from skelly.remote.planning import make_plan
from skelly.remote.relatives import Relatives
from skelly.remote.side import Side
from skelly.remote.snapshot import Snapshot
from skelly.remote.storage import Storage
from skelly.remote.transfer import Transfer

_TRIALS_AT_ONCE = 8


@dataclass
class SyncOutcome:
    """What a sync did, or would do, to one trial.

    Attributes:
        sent: The bytes that crossed for each copied file, by name. They are 0 for a `best.ckpt`
            or a fork's parent's checkpoint that the target makes from a copy of its own.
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
    turns = {trial_id: threading.Lock() for trial_id in trial_ids}
    outcomes: dict[str, SyncOutcome] = {}

    def copy(trial_id: str) -> SyncOutcome:
        """A fork asks for its parent, whose own turn may have come or not."""
        with turns[trial_id]:
            if trial_id not in outcomes:
                outcomes[trial_id] = sync_trial(
                    source, target, trial_id, dry_run=dry_run, stop=stop, relatives=relatives
                )
        return outcomes[trial_id]

    relatives = Relatives(
        source, target, dry_run=dry_run, bring=lambda each: copy(each).sent if each in turns else ()
    )
    with ThreadPoolExecutor(_TRIALS_AT_ONCE) as pool:
        try:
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
    relatives: Relatives | None = None,
) -> SyncOutcome:
    """Bring one trial up to date in the target, giving up between files once `stop` is set."""
    outcome = SyncOutcome(trial_id)
    relatives = relatives or Relatives(source, target, dry_run=dry_run)
    try:
        # The target first: if it were read second, it could seem ahead of a running source.
        with Snapshot.take(target, trial_id) as theirs:
            sent = None if dry_run else theirs.files
            with Snapshot.take(source, trial_id, to_send_to=sent) as ours:
                _bring_up_to_date(ours, theirs, outcome, relatives, dry_run=dry_run, stop=stop)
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
    relatives: Relatives,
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
    with relatives.lending(outcome.trial_id, ours, plan.send) as loans:
        if dry_run:
            outcome.sent = Transfer(plan, ours, theirs, {}, stop, loans).sizes()
            outcome.sent |= {TRIAL_FILE: len(plan.record)} if plan.record else {}
        elif plan.send or plan.record or plan.retime:
            transfer = Transfer(plan, ours, theirs, outcome.sent, stop, loans)
            transfer.carry_out()
            outcome.note = outcome.note or transfer.note
    if plan.undecided:
        outcome.problem = SkellyError(
            f"The two sides differ in {first_few(plan.undecided, 1)}, and nothing "
            "shows which is newer, so each keeps its own. Delete the version that you do not "
            "want, then sync to that side.",
            kind="diverged",
        )
