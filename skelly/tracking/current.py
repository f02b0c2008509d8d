"""Which trial `skelly.metric` and its siblings write to, in any thread or child process.

Code belongs to the trial that it opened, else to the one that handed it its work: see `handover`.
"""

from __future__ import annotations

import atexit
import contextlib
import itertools
import os
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar, Token
from pathlib import Path
from typing import Any, cast

from skelly.errors import SkellyError, warn
from skelly.folder.names import HEARTBEAT
from skelly.tracking import console, ranks
from skelly.tracking.recorder import Observer, Recorder

Target = Recorder | Observer

# How a spawned process finds its parent's trial: "<role>:<attempt>:<trial directory>", or
# "rank:<how many trials came before>:<project>" while rank 0 has yet to say where the trial is.
_ADDRESS = "SKELLY_TRIAL"
# A file that the parent makes if that trial ends and it goes on to another.
_NOTE = "SKELLY_TRIAL_NOTE"
_SEVERAL = "several"
_MAX_GUESTS = 32

_REMEDY = (
    "Log through the trial's own object (`with skelly.trial(...) as t`, then `t.metric(...)`), "
    "which can be passed to a thread or a process."
)
_REMEDY_FOR_THREADS = (
    "Give a thread its work through a queue.Queue (a SimpleQueue cannot be followed), and join() "
    "the queue before the trial ends. A thread that watches every trial must be started before "
    "the first trial, or anew in each."
)


class Place:
    """Where code belongs. This base stands for a trial of another process, or for none.

    Attributes:
        recorder: Set only while this process itself has the trial open.
        number: Which of this process's trials it is, from 1.
        starter: The thread that began it with `start()`, if one did.
        is_contested: Whether another trial may have a claim on code that belongs here.
    """

    recorder: Target | None = None
    number = 0
    starter: threading.Thread | None = None
    is_contested = False

    def __init__(self, address: str = "", note: str = "", joined: Target | None = None) -> None:
        self.address, self.note, self.joined = address, note, joined

    def find(self) -> Target | None:
        """Return what to write with, or None if nothing may be written."""
        if self.address in ("", _SEVERAL) or (self.note and os.access(self.note, os.F_OK)):
            return None
        if self.joined is None:
            with _lock:
                self.joined = self.joined or join(self.address)
                console.tap(_find_log)
        return self.joined

    def refusal(self) -> str:
        """Say why `find` found nothing."""
        if self.address == _SEVERAL:
            return f"Several trials are running, and none of them started this code. {_REMEDY}"
        if self.address:
            return (
                f"This code was given its work by trial {os.path.basename(self.address)}, which "
                f"has ended, so it is not known which trial it works for now. {_REMEDY}"
            )
        return (
            "No trial is running. Start one with `with skelly.trial('proj'):`, by calling a "
            "function decorated with @skelly.experiment, or with skelly.execute(train)."
        )

    def environment(self) -> dict[str, str]:
        """Return the variables that put a new process here. An empty value means unset."""
        return {_ADDRESS: self.address, _NOTE: self.note}


class _Opening(Place):
    """A trial that this process opened."""

    def __init__(self, recorder: Target, outer: Place | None) -> None:
        note = ""
        if isinstance(recorder, Recorder):
            note = str(recorder.dir.parents[1] / ranks.NOTES / f"left-{os.urandom(6).hex()}")
        super().__init__(address_of(recorder), note)
        self.recorder, self.outer = recorder, outer
        self.thread, self.number = threading.get_ident(), next(_numbers)
        self.entered: Token[Place | None] | None = None

    def find(self) -> Target | None:
        return self.recorder

    def refusal(self) -> str:
        return f"{super().refusal()} {_REMEDY_FOR_THREADS}"


# The place of a thread that no trial started. It writes to whichever is open, if that is clear.
_ANYWHERE = Place()
_BIRTHPLACE = "_skelly_place"

_numbers = itertools.count(1)
_open: list[_Opening] = []
_ended_notes: list[str] = []
_made_notes: list[str] = []
_guests: list[Recorder] = []
_here: ContextVar[Place | None] = ContextVar("skelly_place", default=None)
_parent = Place(os.environ.get(_ADDRESS, ""), os.environ.get(_NOTE, ""))
# Where a thread, and this process, belonged before any queue moved them.
_home: ContextVar[Place | None] = ContextVar("skelly_home", default=None)
_first_parent = _parent
# The address of the trial that code has stayed with, though another sent its latest message.
_stayed_with: ContextVar[str | None] = ContextVar("skelly_stayed_with", default=None)
_lock = threading.RLock()


def target() -> Target:
    """Return the trial that the calling code belongs to."""
    place = _here.get()
    if place is not None and place.recorder is not None and not place.is_contested:
        return place.recorder  # The usual case, for every row.
    place = resolved(belonging())
    found = place.find()
    if found is None:
        raise SkellyError(place.refusal())
    if _stayed_with.get() == place.address:
        warn(
            "A worker that got a message from another trial still logs to the one that started "
            f"it, which is running. If its rows are meant for the sender: {_REMEDY}"
        )
    return found


