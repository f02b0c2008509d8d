"""All that tracking keeps for a whole process, and the hooks that it sets there.

- From this module's import on, there are hooks for a fork and for the process's exit.
- While a trial is open, skelly hears of signals, and `console` copies what is printed. For a trial
  with no block to catch an exception, `sys.exit` is wrapped as well. The stand-in for W&B wraps it
  from its import on.
- From the first trial on, an import hook tells `randomness` of each generator to seed, and
  `handover` of each library whose threads, pools and queues must carry a trial along. `meeting`
  hears of each process group that torch forms.

The rest of tracking and the loggers import this module, so it holds their objects as `Any`.
"""

from __future__ import annotations

import atexit
import builtins
import collections
import contextlib
import functools
import os
import sys
import threading
import time
from collections.abc import Callable
from types import TracebackType
from typing import Any, NoReturn

from skelly.base.messages import print_error
from skelly.errors import SkellyError
from skelly.tracking.process.groups import default_group
from skelly.tracking.process.imports import ImportWatch
from skelly.tracking.process.places import Places
from skelly.tracking.process.signals import TERMINATING, SignalWatch

_WAIT_FOR_POSTS_S = 5.0
_EXITS = ((sys, "exit"), (builtins, "exit"), (builtins, "quit"))

# What `skelly run`, `supply_args` or a rerun leaves for the script's `execute`. Only the harness
# looks inside.
invocation: Any = None
# If set, `skelly.trial` passes its arguments to this, and returns the `Trial` that it makes.
block_hook: Callable[..., Any] | None = None
# Where a script runs from a copy of its folder, this gives the path that a record is to name.
original_path: Callable[[str], str] = str

# How many blocks the script has made, in each job of a Hydra multirun or in none.
blocks_by_job: collections.Counter[int | None] = collections.Counter()
# What each trial with an unsure match was taken for. It cannot also be the next setting of a loop.
taken_for: dict[Any, dict[str, Any]] = {}
# Its `trial` is the one that the calling thread last began with `start()`.
started = threading.local()

# The last `WORLD_SIZE` above 1 that this process has seen.
declared_size = 1
# How many trials each place in the script has opened, and the latest notices of them.
turns: collections.Counter[str] = collections.Counter()
notices: collections.deque[Any] = collections.deque(maxlen=256)
# Whether the last wait for rank 0 came to nothing, and a process group whose store cannot be used.
waited_in_vain = False
unusable_group: Any = None
# What each open trial does when this process joins a process group.
group_listeners: list[Callable[[], None]] = []
# The `Turn` of each open trial that this process keeps apart from rank 0's.
kept_apart: set[Any] = set()
# For each `Recorder` made before this process knew that it is not rank 0, what replaces it.
stand_ins: dict[Any, Any] = {}
# For a rank that this process starts: what `skelly run` was given, or else all that follows
# `python` in a rerun, and a sweep's variable.
run_target: str | None = None
rerun_arguments: list[str] = []
hidden_variables: dict[str, str] = {}

# Which trial each thread, task and child process belongs to.
places = Places()
# Each `Recorder` with which this process writes to another's trial.
guests: list[Any] = []
# Each `OwnedAttempt` that is running, and each that was finished while an exception was being
# handled, which may yet be raised again.
running: list[Any] = []
in_doubt: list[Any] = []
# Each framework logger's `TrialLink` that has a trial of its own open.
owning_links: list[Any] = []
# By project and folder: the link that `SummaryWriter`s share, and those of them that are open.
writers_links: dict[Any, tuple[Any, Any]] = {}
# The `CrashWatch` of each open trial that has no block.
crash_watches: list[Any] = []
# The status that the main thread last tried to exit with while there was such a trial, if any, and
# whether `sys.exit` stays wrapped while there is none.
exit_status: Any = None
hears_every_exit = False
# Each `Post` of an alert that is still on its way.
posts: list[Any] = []
# Each `Saves` that has something left to finish. A fatal signal and the exit wait for those.
saving: list[Any] = []
# The signals that have told this process to stop, and how many values the stopped trial logged.
stopped_by: dict[str, int] = {}

