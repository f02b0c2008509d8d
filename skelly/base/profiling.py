"""Profiling a block of code. The harness uses it for `--profile`; `skelly.training` exports it."""

from __future__ import annotations

import contextlib
import io
import marshal
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from skelly.base import files
from skelly.base.extras import needing_torch
from skelly.base.messages import warn
from skelly.errors import SkellyError, suggest

if TYPE_CHECKING:
    import cProfile

_Figures = dict[Any, Any]

_KINDS = ("cprofile", "torch")
_this_thread = threading.local()


@contextlib.contextmanager
def profile(
    kind: Literal["cprofile", "torch"] = "cprofile",
    path: files.StrPath | None = None,
    *,
    top: int = 15,
    max_steps: int | None = 20,
) -> Iterator[None]:
    """Profile a block, or each call of a decorated function, and print the top entries.

    Args:
        kind: "cprofile" for Python functions, or "torch" for operators, on the GPU too.
        path: Where to save the statistics or the Chrome trace. By default nowhere.
        top: How many entries to print, on standard error.
        max_steps: The torch profiler stops after this many optimizer steps, since it keeps every
            event in memory. None profiles the whole block.
    """
    if kind not in _KINDS:
        raise SkellyError(
            f"There is no profiler {kind!r}. {suggest(str(kind), _KINDS)}", kind="unknown_name"
        )
    target = None if path is None else files.absolute(path)
    if target is not None and not target.parent.is_dir():
        raise SkellyError(
            f"Cannot save a profile in {target.parent}: create that folder first.", kind="io"
        )
    with _python(target, top) if kind == "cprofile" else _torch(target, top, max_steps):
        yield


@contextlib.contextmanager
def _python(path: Path | None, top: int) -> Iterator[None]:
    import pstats

    table = io.StringIO()
    statistics: Any = pstats.Stats(stream=table)
    # A second profiler would cut off the first, so an inner block reads the outer one's figures.
    outer = getattr(_this_thread, "profiler", None)
    profiler = outer or _start_cprofile()
    if profiler is None:
        yield
        return
    _this_thread.profiler = profiler
    earlier = _figures(outer) if outer else {}
    try:
        yield
    finally:
        if outer is None:
            profiler.disable()
        _this_thread.profiler = outer
        statistics.stats = _since(earlier, _figures(profiler))
        statistics.get_top_level_stats()
        saved = marshal.dumps(statistics.stats)  # As `dump_stats` does, before folders are cut.
        statistics.strip_dirs().sort_stats("tottime").print_stats(top)
        print(table.getvalue().strip("\n"), file=sys.stderr)
        if path is not None:
            with _saving(path):
                path.write_bytes(saved)


def _start_cprofile() -> cProfile.Profile | None:
    """Start profiling the calling thread alone, or say why that cannot be."""
    import cProfile

    profiler = cProfile.Profile()
    try:
        profiler.enable()
    except ValueError:
        warn("This block is not profiled: Python runs one profiler at a time, and another is on.")
        return None
    if sys.version_info >= (3, 12):
        # Here cProfile hears every thread but keeps one call stack, so a return in one of skelly's
        # threads would end the timing of the training function.
        monitoring, tool = sys.monitoring, sys.monitoring.PROFILER_ID
        heard = monitoring.get_events(tool)
        monitoring.set_events(tool, 0)
        for event in filter(None, vars(monitoring.events).values()):
            if callback := monitoring.register_callback(tool, event, None):
                monitoring.register_callback(tool, event, _in_this_thread(callback))
        profiler.clear()
        monitoring.set_events(tool, heard)
    return profiler


def _in_this_thread(callback: Callable[..., object]) -> Callable[..., None]:
    current, wanted = threading.get_ident, threading.get_ident()

    def call(*event: object) -> None:
        if current() == wanted:
            callback(*event)

    return call


def _figures(profiler: cProfile.Profile) -> _Figures:
    profiler.snapshot_stats()
    return profiler.stats


def _since(earlier: _Figures, now: _Figures) -> _Figures:
    """Subtract counts and times, and likewise those by caller, which end a function's row."""
    changes = {}
    for function, row in now.items():
        if function not in earlier:
            changes[function] = row
        elif row[:4] != earlier[function][:4]:
            changes[function] = tuple(
                _since(old, new) if isinstance(new, dict) else new - old
                for old, new in zip(earlier[function], row, strict=True)
            )
    return changes


@contextlib.contextmanager
def _torch(path: Path | None, top: int, max_steps: int | None) -> Iterator[None]:
    with needing_torch("The torch profiler", instead="Or choose cprofile."):
        import torch
        from torch.optim.optimizer import register_optimizer_step_post_hook

    profiler = torch.profiler.profile()
    steps = 0

    def count_step(*_: object) -> None:
        nonlocal steps
        steps += 1
        if steps == max_steps:
            recording.close()

    try:
        with register_optimizer_step_post_hook(count_step), contextlib.ExitStack() as recording:
            recording.enter_context(profiler)
            yield
    finally:
        order = "self_device_time_total" if torch.cuda.is_initialized() else "self_cpu_time_total"
        table = profiler.key_averages().table(order, row_limit=top, max_name_column_width=32)
        print(table, file=sys.stderr)
        if path is not None:
            with _saving(path):
                profiler.export_chrome_trace(str(path))


@contextlib.contextmanager
def _saving(path: Path) -> Iterator[None]:
    """A profile that cannot be saved must not hide how the profiled code ended."""
    try:
        yield
    except OSError as error:
        warn(f"Cannot save the profile {path}: {error.strerror}.")
    else:
        print(f"The profile is in {path}", file=sys.stderr)
