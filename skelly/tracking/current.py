"""Which trial `skelly.metric` and its siblings write to, in any thread or child process."""

from __future__ import annotations

import atexit
import contextlib
import os
import threading
from contextvars import ContextVar
from pathlib import Path

from skelly import paths
from skelly.errors import SkellyError
from skelly.store import liveness
from skelly.store.trial_file import UnreadableTrial, attempt_of, read_record
from skelly.tracking import console, ranks
from skelly.tracking.recorder import Observer, Recorder

Target = Recorder | Observer

# How a spawned process finds its parent's trial: "<role>:<attempt>:<trial directory>", or
# "rank:<how many trials came before>:<project>" while rank 0 has yet to say where the trial is.
_INHERITED = "SKELLY_TRIAL"

_open: list[Target] = []
_guests: list[Recorder] = []
_opened_here: ContextVar[tuple[Target, ...]] = ContextVar("skelly_trials", default=())
_lock = threading.RLock()


class _Parent:
    """The trial of the process that started this one."""

    def __init__(self, address: str | None, target: Target | None = None) -> None:
        self.address = address
        self.joined = target
        self._searched_at: int | None = None

    def target(self) -> Target | None:
        if self.joined is None and self.address:
            with _lock:
                self.joined = self.joined or join(self.address)
                console.tap(_find_log)
        target = self.joined
        if (
            isinstance(target, Recorder)
            and not target.journal.is_reopened
            and not os.access(f"{target.dir}/{paths.HEARTBEAT}", os.F_OK)
        ):
            with _lock:
                self._follow(target)
        return self.joined

    def _follow(self, ended: Recorder) -> None:
        """A pool of workers can outlive a trial: move on to the one its parent runs now."""
        with contextlib.suppress(OSError, UnreadableTrial):
            changed_at = ended.dir.parent.stat().st_mtime_ns
            if changed_at == self._searched_at:
                return
            self._searched_at = changed_at
            owner = attempt_of(read_record(ended.dir), ended.journal.attempt)["process"]
            for trial_id in reversed(paths.trial_ids(ended.dir.parents[1])):
                trial_dir = ended.dir.with_name(trial_id)
                if (trial_dir / paths.HEARTBEAT).exists():
                    record, status = liveness.read_with_status(trial_dir)
                    attempt = record["attempts"][-1]
                    if status == "running" and attempt["process"] == owner:
                        ended.close()
                        _guests.remove(ended)
                        self.joined = join(f"guest:{attempt['number']}:{trial_dir}")
                        return


_parent = _Parent(os.environ.get(_INHERITED))


def target() -> Target:
    """Return the innermost open trial, preferring one that this thread or task opened."""
    if len(_open) == 1:  # The usual case, on the path of every row.
        return _open[0]
    found = _find()
    if found is None:
        raise SkellyError(
            "No trial is running. Start one with `with skelly.trial('proj'):`, by calling a "
            "function decorated with @skelly.experiment, or with skelly.execute(train)."
        )
    return found


def _find() -> Target | None:
    opened = _open_for_this_thread()
    return opened[-1] if opened else _parent.target()


def _open_for_this_thread() -> list[Target]:
    return [opened for opened in _opened_here.get() if opened in _open] or _open[:]


def candidates() -> list[Target]:
    """List the trials that this thread could write to, innermost last."""
    parent = _parent.target()
    return [*([parent] if parent else []), *_open_for_this_thread()]


def is_open(recorder: Target) -> bool:
    """Say whether a trial is still one that this process writes to."""
    return recorder in _open or recorder is _parent.target()


def _find_log() -> console.TrialLog | None:
    found = _find() if _open or _parent.joined else None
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
        raise SkellyError(f"${_INHERITED} is {address!r}, which skelly did not set. Unset it.")
    if role == "rank":
        return Observer(address, lambda: ranks.await_trial(Path(folder), int(attempt)))
    if role == "observer" or ranks.is_follower():
        return Observer(f"observer:{attempt}:{folder}", lambda: (Path(folder), int(attempt)))
    with _lock:
        # A pool sends a trial with every task; one journal serves them all.
        for known in [*_open, *_guests]:
            if address_of(known) == address:
                return known
        _guests.append(Recorder.for_guest(Path(folder), int(attempt), reopened=role == "reopened"))
        return _guests[-1]


def inherited_address() -> str | None:
    """Return the address of the parent process's trial, if it had one."""
    return _parent.address


def push(recorder: Target) -> None:
    """Make a trial the current one."""
    with _lock:
        _open.append(recorder)
        _opened_here.set((*(other for other in _opened_here.get() if other in _open), recorder))
        _advertise()
        console.tap(_find_log)


def pop(recorder: Target) -> None:
    """Forget a trial, wherever it is among the open ones."""
    with _lock:
        if recorder in _open:
            _open.remove(recorder)
            _advertise()
        if not _open and not _parent.joined:
            console.untap()


def _advertise() -> None:
    address = address_of(_open[-1]) if _open else _parent.address
    if address:
        os.environ[_INHERITED] = address
    else:
        os.environ.pop(_INHERITED, None)


def _after_fork() -> None:
    global _lock, _parent
    _lock = threading.RLock()
    inherited = target() if _open else _parent.joined
    _parent = _Parent(os.environ.get(_INHERITED), inherited)
    _guests.extend(recorder for recorder in _open if isinstance(recorder, Recorder))
    _open.clear()
    for guest in _guests:
        guest.after_fork()


@atexit.register
def _flush_guests() -> None:
    for guest in _guests:
        guest.rows.flush(wait=True)
        guest.rows.sync()
        guest.log.finish()
        guest.record_gap()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
