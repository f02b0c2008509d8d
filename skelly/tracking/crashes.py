"""Finding the exception that ended a trial which has no block to catch it.

Python keeps only an exception that nothing caught. Launchers such as Hydra and Optuna catch it,
and then exit or go on to their next job.
"""

from __future__ import annotations

import functools
import gc
import sys
import traceback
from types import CodeType, FrameType
from typing import Any, NoReturn, cast


class CrashWatch:
    """Knows the calls that were under way as a trial began, and so which exception ended them."""

    def __init__(self) -> None:
        frames = [frame for frame, _ in traceback.walk_stack(sys._getframe(1))]
        # By id, since holding the script's frames would keep its tensors alive.
        self._calls: dict[int, CodeType] = {id(frame): frame.f_code for frame in frames}
        # A launcher's frames are held, so that the exception which one of them keeps lasts.
        self._launcher = [frame for frame in frames if _is_a_launchers(frame)]
        self._uncaught_before = id(getattr(sys, "last_value", None))
        self._at_exit: BaseException | None = None
        if not _watching and not isinstance(sys.exit, _NotingExit):
            sys.exit = _NotingExit()
        _watching.append(self)

    def stop(self) -> None:
        """Let go of everything. Calling it again does nothing."""
        self._launcher, self._at_exit = [], None
        if self in _watching:
            _watching.remove(self)
        if not _watching and isinstance(sys.exit, _NotingExit):
            sys.exit = sys.exit.original

    def crash(self) -> BaseException | None:
        """Return the exception that the trial's code died of, if there is one."""
        if hasattr(sys, "ps1"):  # At a prompt or in a notebook, work goes on after an error.
            return None
        uncaught: BaseException | None = getattr(sys, "last_value", None)
        if uncaught is not None and id(uncaught) != self._uncaught_before:
            return uncaught
        return self._at_exit or self._kept_by_a_launcher()

    def note_exit(self, handled: BaseException) -> None:
        """Hear that the program is about to exit with a failure, while it handles an exception."""
        # After its last job, a launcher may raise again what an earlier job died of.
        codes = set(self._calls.values())
        is_anothers = any(f.f_code in codes and not self._knows(f) for f in _frames_of(handled))
        self._at_exit = self._kept_by_a_launcher() or (None if is_anothers else handled)

    def _knows(self, frame: FrameType) -> bool:
        return self._calls.get(id(frame)) is frame.f_code

    def _kept_by_a_launcher(self) -> BaseException | None:
        for found in gc.get_objects():
            if issubclass(type(found), Exception) and self._ended_a_call(found):
                return cast(Exception, found)
        return None

    def _ended_a_call(self, error: BaseException) -> bool:
        """The first frame of a traceback caught the exception, which ended all the others."""
        frames = _frames_of(error)
        passed = [frame for frame in frames if frame.f_code in self._calls.values()]
        return all(map(self._knows, passed)) and any(frame is not frames[0] for frame in passed)


_watching: list[CrashWatch] = []


class _NotingExit:
    def __init__(self) -> None:
        self.original = sys.exit
        functools.update_wrapper(self, sys.exit)

    def __call__(self, status: Any = None, /) -> NoReturn:
        if status not in (None, 0):
            note_failing_exit()
        self.original(status)


def note_failing_exit() -> None:
    """Blame the exception that is being handled, if any, for the trials that are left open."""
    handled = sys.exc_info()[1]
    if handled is not None and not isinstance(handled, SystemExit):
        for watch in _watching:
            watch.note_exit(handled)


def passing_through_finally() -> BaseException | None:
    """Return the exception on whose way out a `finally` clause is running now, if there is one."""
    _, error, entry = sys.exc_info()
    if entry is None:
        return None
    import ast
    import linecache

    frame = entry.tb_frame
    try:
        tree = ast.parse("".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals)))
    except (SyntaxError, ValueError):  # The file has been edited since.
        return None
    for node in ast.walk(tree):
        if isinstance(node, ast.Try) and node.finalbody:
            first, last = node.finalbody[0].lineno, node.end_lineno or 0
            if node.lineno <= entry.tb_lineno < first <= frame.f_lineno <= last:
                return error
    return None


def _frames_of(error: BaseException) -> list[FrameType]:
    return [frame for frame, _ in traceback.walk_tb(error.__traceback__)]


def _is_a_launchers(frame: FrameType) -> bool:
    is_own = str(frame.f_globals.get("__name__")).startswith("skelly.")
    return "-packages" in frame.f_code.co_filename and not is_own