# Each open `Loan` of the random generators, and the libraries whose generators have loaded.
loans: list[Any] = []
loaded_generators: set[str] = set()
loans_lock = threading.RLock()

# By a stream's id: the stream, the `write` that copies its output, and the one it had before.
tapped_streams: dict[int, tuple[Any, Callable[[str], Any], Any]] = {}
# While output is copied, this returns the `TrialLog` of the code that prints.
find_log: Callable[[], Any] | None = None
# Its `is_uncaptured` is set while the calling thread's output must not be copied.
printing = threading.local()

# Installed modules are looked at once for their versions, since torch alone brings thousands.
settled_modules: set[str] = set()
package_versions: dict[str, str] = {}
# A repository and a question that git has failed at: a loop of trials must not wait each time.
unanswered: set[tuple[str, str]] = set()

# A thread of skelly's holds this to import or to start a program. A child forked in the middle of
# that would wait for ever for the module, or keep the program's pipes open.
no_fork = threading.Lock()


def start_afresh() -> None:
    """Forget what earlier scripts left for later ones, as a process that runs many tests must."""
    global invocation, block_hook, declared_size, waited_in_vain, run_target
    invocation = block_hook = run_target = None
    declared_size, waited_in_vain = 1, False
    for of_ranks in (turns, notices, kept_apart, stand_ins, rerun_arguments, hidden_variables):
        of_ranks.clear()
    for left in (blocks_by_job, taken_for, in_doubt, saving, stopped_by, unanswered):
        left.clear()
    signals.uninstall()


def _in_forked_child() -> None:
    """The child is a guest in its parent's trials, and ends none. All else it inherits as it is."""
    global loans_lock, unusable_group
    if no_fork.locked():  # Not if C code forked, and told Python only afterwards.
        no_fork.release()
    loans_lock = threading.RLock()
    running.clear()
    in_doubt.clear()
    saving.clear()
    posts.clear()
    group_listeners.clear()
    notices.clear()
    unusable_group = default_group()
    signals.uninstall()
    guests.extend(each.recorder for each in places.open if each.is_written_here)
    places.after_fork()
    for guest in guests:
        guest.after_fork()


def _note_signal(name: str) -> None:
    if name in TERMINATING:
        stopped_by[name] = 0
    for attempt in running:
        attempt.note_signal(name)


def _end_attempts_by_signal(name: str) -> None:
    for attempt in running[::-1]:
        attempt.end("interrupted", f"Stopped by {name}.", dying=True)
    for saves in saving[:]:
        with contextlib.suppress(SkellyError):  # Its thread has warned of it.
            saves.wait()


def end_loggers_trials() -> None:
    """End them as their loggers would, since any trial that is open after this was interrupted."""
    for link in owning_links[::-1]:
        link.end_at_exit()


def _end_attempts_at_exit() -> None:
    for attempt in in_doubt:
        attempt.settle_doubt()
    for attempt in running[::-1]:
        attempt.end_at_exit()


def uncaught() -> BaseException | None:
    """Return the exception that nothing caught. At a prompt it may be long past, and is ignored."""
    return None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)


def _leave_others_trials() -> None:
    for guest in guests:
        guest.leave()
    places.remove_notes()


def finish_saves() -> bool:
    """As a process that ends, finish the saves that no trial's end will; say if all went well."""
    is_well = True
    for saves in saving[:]:
        try:
            saves.end()
        except SkellyError as error:
            print_error(str(error))
            is_well = False
    if not is_well:
        _wait_for_posts()
    return is_well