def belonging() -> Place:
    """Return the place of the calling code, for whatever it starts to inherit."""
    place = _here.get()
    if place is None:
        place = cast(Place, getattr(threading.current_thread(), _BIRTHPLACE, _ANYWHERE))
        _here.set(place)
    if isinstance(place, _Opening) and place.recorder is None and place.entered is not None:
        # Another thread finished it. Only the context that opened it can reset, and so get out.
        with contextlib.suppress(ValueError, RuntimeError):
            _here.reset(place.entered)
            return belonging()
    return _as_started(place) if place.starter or place.is_contested else place


def _as_started(place: Place) -> Place:
    """What `start()` does holds for its whole thread, though a notebook's cells are many tasks."""
    thread = threading.current_thread()
    while isinstance(place, _Opening) and place.recorder is None and place.starter is thread:
        place = place.outer or _ANYWHERE
    for opening in _open[::-1]:
        if opening.starter is thread and opening.outer is place:
            return opening
    return place


def hold_for_thread(recorder: Target) -> None:
    """Make the trial just pushed that of the calling thread, and not only of its present task."""
    opening = _here.get()
    if isinstance(opening, _Opening) and opening.recorder is recorder and opening.outer:
        opening.starter, opening.outer.is_contested = threading.current_thread(), True


def follow(sender: Place, latest_sender: Place | None) -> None:
    """Move a thread to the place that sent it an item, unless it has a trial of its own."""
    own = belonging()
    if own is sender and _stayed_with.get() is None:  # The usual case, for every item.
        return
    if _is_own(own) or threading.current_thread() is threading.main_thread():
        return
    home = _home.get() or own
    _home.set(home)
    stays = home is not sender and home in nested_with(sender)
    _stayed_with.set(home.address if stays else None)
    # An earlier trial stocked the queue, as with batches, and the running one only draws on it.
    is_stock = not sender.recorder and sender.number < own.number and latest_sender is not own
    if stays:
        home.is_contested = True
        _here.set(home)
    elif not (own.recorder and is_stock):
        _here.set(sender)


def go_back(place: Place) -> None:
    """Undo `follow` for a thread that has put back what it took, and so had only borrowed it."""
    if not _is_own(belonging()) and threading.current_thread() is not threading.main_thread():
        _here.set(place)


def follow_parent(sender: str, nested_with_sender: list[str]) -> None:
    """Do as `follow` for a child process, which knows its parent's trials by their addresses."""
    home = _first_parent
    stays = home.address != sender and home.address in nested_with_sender
    _stayed_with.set(home.address if stays else None)
    _adopt(*((home.address, home.note) if stays else (sender, "")))


def nested_with(place: Place) -> list[Place]:
    """List the open trials that are around an open one or inside it."""
    around = [*_outward(place)]
    opened = _open[:] if place.recorder else []
    return [each for each in opened if each in around or place in _outward(each)]


def _is_own(place: Place | None) -> bool:
    if not isinstance(place, _Opening):
        return False
    return place.recorder is not None and place.thread == threading.get_ident()


def resolved(place: Place) -> Place:
    """Return the place itself if it has a trial, else the one that stands in for it just now."""
    if place.address:
        return place
    opened = _open[:]
    if not opened:
        return _parent if place is _ANYWHERE else place
    is_nested = len(opened) == 1 or set(opened).issubset(_outward(opened[-1]))
    return opened[-1] if is_nested else Place(_SEVERAL)


def _outward(place: Place | None) -> Iterator[Place]:
    while place is not None:
        yield place
        place = place.outer if isinstance(place, _Opening) else None


def bequeath(thread: threading.Thread) -> None:
    """Give a thread that is about to start the place of the calling code."""
    setattr(thread, _BIRTHPLACE, belonging())


