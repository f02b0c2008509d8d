"""Where code belongs: to the trial that it opened, else to the one that handed it its work.

This is only the bookkeeping. `handover` hears of work that changes hands, and `current` turns a
place into something to write with.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar, Token
from pathlib import Path
from typing import Any, NamedTuple

from skelly.base import settings
from skelly.folder import liveness

SEVERAL = "several"
_BIRTHPLACE = "_skelly_place"


class Address(NamedTuple):
    """The parts of a place's address, which `current.join` explains. Missing ones are empty."""

    role: str = ""
    attempt: str = ""
    folder: str = ""

    @classmethod
    def parse(cls, text: str) -> Address:
        """Undo `str`."""
        return cls(*text.split(":", 2))

    def __str__(self) -> str:
        return ":".join(self)


class Place:
    """Where code belongs. This base stands for a trial of another process, or for none.

    Attributes:
        address: How another process finds the trial (see `current.join`), or `SEVERAL`, or empty.
        note: A file that the trial's process makes if it ends that trial and goes on to another.
        joined: What this process writes with, once it has joined the trial.
        recorder: Set only while this process itself has the trial open.
        number: Which of this process's trials it is, from 1.
        starter: The thread that began it with `start()`, if one did.
        is_contested: Whether another trial may have a claim on code that belongs here.
    """

    recorder: Any = None
    number = 0
    starter: threading.Thread | None = None
    is_contested = False

    def __init__(self, address: str = "", note: str = "", joined: Any = None) -> None:
        self.address, self.note, self.joined = address, note, joined

    @property
    def names_a_trial(self) -> bool:
        """Whether it stands for one trial, and not for none or for several."""
        return self.address not in ("", SEVERAL)

    def environment(self) -> dict[str, str]:
        """Return the variables that put a new process here. An empty value means unset."""
        return {settings.TRIAL: self.address, settings.TRIAL_NOTE: self.note}


class Opening(Place):
    """A trial that this process opened. One that it only observes has no note."""

    def __init__(self, recorder: Any, address: str, note: str, outer: Place, number: int) -> None:
        super().__init__(address, note)
        self.recorder, self.outer, self.number = recorder, outer, number
        self.is_written_here = bool(note)
        self.thread = threading.get_ident()
        self.entered: Token[Place | None] | None = None


