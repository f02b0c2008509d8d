"""Choosing the trial to resume, and claiming its next attempt."""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path
from typing import Any

import orjson

from skelly import paths
from skelly.errors import SkellyError, UsageError
from skelly.store import liveness, trial_file
from skelly.store.lookup import find_trial
from skelly.store.trial_file import TrialRecord, UnreadableTrial
from skelly.text import brief
from skelly.tracking.identity import RUN_AGAIN, SKIPPED, Given, other_dataclasses, warn_of_unsure
from skelly.values import decode, encode, same

# These describe the machine, not the work, so a resume may change them without being asked to.
MACHINE_PARAMS = frozenset(("dataroot", "cuda", "device", "local_rank"))

_ABSENT: Any = object()
_CLAIM_WRITE_S = 2.0

# What each trial with an unsure match was taken for. It cannot also be the next setting of a loop.
_taken_for: dict[Path, dict[str, Any]] = {}


class TrialBusy(SkellyError):
    """Another process runs the trial, or is about to."""

    def __init__(self, trial_id: str, record: TrialRecord) -> None:
        process = record["attempts"][-1]["process"]
        where = ""
        if record["status"] == "running" and process and liveness.is_alive(process) is not False:
            where = f" (process {process['pid']} on {process['host']})"
        super().__init__(
            f"Trial {trial_id} is running{where}, so it cannot be resumed. Stop it first. A trial "
            f"on another machine counts as dead {liveness.STALE_AFTER_S:.0f} s after its last "
            "heartbeat."
        )


def _readable_trials(project: Path) -> dict[str, TrialRecord]:
    found = {}
    for trial_id in paths.trial_ids(project):
        with contextlib.suppress(UnreadableTrial):
            found[trial_id] = trial_file.read_record(project / paths.TRIALS / trial_id)
    return found


def locate(project: Path, reference: paths.StrPath) -> Path:
    """Return the directory of the trial meant by a path, an id or part of one, a name or `last`."""
    text = os.fspath(reference)
    places = [project / paths.TRIALS / text, paths.absolute(text)]
    for place in places:
        if (place / paths.TRIAL_FILE).is_file() and place.parent.name == paths.TRIALS:
            return paths.absolute(place)
    names = {trial_id: record["name"] for trial_id, record in _readable_trials(project).items()}
    if text == "best" and "best" not in names.values():
        raise SkellyError("resume='best' needs a metric. Pass Project(path).best(metric).trial_id.")
    return project / paths.TRIALS / find_trial(text, names)


def same_work(
    project: Path, launch: dict[str, Any], params: dict[str, Any], source: object = None
) -> list[Path]:
    """List the trials of this script that were given these parameters, newest first.

    Args:
        source: What `params` were flattened from, by which their earlier forms are known.
    """
    given = Given(params, source)
    found: dict[Path, list[str]] = {}
    exact = []
    passed_over = {}
    for trial_id, record in reversed(_readable_trials(project).items()):
        stored, trial_dir = given_params(record), project / paths.TRIALS / trial_id
        if (match := given.match(stored)) and is_same_script(record["launch"], launch):
            if (
                extras := other_dataclasses(record["launch"], launch.get("dataclasses", {}))
            ) is None:
                continue
            if not (guesses := given.guesses(stored)):
                exact.append(trial_dir)
            elif record["status"] in trial_file.DONE:
                passed_over[trial_id] = guesses
                continue
            found[trial_dir] = match.unsure + extras
    chosen = exact or [each for each in found if same(_taken_for.setdefault(each, params), params)]
    for trial_id in [] if chosen else list(passed_over)[:1]:
        warn_of_unsure(trial_id, passed_over[trial_id], RUN_AGAIN)
    for trial_dir in chosen:
        if trial_file.read_record(trial_dir)["status"] in trial_file.DONE:
            warn_of_unsure(trial_dir.name, found[trial_dir], SKIPPED)
            break
    return chosen


def given_params(record: TrialRecord) -> dict[str, Any]:
    """Return the parameters that a trial started with, before any `update_params`."""
    given = record["given_params"]
    return {name: decode(v) for name, v in (record["params"] if given is None else given).items()}


def is_same_script(recorded: dict[str, Any], launch: dict[str, Any]) -> bool:
    """Say whether two launches ran the same function of the same script."""
    if "imported" in recorded or recorded.get("function") != launch.get("function"):
        return False
    if recorded.get("module") and recorded.get("module") == launch.get("module"):
        return True
    old, new = recorded.get("script"), launch.get("script")
    if not old or not new:
        return old == new and recorded.get("module") == launch.get("module")
    # A script that is no longer where it was has moved with its folder, or to another machine.
    return Path(old).name == Path(new).name and (not Path(old).exists() or Path(old).samefile(new))


def changes(record: TrialRecord, now: Given) -> dict[str, dict[str, Any]]:
    """Return the old and the new value of each parameter that differs from the recorded ones."""
    given = now.restate(given_params(record)).params
    current = now.restate(decode(record["params"])).params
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
            f"values, or add {remedy} to go on with the new ones."
        )


def begin_attempt(
    trial_dir: Path,
    params: dict[str, Any],
    *,
    allow_changes: bool,
    unless_done: bool,
    source: object = None,
) -> TrialRecord:
    """Add a running attempt to a trial that is not running, and return the new record.

    Args:
        unless_done: Also refuse one that another process has finished since the caller looked.
        source: What `params` were flattened from, by which their earlier forms are known.
    """
    given = Given(params, source)
    with trial_file.updating(trial_dir) as record:
        status = liveness.read_with_status(trial_dir)[1]
        if status == "running" or (unless_done and status in trial_file.DONE):
            raise TrialBusy(trial_dir.name, record)
        changed = changes(record, given)
        if not allow_changes:
            refuse_changes(trial_dir.name, changed, "allow_changes=True")
        attempt = trial_file.new_attempt(_claim(trial_dir, record), liveness.this_process())
        if trial_file.read_record(trial_dir) != record:
            raise TrialBusy(trial_dir.name, record)
        previous = record["attempts"][-1]
        if previous["status"] == "running":
            previous["status"] = "dead"
            previous["ended_at"] = trial_file.timestamp(liveness.last_active(trial_dir, record))
        attempt["changed_params"] = changed
        _restate(record, given)
        new_values = {name: change["to"] for name, change in changed.items()}
        record["params"] |= new_values
        if record["given_params"] is not None:
            record["given_params"] |= new_values
        record["attempts"].append(attempt)
        record["status"], record["ended_at"] = "running", None
        liveness.beat(trial_dir)
    return record


def _restate(record: TrialRecord, given: Given) -> None:
    """Bring the stored parameters up to today's form, so that later comparisons are exact."""
    unsure = given.restate(given_params(record)).unsure
    warn_of_unsure(record["id"], unsure, "It goes on with the values that it is given now.")
    record["params"] = encode(given.restate(decode(record["params"])).params)
    if record["given_params"] is not None:
        record["given_params"] = encode(given.restate(given_params(record)).params)


def _claim(trial_dir: Path, record: TrialRecord) -> int:
    """Take the next attempt's number by creating a file, which is exclusive on NFS too."""
    (trial_dir / paths.RECORDS).mkdir(exist_ok=True)
    number = record["attempts"][-1]["number"] + 1
    while True:
        claim = trial_dir / paths.RECORDS / f"attempt-{number}.json"
        try:
            with open(claim, "xb") as file:
                file.write(orjson.dumps(liveness.this_process()))
        except FileExistsError:
            if _is_held(claim):
                raise TrialBusy(trial_dir.name, record) from None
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
