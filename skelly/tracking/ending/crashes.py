"""Finding the exception that ended a trial which has no block to catch it.

Python keeps only an exception that nothing caught. Launchers such as Hydra and Optuna catch it,
and then exit or go on to their next job.
"""

from __future__ import annotations

import atexit
import contextlib
import dis
import functools
import gc
import itertools
import sys
import threading
import traceback
from types import CodeType, FrameType
from typing import cast

from skelly.tracking import runtime

_UNASSIGNED_TOOLS = (4, 3)


class CrashWatch:
    """Knows the calls that were under way as a trial began, and so which exception ended them."""

    def __init__(self) -> None:
        frames = [frame for frame, _ in traceback.walk_stack(sys._getframe(1))]
        # By id, since holding the script's frames would keep its tensors alive.
        self._calls: dict[int, CodeType] = {id(frame): frame.f_code for frame in frames}
        # A launcher's frames are held, so that the exception which one of them keeps lasts.
        self._launcher = [frame for frame in frames if _is_a_launchers(frame)]
        self._outermost = _outermost_of_main(frames[-1])
        self._uncaught_before = id(getattr(sys, "last_value", None))
        self._handled_before = _handled_now()
        self._at_exit: BaseException | None = None
        runtime.watch_exits(self)

    def stop(self) -> None:
        """Let go of everything. Calling it again does nothing."""
        self._launcher, self._at_exit = [], None
        runtime.unwatch_exits(self)

    def crash(self) -> BaseException | None:
        """Return the exception that the trial's code died of, if there is one."""
        if hasattr(sys, "ps1"):  # At a prompt or in a notebook, work goes on after an error.
            return None
        return self.fatal() or self._kept_by_a_launcher()

    def fatal(self) -> BaseException | None:
        """Return the exception of which the process is exiting, if there is one."""
        error = None if hasattr(sys, "ps1") else self.uncaught()
        return self._at_exit if error is None else error

    def uncaught(self) -> BaseException | None:
        """Return what nothing has caught since the trial began, even at a prompt."""
        error = getattr(sys, "last_value", None)
        return None if id(error) == self._uncaught_before else error

    def is_exiting(self) -> bool:
        """As the process ends, say whether an exception or an exit cut the script's code short."""
        step = dis.opname[self._outermost.f_code.co_code[self._outermost.f_lasti]]
        return not step.startswith("RETURN")

    def handled(self) -> BaseException | None:
        """Return the exception that is being handled, unless the trial began in its handler."""
        return None if _handled_now() == self._handled_before else sys.exc_info()[1]

    def is_passed_on(self, handled: BaseException) -> bool:
        """Say whether the clause or `__exit__` that has this exception is bound to pass it on."""
        if not (frames := _frames_of(handled)):
            return False
        steps = {step.offset: step for step in dis.get_instructions(frames[0].f_code)}
        now = max(offset for offset in steps if offset <= frames[0].f_lasti)
        if steps[now].opname != "WITH_EXCEPT_START":
            return _always_raises(steps, now)
        callers = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
        exiting = next((frame for frame in callers if frame.f_back is frames[0]), None)
        return exiting is not None and not _may_suppress(exiting)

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


@functools.cache
def hear_raised_exits() -> None:
    """Note the status of any `SystemExit` that ends the script, as Python allows from 3.12 on."""
    if sys.version_info >= (3, 12):
        monitoring = sys.monitoring
        for tool in [each for each in _UNASSIGNED_TOOLS if not monitoring.get_tool(each)][:1]:
            monitoring.use_tool_id(tool, "skelly")
            monitoring.register_callback(tool, monitoring.events.PY_UNWIND, _note_unwinding)
            monitoring.set_events(tool, monitoring.events.PY_UNWIND)
            atexit.register(monitoring.set_events, tool, 0)


def _note_unwinding(code: CodeType, offset: int, error: BaseException) -> None:
    is_exit = isinstance(error, SystemExit) and sys._getframe(1).f_back is None
    if is_exit and threading.current_thread() is threading.main_thread():
        status = cast(SystemExit, error).code
        runtime.exit_status = 0 if status is None else status


def _outermost_of_main(otherwise: FrameType) -> FrameType:
    frame = sys._current_frames().get(threading.main_thread().ident or 0, otherwise)
    while frame.f_back is not None:
        frame = frame.f_back
    return frame


def _handled_now() -> tuple[int, int]:
    _, error, entry = sys.exc_info()
    return id(error), entry.tb_lasti if entry else -1


def _always_raises(steps: dict[int, dis.Instruction], start: int) -> bool:
    following = dict(itertools.pairwise(steps))
    offsets = [start]
    for offset in offsets:
        step = steps[offset]
        if step.opname.startswith(("POP_EXCEPT", "RETURN")) or step.argval == "SystemExit":
            return False
        if step.opname in ("RERAISE", "RAISE_VARARGS"):
            continue
        is_jump = step.opcode in dis.hasjrel + dis.hasjabs and "SETUP" not in step.opname
        targets = [step.argval] if is_jump else []
        if not step.opname.startswith(("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_ABSOLUTE")):
            targets.append(following.get(offset, offset))
        offsets += [target for target in targets if target not in offsets]
    return True


def _may_suppress(exiting: FrameType) -> bool:
    if exiting.f_code is contextlib.ExitStack.__exit__.__code__:
        return bool(exiting.f_locals.get("suppressed_exc"))
    for before, step in itertools.pairwise(dis.get_instructions(exiting.f_code)):
        if step.opname == "RETURN_CONST" and step.argval:
            return True
        if step.opname == "RETURN_VALUE" and ("CONST" not in before.opname or before.argval):
            return True
    return False


def _frames_of(error: BaseException) -> list[FrameType]:
    return [frame for frame, _ in traceback.walk_tb(error.__traceback__)]


def _is_a_launchers(frame: FrameType) -> bool:
    is_own = str(frame.f_globals.get("__name__")).startswith("skelly.")
    return "-packages" in frame.f_code.co_filename and not is_own
