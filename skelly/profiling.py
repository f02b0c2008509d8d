"""Profiling a block of code. The harness uses it for `--profile`; `skelly.training` exports it."""

from __future__ import annotations

import contextlib
import io
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from skelly import paths
from skelly.errors import SkellyError, suggest, warn

_KINDS = ("cprofile", "torch")


@contextlib.contextmanager
def profile(
    kind: Literal["cprofile", "torch"] = "cprofile",
    path: paths.StrPath | None = None,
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
        raise SkellyError(f"There is no profiler {kind!r}. {suggest(str(kind), _KINDS)}")
    target = None if path is None else paths.absolute(path)
    if target is not None and not target.parent.is_dir():
        raise SkellyError(f"Cannot save a profile in {target.parent}: create that folder first.")
    with _python(target, top) if kind == "cprofile" else _torch(target, top, max_steps):
        yield


@contextlib.contextmanager
def _python(path: Path | None, top: int) -> Iterator[None]:
    import cProfile
    import pstats

    profiler = cProfile.Profile()
    try:
        with profiler:
            yield
    finally:
        table = io.StringIO()
        pstats.Stats(profiler, stream=table).strip_dirs().sort_stats("tottime").print_stats(top)
        print(table.getvalue().strip("\n"), file=sys.stderr)
        if path is not None:
            with _saving(path):
                profiler.dump_stats(path)


@contextlib.contextmanager
def _torch(path: Path | None, top: int, max_steps: int | None) -> Iterator[None]:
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
