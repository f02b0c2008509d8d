"""Sending a trial along with the work that its code gives to a thread, a pool or a process.

Python has no hook for that, so the methods by which work changes hands are wrapped. They stay
wrapped once a trial has opened, because workers outlive trials.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

from skelly.tracking.meeting import launching
from skelly.tracking.process.places import Place
from skelly.tracking.runtime import finish_saves, imports, places

_Wrapper = Callable[..., Any]


class _PlacedTask:
    """A function that runs for the trial of the code that made this, in whichever process."""

    def __init__(self, function: Callable[..., Any], place: Place) -> None:
        self._function, self._place = function, place
        self._address = places.resolved(place).address

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return places.call_in(self._place, self._function, *args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return _task_in_worker, (self._function, self._address)


def _task_in_worker(function: Callable[..., Any], address: str) -> _PlacedTask:
    install()  # The task may start threads of its own.
    return _PlacedTask(function, Place(address))


class _Unpickled:
    """Becomes the result of a call, which is made in the process that unpickles it."""

    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        self._call = function, args

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


def _as_tasks(**positions: int) -> _Wrapper:
    """Wrap a method that takes functions, at these positions or by these keywords."""

    def wrapper(method: _Wrapper, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        place, listed = places.belonging(), list(args)
        for name, position in positions.items():
            if position < len(listed):
                if listed[position] is not None:
                    listed[position] = _PlacedTask(listed[position], place)
            elif kwargs.get(name) is not None:
                kwargs[name] = _PlacedTask(kwargs[name], place)
        return method(owner, *listed, **kwargs)

    return wrapper


def _submit_to_threads(method: _Wrapper, executor: Any, /, *args: Any, **kwargs: Any) -> Any:
    if type(executor).__name__ == "InterpreterPoolExecutor":  # Skelly cannot be imported there.
        return method(executor, *args, **kwargs)
    return _FIRST(method, executor, *args, **kwargs)


def _start_thread(start: _Wrapper, thread: Any, /) -> Any:
    places.bequeath(thread)
    return start(thread)


def _start_process(start: _Wrapper, process: Any, /) -> Any:
    """A fork server's children have the environment that it had, whenever it was started."""
    _watch_the_exit()
    place = places.resolved()
    process._skelly_place = _Unpickled(_adopt, place.address, place.note)
    return start(process)


def _adopt(address: str, note: str) -> None:
    places.adopt(address, note)
    if address:
        launching.watch_for_groups()
        _watch_the_exit()


@functools.cache
def _watch_the_exit() -> None:
    """A child of `multiprocessing` may end with no `atexit`, and its status is settled here."""
    kind = sys.modules["multiprocessing.process"].BaseProcess
    kind._bootstrap = _wrapped(kind._bootstrap, _run_child)


def _run_child(run: _Wrapper, /, *args: Any, **kwargs: Any) -> Any:
    status = run(*args, **kwargs)
    return status if finish_saves() else status or 1


def _start_program(start: _Wrapper, popen: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The environment has room for one trial, and threads may each have their own."""
    if args and launching.starts_a_rank(args[0], kwargs.get("env")):
        command, kwargs["env"] = launching.prepare_rank(args[0], kwargs["env"])
        args = (command, *args[1:])
    wanted = places.resolved().environment()
    advertised = {name: os.environ.get(name, "") for name in wanted}
    given = os.environ if kwargs.get("env") is None else kwargs["env"]
    is_inherited = all(given.get(name, "") == value for name, value in advertised.items())
    if wanted != advertised and is_inherited and len(args) <= _ARGUMENTS_BEFORE_ENV:
        kwargs["env"] = {**given, **wanted}
    return start(popen, *args, **kwargs)


def _put(put: _Wrapper, queue: Any, /, obj: Any, *args: Any, **kwargs: Any) -> Any:
    """A child that takes its work from a queue, as a DataLoader's does, follows the sender."""
    place = places.resolved()
    # Subclasses look into what they carry, and None is the usual word to stop.
    is_plain = type(queue).__module__ == "multiprocessing.queues"
    if is_plain and obj is not None and place.recorder is not None:
        obj = _Unpickled(_receive, obj, *_postmark(place))
    return put(queue, obj, *args, **kwargs)


def _call_manager(call: _Wrapper, proxy: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Only this process's own manager is known to keep items as they are, and to have skelly."""
    is_own = type(proxy._manager) is sys.modules["multiprocessing.managers"].SyncManager
    if is_own and args[:1] in (("put",), ("put_nowait",)) and args[1:] and args[1]:
        place, (item, *options) = places.resolved(), args[1]
        is_plain = proxy._token.typeid in ("Queue", "JoinableQueue")
        if is_plain and hasattr(proxy._manager, "shutdown") and place.recorder is not None:
            # It is unpickled twice: by the manager, and then by the process that takes it.
            item = _Unpickled(_Unpickled, _receive, item, *_postmark(place))
            args = (args[0], (item, *options), *args[2:])
    return call(proxy, *args, **kwargs)


def _postmark(place: Place) -> tuple[int, str, list[str]]:
    return os.getpid(), place.address, [each.address for each in places.nested_with(place)]


def _receive(message: Any, sender: int, address: str, nested: list[str]) -> Any:
    parent = sys.modules["multiprocessing"].parent_process()
    if parent is not None and parent.pid == sender:
        places.follow_parent(address, nested)
    return message


_ARGUMENTS_BEFORE_ENV = 10
_FIRST = _as_tasks(fn=0)
_POOL = {
    **{f"Pool.{name}": _as_tasks(func=0) for name in ("map", "starmap", "imap", "imap_unordered")},
    **{
        f"Pool.{name}_async": _as_tasks(func=0, callback=3, error_callback=4)
        for name in ("apply", "map", "starmap")
    },
}
_WRAPPERS: dict[str, dict[str, _Wrapper]] = {
    "threading": {"Thread.start": _start_thread},
    "subprocess": {"Popen.__init__": _start_program},
    "concurrent.futures": {"Future.add_done_callback": _FIRST},
    "concurrent.futures.thread": {"ThreadPoolExecutor.submit": _submit_to_threads},
    "concurrent.futures.process": {"ProcessPoolExecutor.submit": _FIRST},
    "multiprocessing.process": {"BaseProcess.start": _start_process},
    "multiprocessing.managers": {"BaseProxy._callmethod": _call_manager},
    "multiprocessing.pool": _POOL,
    "multiprocessing.queues": {
        f"{kind}.put": _put for kind in ("Queue", "JoinableQueue", "SimpleQueue")
    },
    "multiprocess.pool": _POOL,
    "joblib.externals.loky.process_executor": {"ProcessPoolExecutor.submit": _FIRST},
    "loky.process_executor": {"ProcessPoolExecutor.submit": _FIRST},
}


@functools.cache
def install() -> None:
    """Wrap the methods of each library, now or when it loads. Calling it again does nothing."""
    launching.watch_for_groups()
    imports.when_loaded("queue", _follow_queues)
    for name in _WRAPPERS:
        imports.when_loaded(name, _wrap_methods)


def _follow_queues(module: Any) -> None:
    from skelly.tracking.handover import queues

    queues.install()


def _wrap_methods(module: Any) -> None:
    for path, wrapper in _WRAPPERS[module.__name__].items():
        kind, name = path.split(".")
        owner = getattr(module, kind)
        setattr(owner, name, _wrapped(getattr(owner, name), wrapper))


def _wrapped(method: _Wrapper, wrapper: _Wrapper) -> _Wrapper:
    @functools.wraps(method)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(method, *args, **kwargs)

    return wrapped
