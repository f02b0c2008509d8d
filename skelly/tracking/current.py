"""Which trial `skelly.metric` and its siblings write to, in any thread or child process."""

from __future__ import annotations

import contextlib
import os
from typing import cast

from skelly.base import files, settings
from skelly.base.messages import warn
from skelly.errors import SkellyError
from skelly.folder.project_dir import ProjectDir
from skelly.folder.trial_dir import TrialDir
from skelly.tracking import console, ranks
from skelly.tracking.meeting.launching import watch_for_groups
from skelly.tracking.process.places import SEVERAL, Address, Opening, Place, outward
from skelly.tracking.recorder import Observer, Recorder
from skelly.tracking.runtime import guests, places, stand_ins

Target = Recorder | Observer

_MAX_GUESTS = 32
_place_here = places.here.get  # Looked up once, and not for every row.

_REMEDY = (
    "Log through the trial's own object (`with skelly.trial(...) as t`, then `t.metric(...)`), "
    "which can be passed to a thread or a process."
)
_REMEDY_FOR_THREADS = (
    "Give a thread its work through a queue.Queue (a SimpleQueue cannot be followed), and join() "
    "the queue before the trial ends. A thread that watches every trial must be started before "
    "the first trial, or anew in each."
)


def target() -> Target:
    """Return the trial that the calling code belongs to."""
    place = _place_here()
    if place is not None and place.recorder is not None and not place.is_contested:
        usual: Target = place.recorder  # For nearly every row.
        return usual
    place = places.resolved()
    found = _target_at(place)
    if found is None:
        raise _refusal(place)
    if places.stayed_with.get() == place.address:
        warn(
            "A worker that got a message from another trial still logs to the one that started "
            f"it, which is running. If its rows are meant for the sender: {_REMEDY}"
        )
    return found


def _target_at(place: Place) -> Target | None:
    """Return what to write with, or None if nothing may be written."""
    if isinstance(place, Opening):
        return cast("Target | None", place.recorder)
    if not place.names_a_trial or (place.note and os.access(place.note, os.F_OK)):
        return None
    if place.joined is None:
        with places.lock:
            place.joined = place.joined or join(place.address)
            console.tap(_find_log)
    return for_this_rank(place.joined)


def for_this_rank(found: Target) -> Target:
    """Return what to write with, now that this process may know itself for another rank than 0."""
    replaced: Target = stand_ins.get(found, found)
    return replaced


def _refusal(place: Place) -> SkellyError:
    if place.address == SEVERAL:
        return SkellyError(
            f"Several trials are running, and none of them started this code. {_REMEDY}",
            kind="ambiguous",
        )
    if place.address:
        remedy = f"{_REMEDY} {_REMEDY_FOR_THREADS}" if isinstance(place, Opening) else _REMEDY
        return SkellyError(
            f"This code was given its work by trial {os.path.basename(place.address)}, which "
            f"has ended, so it is not known which trial it works for now. {remedy}",
            kind="outside_trial",
        )
    return SkellyError(
        "No trial is running. Start one with `with skelly.trial('proj'):`, by calling a "
        "function decorated with @skelly.experiment, or with skelly.execute(train).",
        kind="outside_trial",
    )


def candidates() -> list[Target]:
    """List the trials that this thread could write to, innermost last."""
    own = places.belonging()
    if own.address and _target_at(own) is None:
        return []
    around = [*outward(own)][::-1] if own.address else [own, *places.open]
    around = [places.parent if place is places.anywhere else place for place in around]
    return [found for place in around if (found := _target_at(place)) is not None]


def is_open(recorder: Target) -> bool:
    """Say whether a trial is still one that this process writes to."""
    return any(opening.recorder is recorder for opening in places.open) or recorder in candidates()


def push(recorder: Target) -> None:
    """Make a trial the current one, for the calling code and for what it starts."""
    note = ""
    if isinstance(recorder, Recorder):
        note = str(ProjectDir.of(recorder.trial).launches / f"left-{os.urandom(6).hex()}")
    with places.lock:
        places.push(recorder, recorder.address, note)
        console.tap(_find_log)


def pop(recorder: Target) -> None:
    """Undo `push`, wherever the trial is among the open ones."""
    with places.lock:
        places.pop(recorder)
        if not places.open and not places.parent.joined:
            console.untap()


def _find_log() -> console.TrialLog | None:
    """Output is not refused, as rows are: a library's thread may print for every trial."""
    place = places.resolved()
    found = place.recorder or place.joined
    with contextlib.suppress(SkellyError, OSError):
        newest_first = (each.recorder for each in places.open[::-1])
        found = found or _target_at(place) or next(newest_first, None)
    return found.log if isinstance(found, Recorder) else None


def join(address: str) -> Target:
    """Attach this process to a trial that another one owns.

    Args:
        address: "<role>:<attempt>:<trial directory>", or "rank:0:<seat>" while rank 0 has yet
            to say where the trial is. In a block that replaces values, the role ends with the name
            of the folder that holds them.
    """
    role, number, folder = Address.parse(address)
    draft = role.removeprefix("replacing")
    is_replacing = draft != role and files.is_from_aside(draft)
    is_known = is_replacing or role in ("guest", "reopened", "observer", "rank")
    if not is_known or not number.isdigit():
        raise SkellyError(
            f"${settings.TRIAL} is {address!r}, which skelly did not set. Unset it.", kind="setting"
        )
    if role == "rank":
        from skelly.tracking.meeting.following import Follower
        from skelly.tracking.notices import Seat

        return Follower(Seat.parse(folder))
    if role == "observer" or (ranks.is_follower() and not ranks.is_fork_of_a_member()):
        return Observer.of(TrialDir(folder), int(number))
    watch_for_groups()
    with places.lock:
        # A pool sends a trial with every task; one journal serves them all.
        known: list[Target | None] = [*(opening.recorder for opening in places.open), *guests]
        for recorder in known:
            if recorder is not None and recorder.address == address:
                return for_this_rank(recorder)
        _dismiss_old_guests()
        trial = TrialDir(folder)
        guest: Recorder
        if is_replacing:
            from skelly.tracking.correcting.block import Corrector

            guest = Corrector(trial, int(number), trial.path / draft)
        elif role == "reopened":
            from skelly.tracking.evaluating.evaluator import Evaluator

            guest = Evaluator.for_guest(trial, int(number), reopened=True)
        else:
            guest = Recorder.for_guest(trial, int(number))
        guests.append(guest)
        return guest


def _dismiss_old_guests() -> None:
    """A worker that serves thousands of trials must not keep a file open for each."""
    for guest in guests[:-_MAX_GUESTS]:
        if guest is not places.parent.joined and not guest.trial.has_heartbeat():
            guest.close()
            guests.remove(guest)