class Places:
    """The places of one process's threads and tasks.

    Attributes:
        open: The trials that this process has open, oldest first.
        anywhere: The place of a thread that no trial started. It writes to whichever is open, if
            that is clear.
        parent: The trial of the parent process, if it had one.
        here: The place of the calling code, once that is known.
        stayed_with: The address of the trial that the calling code has stayed with, though another
            sent its latest message.
    """

    def __init__(self) -> None:
        self.open: list[Opening] = []
        self.anywhere = Place()
        self.parent = Place(
            os.environ.get(settings.TRIAL, ""), os.environ.get(settings.TRIAL_NOTE, "")
        )
        self.here: ContextVar[Place | None] = ContextVar("skelly_place", default=None)
        self.stayed_with: ContextVar[str | None] = ContextVar("skelly_stayed_with", default=None)
        self.lock = threading.RLock()
        # Where a thread, and this process, belonged before any queue moved them.
        self._home: ContextVar[Place | None] = ContextVar("skelly_home", default=None)
        self._first_parent = self.parent
        self._numbers = itertools.count(1)
        self._ended_notes: list[str] = []
        self._made_notes: list[str] = []

    def belonging(self) -> Place:
        """Return the place of the calling code, for whatever it starts to inherit."""
        place = self.here.get()
        if place is None:
            place = getattr(threading.current_thread(), _BIRTHPLACE, None) or self.anywhere
            self.here.set(place)
        if isinstance(place, Opening) and place.recorder is None and place.entered is not None:
            # Another thread finished it. Only the context that opened it can reset, and so get out.
            with contextlib.suppress(ValueError, RuntimeError):
                self.here.reset(place.entered)
                return self.belonging()
        return self._as_started(place) if place.starter or place.is_contested else place

    def _as_started(self, place: Place) -> Place:
        """What `start()` does holds for its whole thread, though notebook cells are many tasks."""
        thread = threading.current_thread()
        while isinstance(place, Opening) and place.recorder is None and place.starter is thread:
            place = place.outer
        for opening in self.open[::-1]:
            if opening.starter is thread and opening.outer is place:
                return opening
        return place

    def resolved(self, place: Place | None = None) -> Place:
        """Return a place, by default the caller's, or its stand-in if it has no trial itself."""
        place = place or self.belonging()
        if place.address:
            return place
        opened = self.open[:]
        if not opened:
            return self.parent if place is self.anywhere else place
        is_nested = len(opened) == 1 or set(opened).issubset(outward(opened[-1]))
        return opened[-1] if is_nested else Place(SEVERAL)

    def nested_with(self, place: Place) -> list[Place]:
        """List the open trials that are around an open one or inside it."""
        around = [*outward(place)]
        opened = self.open[:] if place.recorder else []
        return [each for each in opened if each in around or place in outward(each)]

    def push(self, recorder: Any, address: str, note: str) -> None:
        """Make a trial the place of the calling code, and of what that starts. Hold `lock`."""
        self._tell_children_of_ended_trials()
        opening = Opening(recorder, address, note, self.belonging(), next(self._numbers))
        self.open.append(opening)
        opening.entered = self.here.set(opening)
        self._advertise()

    def hold_for_thread(self, recorder: Any) -> None:
        """Make the trial just pushed that of the calling thread, and not only of its task."""
        opening = self.here.get()
        if isinstance(opening, Opening) and opening.recorder is recorder:
            opening.starter, opening.outer.is_contested = threading.current_thread(), True

    def pop(self, recorder: Any) -> None:
        """Forget a trial, wherever it is among the open ones. Hold `lock`."""
        for opening in [each for each in self.open if each.recorder is recorder]:
            self.open.remove(opening)
            opening.recorder = None
            if self.here.get() is opening and opening.thread == threading.get_ident():
                self.here.set(opening.outer)
                opening.entered = None
            for inner in self.open:
                if inner.outer is opening and inner.thread == opening.thread:
                    inner.outer = opening.outer
            if opening.note:
                self._ended_notes.append(opening.note)
            self._advertise()

    def bequeath(self, thread: threading.Thread) -> None:
        """Give a thread that is about to start the place of the calling code."""
        setattr(thread, _BIRTHPLACE, self.belonging())

    def call_in(self, place: Place, task: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Run a pool's task where it belongs, unless the worker has opened a trial of its own."""
        if _is_own(self.here.get()):
            return task(*args, **kwargs)
        tokens: list[Token[Any]]
        tokens = [self.here.set(place), self._home.set(None), self.stayed_with.set(None)]
        try:
            return task(*args, **kwargs)
        finally:
            for token in tokens:
                token.var.reset(token)

    def follow(self, sender: Place, latest_sender: Place | None) -> None:
        """Move a thread to the place that sent it an item, unless it has a trial of its own."""
        own = self.belonging()
        if own is sender and self.stayed_with.get() is None:  # The usual case, for every item.
            return
        if not _can_move(own):
            return
        home = self._home.get() or own
        self._home.set(home)
        stays = home is not sender and home in self.nested_with(sender)
        self.stayed_with.set(home.address if stays else None)
        # An earlier trial stocked the queue, as with batches, and the running one only draws on it.
        is_stock = not sender.recorder and sender.number < own.number and latest_sender is not own
        if stays:
            home.is_contested = True
            self.here.set(home)
        elif not (own.recorder and is_stock):
            self.here.set(sender)

    def go_back(self, place: Place) -> None:
        """Undo `follow` for a thread that has put back what it took, and so only borrowed it."""
        if _can_move(self.belonging()):
            self.here.set(place)

    def follow_parent(self, sender: str, nested_with_sender: list[str]) -> None:
        """Do as `follow` for a child process, which knows its parent's trials by address."""
        home = self._first_parent
        stays = home.address != sender and home.address in nested_with_sender
        self.stayed_with.set(home.address if stays else None)
        self._change_parent(*((home.address, home.note) if stays else (sender, "")))

    def adopt(self, address: str, note: str) -> None:
        """Take this for the trial that started this process, in place of the one known so far."""
        self._change_parent(address, note)
        self._first_parent = self.parent

    def _change_parent(self, address: str, note: str) -> None:
        with self.lock:
            if (address, note) != (self.parent.address, self.parent.note):
                self.parent = Place(address, note)
                self._advertise()

    def after_fork(self) -> None:
        """In a forked child, take the trial of the code that forked for the parent's."""
        self.lock = threading.RLock()
        place = self.resolved()
        self.parent = Place(place.address, place.note, place.recorder or place.joined)
        self._first_parent = self.parent
        for inherited in (self.open, self._ended_notes, self._made_notes):
            inherited.clear()
        self.here.set(self.anywhere)
        self._advertise()

    def _advertise(self) -> None:
        for name, value in self.resolved(self.anywhere).environment().items():
            if value:
                os.environ[name] = value
            else:
                os.environ.pop(name, None)

    def _tell_children_of_ended_trials(self) -> None:
        """From now on, such a child may be at its old work or the new trial's: nobody can tell."""
        if self._ended_notes and liveness.may_have_children():
            for note in map(Path, self._ended_notes):
                with contextlib.suppress(OSError):
                    note.parent.mkdir(exist_ok=True)
                    note.touch()
                    self._made_notes.append(str(note))
        self._ended_notes.clear()

    def remove_notes(self) -> None:
        """Delete the notes that this process has made, as it exits."""
        for note in self._made_notes:
            with contextlib.suppress(OSError):
                os.unlink(note)


def outward(place: Place) -> Iterator[Place]:
    """Yield a place, then each one around it."""
    yield place
    while isinstance(place, Opening):
        place = place.outer
        yield place


def _is_own(place: Place | None) -> bool:
    if not isinstance(place, Opening):
        return False
    return place.recorder is not None and place.thread == threading.get_ident()


def _can_move(own: Place) -> bool:
    return not _is_own(own) and threading.current_thread() is not threading.main_thread()
