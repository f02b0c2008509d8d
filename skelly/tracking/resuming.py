"""Choosing the trial to resume, and claiming its next attempt."""

from __future__ import annotations

import os
import time
from pathlib import Path
from typing import Any

import orjson

from skelly.base import files
from skelly.base.messages import warn
from skelly.base.text import brief, first_few
from skelly.base.values import decode, encode, same
from skelly.errors import SkellyError, UsageError
from skelly.folder import liveness
from skelly.folder.earlier_forms import Given, warn_of_unsure
from skelly.folder.forks import Start
from skelly.folder.identity import MACHINE_PARAMS, EarlierWork, Match
from skelly.folder.launch import Launch
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import DONE, Attempt, Record, timestamp
from skelly.folder.references import BEST, KEYWORDS, resolve
from skelly.folder.trial_dir import TrialDir
from skelly.tracking import runtime
from skelly.tracking.notices import as_rank_zero
from skelly.tracking.provenance.present import PresentCode

_ABSENT: Any = object()
_CLAIM_WRITE_S = 2.0


class TrialBusy(SkellyError):
    """Another process runs the trial, or is about to."""

    kind = "busy"

    def __init__(self, trial_id: str, record: Record) -> None:
        process = record.latest.process
        where = ""
        if record.status == "running" and process and liveness.is_alive(process) is not False:
            where = f" (process {process['pid']} on {process['host']})"
        super().__init__(
            f"Trial {trial_id} is running{where}, so it cannot be resumed. Stop it first. A trial "
            f"on another machine counts as dead {liveness.STALE_AFTER_S:.0f} s after its last "
            "heartbeat."
        )


def locate(project: ProjectDir, reference: files.StrPath, *, in_block: bool = False) -> TrialDir:
    """Return the trial to resume."""

    def best() -> str:
        # Blocks of skelly 0.1.0 could mean nothing else by the word.
        records = project.records() if in_block else {}
        named = [key for key, record in records.items() if record.name == BEST]
        if len(named) == 1:
            warn(f"Trial {named[0]} is named {BEST!r}, so it is resumed, whichever scored best.")
            return named[0]
        from skelly.postprocess.project import Project

        return Project(project).best().trial_id

    def found() -> str:
        return str(resolve(project, reference, best=best))

    if reference not in KEYWORDS and os.path.isdir(reference):
        return TrialDir(found())
    # What a keyword or a name means changes as rank 0 goes on.
    return TrialDir(as_rank_zero(project, f"trial {os.fspath(reference)} {in_block}", found))


def earlier_trials(
    project: ProjectDir,
    launch: Launch,
    given: Given,
    *,
    fresh_code: bool = False,
    start: Start | None = None,
) -> list[TrialDir]:
    """List the trials that `resume="auto"` takes for this work, newest first."""
    present = PresentCode(launch, given.masked)
    if fresh_code:
        present.require()

    def is_taken(match: Match) -> bool:
        return not same(runtime.taken_for.setdefault(match.trial.path, given.masked), given.masked)

    # No parameter is ignored: the script may be one of a loop over devices.
    earlier = EarlierWork(project, launch, counts=present.is_code_of if fresh_code else None)
    matches = earlier.find(given, launch.dataclasses, is_taken, start)
    matches, edited = present.prefer(matches, earlier.records)
    if edited and any(match.is_done for match in matches):
        warn(
            f"The code has changed since this work was finished: {first_few(edited)}. It still "
            f"counts as done. To run it with the present code, add {present.option}.",
            key="code changed",
        )
    elif edited and (trial := matches[0].trial).status() != "running":
        warn(
            f"The source has changed since trial {trial.id} last ran: {first_few(edited)}. It goes "
            f"on with the new code. To start a new trial after an edit, add {present.option}.",
            key=f"source of {trial.id}",
        )
    return [match.trial for match in matches]


def changes(record: Record, now: Given) -> dict[str, dict[str, Any]]:
    """Return the old and the new value of each parameter that differs from the recorded ones."""
    given = now.restate(record.starting_params()).params
    current = now.restate(decode(record.params)).params
    return {
        name: {**({"from": encode(current[name])} if name in current else {}), "to": encode(value)}
        for name, value in now.masked.items()
        if not same(value, given.get(name, _ABSENT)) and not same(value, current.get(name, _ABSENT))
    }


def refuse_changes(trial_id: str, changed: dict[str, dict[str, Any]], remedy: str) -> None:
    """Raise if the work would change, naming the parameters and how to ask for that."""
    listed = "; ".join(
        f"{name} was {brief(decode(change['from'])) if 'from' in change else 'not set'} and is "
        f"now {brief(decode(change['to']))}"
        for name, change in changed.items()
        if name not in MACHINE_PARAMS
    )
    if listed:
        raise UsageError(
            f"Trial {trial_id} cannot be resumed with other parameters: {listed}. Use the recorded "
            f"values, or add {remedy} to go on with the new ones.",
            kind="changed",
        )


def claim_attempt(
    trial: TrialDir, given: Given, *, allow_changes: bool, unless_done: bool
) -> Record:
    """Add a running attempt to a trial that is not running, and return the new record.

    Args:
        unless_done: Also refuse one that another process has finished since the caller looked.
    """
    with trial.updating() as record:
        status = trial.status()
        if status == "running" or (unless_done and status in DONE):
            raise TrialBusy(trial.id, record)
        changed = changes(record, given)
        if not allow_changes:
            refuse_changes(trial.id, changed, "allow_changes=True")
        attempt = Attempt.new(_claim(trial, record), liveness.this_process())
        if trial.read() != record:
            raise TrialBusy(trial.id, record)
        previous = record.latest
        if previous.status == "running":
            previous.status = "dead"
            previous.ended_at = timestamp(trial.last_active(record))
        attempt.changed_params = changed
        _restate(record, given)
        new_values = {name: change["to"] for name, change in changed.items()}
        record.params |= new_values
        if record.given_params is not None:
            record.given_params |= new_values
        record.add_attempt(attempt)
        trial.beat()
    return record


def _restate(record: Record, given: Given) -> None:
    """Bring the stored parameters up to today's form, so that later comparisons are exact."""
    unsure = given.restate(record.starting_params()).unsure
    warn_of_unsure(record.id, unsure, "It goes on with the values that it is given now.")
    record.params = encode(given.restate(decode(record.params)).params)
    if record.given_params is not None:
        record.given_params = encode(given.restate(record.starting_params()).params)


def _claim(trial: TrialDir, record: Record) -> int:
    """Take the next attempt's number by creating a file, which is exclusive on NFS too."""
    trial.records.mkdir(exist_ok=True)
    number = record.latest.number + 1
    while True:
        claim = trial.claim(number)
        try:
            with open(claim, "xb") as file:
                file.write(orjson.dumps(liveness.this_process()))
        except FileExistsError:
            if _is_held(claim):
                raise TrialBusy(trial.id, record) from None
            number += 1
        else:
            return number


def _is_held(claim: Path) -> bool:
    """Say whether whoever made a claim may still go on to use it."""
    # An empty claim is being written this instant, or its maker was killed in that instant.
    deadline = time.monotonic() + _CLAIM_WRITE_S
    while not (content := claim.read_bytes()) and time.monotonic() < deadline:
        time.sleep(0.05)
    try:
        claimant = orjson.loads(content)
    except ValueError:
        return False
    age_s = time.time() - claim.stat().st_mtime
    if claimant == liveness.this_process():  # A try of ours that failed before it was recorded.
        return False
    alive = liveness.is_alive(claimant)
    return age_s < liveness.STALE_AFTER_S if alive is None else alive