def call_in(place: Place, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Run a pool's task where it belongs, unless the worker has opened a trial of its own."""
    if _is_own(_here.get()):
        return function(*args, **kwargs)
    tokens: list[Token[Any]] = [_here.set(place), _home.set(None), _stayed_with.set(None)]
    try:
        return function(*args, **kwargs)
    finally:
        for token in tokens:
            token.var.reset(token)


def adopt(address: str, note: str) -> None:
    """Take this for the trial that started this process, in place of the one known so far."""
    global _first_parent
    _adopt(address, note)
    _first_parent = _parent


def _adopt(address: str, note: str) -> None:
    global _parent
    with _lock:
        if (address, note) != (_parent.address, _parent.note):
            _parent = Place(address, note)
            _advertise()


def candidates() -> list[Target]:
    """List the trials that this thread could write to, innermost last."""
    own = belonging()
    if own.address and own.find() is None:
        return []
    places = [*_outward(own)][::-1] if own.address else [own, *_open]
    places = [_parent if place is _ANYWHERE else place for place in places]
    return [found for place in places if (found := place.find()) is not None]


def is_open(recorder: Target) -> bool:
    """Say whether a trial is still one that this process writes to."""
    return any(opening.recorder is recorder for opening in _open) or recorder in candidates()


def _find_log() -> console.TrialLog | None:
    """Output is not refused, as rows are: a library's thread may print for every trial."""
    place = resolved(belonging())
    found = place.recorder or place.joined
    with contextlib.suppress(SkellyError, OSError):
        found = found or place.find() or next((each.recorder for each in _open[::-1]), None)
    return found.log if isinstance(found, Recorder) else None


def address_of(recorder: Target) -> str:
    """Return the text with which another process can `join` a trial."""
    if isinstance(recorder, Observer):
        return recorder.address
    role = "reopened" if recorder.journal.is_reopened else "guest"
    return f"{role}:{recorder.journal.attempt}:{recorder.dir}"


def join(address: str) -> Target:
    """Attach this process to a trial that another one owns."""
    role, attempt, folder = [*address.split(":", 2), "", ""][:3]
    if role not in ("guest", "reopened", "observer", "rank") or not attempt.isdigit():
        raise SkellyError(f"${_ADDRESS} is {address!r}, which skelly did not set. Unset it.")
    if role == "rank":
        return Observer(address, lambda: ranks.await_trial(Path(folder), int(attempt)))
    if role == "observer" or ranks.is_follower():
        return Observer(f"observer:{attempt}:{folder}", lambda: (Path(folder), int(attempt)))
    with _lock:
        # A pool sends a trial with every task; one journal serves them all.
        for known in [*(opening.recorder for opening in _open), *_guests]:
            if known is not None and address_of(known) == address:
                return known
        _dismiss_old_guests()
        _guests.append(Recorder.for_guest(Path(folder), int(attempt), reopened=role == "reopened"))
        return _guests[-1]


def _dismiss_old_guests() -> None:
    """A worker that serves thousands of trials must not keep a file open for each."""
    for guest in _guests[:-_MAX_GUESTS]:
        if guest is not _parent.joined and not (guest.dir / HEARTBEAT).exists():
            guest.close()
            _guests.remove(guest)


def inherited_address() -> str | None:
    """Return the address of the parent process's trial, if it had one."""
    return None if _parent.address in ("", _SEVERAL) else _parent.address


def push(recorder: Target) -> None:
    """Make a trial the current one, for the calling code and for what it starts."""
    from skelly.tracking import handover

    handover.install()
    with _lock:
        _tell_children_of_ended_trials()
        opening = _Opening(recorder, belonging())
        _open.append(opening)
        opening.entered = _here.set(opening)
        _advertise()
        console.tap(_find_log)


def pop(recorder: Target) -> None:
    """Forget a trial, wherever it is among the open ones."""
    with _lock:
        for opening in [each for each in _open if each.recorder is recorder]:
            _open.remove(opening)
            opening.recorder = None
            if _here.get() is opening and opening.thread == threading.get_ident():
                _here.set(opening.outer)
                opening.entered = None
            for inner in _open:
                if inner.outer is opening and inner.thread == opening.thread:
                    inner.outer = opening.outer
            if opening.note:
                _ended_notes.append(opening.note)
            _advertise()
        if not _open and not _parent.joined:
            console.untap()


def _tell_children_of_ended_trials() -> None:
    """From now on, such a child may be at its old work or at the new trial's: nobody can tell."""
    if _ended_notes and _may_have_children():
        for note in map(Path, _ended_notes):
            with contextlib.suppress(OSError):
                note.parent.mkdir(exist_ok=True)
                note.touch()
                _made_notes.append(str(note))
    _ended_notes.clear()


def _may_have_children() -> bool:
    if hasattr(os, "waitid"):
        try:
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return False
    return True


def _advertise() -> None:
    for name, value in resolved(_ANYWHERE).environment().items():
        if value:
            os.environ[name] = value
        else:
            os.environ.pop(name, None)


def _after_fork() -> None:
    global _lock, _parent, _first_parent
    _lock = threading.RLock()
    place = resolved(belonging())
    _parent = _first_parent = Place(place.address, place.note, place.recorder or place.joined)
    _guests.extend(each.recorder for each in _open if isinstance(each.recorder, Recorder))
    for inherited in (_open, _ended_notes, _made_notes):
        inherited.clear()
    _here.set(_ANYWHERE)
    _advertise()
    for guest in _guests:
        guest.after_fork()


@atexit.register
def _leave() -> None:
    for guest in _guests:
        guest.rows.flush(wait=True)
        guest.rows.sync()
        guest.log.finish()
        guest.record_gap()
    for note in _made_notes:
        with contextlib.suppress(OSError):
            os.unlink(note)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