def _fail_if_unsaved() -> None:
    """No exception from here changes the exit status, so do what Python would have, and go."""
    if not finish_saves():
        import gc
        import io

        for each in gc.get_objects():
            with contextlib.suppress(Exception):
                if issubclass(type(each), io.IOBase):
                    each.flush()
        os._exit(1)


def _wait_for_posts() -> None:
    """A container or a batch job ends with this process, and takes the couriers along."""
    deadline = time.monotonic() + _WAIT_FOR_POSTS_S
    for post in posts[::-1]:
        post.wait(max(0.0, deadline - time.monotonic()))


class _NotingExit:
    def __init__(self, original: Callable[[Any], NoReturn]) -> None:
        functools.update_wrapper(self, original, updated=())
        self.original = original

    def __call__(self, code: Any = None) -> NoReturn:
        global exit_status
        if threading.current_thread() is threading.main_thread():
            exit_status = 0 if code is None else code
        if code not in (None, 0):
            note_failing_exit()
        self.original(code)


def note_failing_exit() -> None:
    """Blame the exception that is being handled, if any, for the trials that are left open."""
    handled = sys.exc_info()[1]
    if handled is not None and not isinstance(handled, SystemExit):
        for watch in crash_watches:
            watch.note_exit(handled)


def watch_exits(watch: Any) -> None:
    """Tell a `CrashWatch` of each call of `sys.exit` that reports a failure."""
    global exit_status
    exit_status = None
    if not crash_watches:
        _wrap_exits()
    crash_watches.append(watch)


def _wrap_exits() -> None:
    # At a prompt, `exit` may be the shell's own, which is more than a function.
    for home, name in _EXITS[:1] if hasattr(sys, "ps1") else _EXITS:
        if hasattr(home, name) and not isinstance(getattr(home, name), _NotingExit):
            vars(home)[name] = _NotingExit(getattr(home, name))


def hear_every_exit() -> None:
    """Wrap `sys.exit` for good, since `sys.exit(main())` looks it up before any trial begins."""
    global hears_every_exit
    hears_every_exit = True
    _wrap_exits()
    script, noting = sys.modules.get("__main__"), sys.exit
    if isinstance(noting, _NotingExit) and getattr(script, "exit", None) is noting.original:
        vars(script)["exit"] = noting


def unwatch_exits(watch: Any) -> None:
    """Undo `watch_exits`. Calling it again does nothing."""
    if watch in crash_watches:
        crash_watches.remove(watch)
    for home, name in () if crash_watches or hears_every_exit else _EXITS:
        if isinstance(noting := getattr(home, name, None), _NotingExit):
            vars(home)[name] = noting.original


_Edit = Callable[[TracebackType | None], TracebackType | None]


class _EditingExceptHook:
    # Not the error itself, whose frames would keep a failed trial's tensors alive.
    error_id: int
    edit: _Edit

    def __init__(self) -> None:
        self._previous = sys.excepthook

    def __call__(
        self, kind: type[BaseException], error: BaseException, entry: TracebackType | None
    ) -> None:
        if id(error) == self.error_id:
            entry = error.__traceback__ = self.edit(entry)
        self._previous(kind, error, entry)


def edit_traceback_if_uncaught(error: BaseException, edit: _Edit) -> None:
    """Change this error's traceback if it ends the program. The script may still catch it."""
    if not isinstance(sys.excepthook, _EditingExceptHook):
        sys.excepthook = _EditingExceptHook()
    sys.excepthook.error_id, sys.excepthook.edit = id(error), edit


imports = ImportWatch()
signals = SignalWatch(_note_signal, _end_attempts_by_signal)
atexit.register(_fail_if_unsaved)
atexit.register(_wait_for_posts)
atexit.register(_leave_others_trials)
atexit.register(_end_attempts_at_exit)
atexit.register(end_loggers_trials)  # Registered last, so it runs first.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=no_fork.acquire, after_in_parent=no_fork.release, after_in_child=_in_forked_child
    )
