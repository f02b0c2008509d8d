"""The functions that a training script calls."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, MutableMapping
from pathlib import Path
from typing import Any

from skelly.base import files
from skelly.base.extras import needing_torch
from skelly.base.text import brief
from skelly.errors import SkellyError
from skelly.tracking import current, runtime
from skelly.tracking.lifecycle import Trial


def trial(
    project: files.StrPath | None = None,
    params: object = None,
    *,
    name: str | None = None,
    tags: Iterable[str] | str = (),
    seed: int | None = None,
    resume: files.StrPath | None = None,
    allow_changes: bool = False,
    fresh_code: bool = False,
    fork: files.StrPath | None = None,
) -> Trial:
    """Return a trial to use as a `with` block, or with `start()` and `finish()`.

    Args:
        project: The project's folder, created if missing. Default: `$SKELLY_PROJECT`, else `proj`.
        params: A Mapping, Namespace or dataclass. Nested ones are flattened with `.`.
        name: A label for people, which also picks the trial on command lines.
        tags: More labels.
        seed: Seeds random, numpy and torch, and is recorded as the parameter `seed`.
        resume: A trial to go on with, or "auto" for one of this script with these parameters.
        allow_changes: Lets a resumed trial take parameters that differ from the recorded ones.
        fresh_code: Makes `resume="auto"` count only trials of the present code.
        fork: "TRIAL" or "TRIAL@ITERATION", whose parameters and checkpoint this one starts from.
    """
    make: Callable[..., Trial] = runtime.block_hook or Trial
    return make(
        project,
        params,
        name=name,
        tags=tags,
        seed=seed,
        resume=resume,
        allow_changes=allow_changes,
        fresh_code=fresh_code,
        fork=fork,
    )


def metric(
    values: Mapping[str, Any] | None = None, /, *, iteration: int | None = None, **named: Any
) -> None:
    """Log one row. Once this returns, the row survives `kill -9`.

    Args:
        values: Values by name, for names that are not keywords. Nested dicts flatten with `.`.
        iteration: The row's step. Default: the last one plus 1, from 0.
        **named: More values: numbers, booleans, text, one-element arrays and tensors, or media
            such as an `Image`, alone or in a list. A row of nothing but media has the last row's
            iteration by default, and never moves the default.
    """
    current.target().log_row(values, iteration, named)


def debug(message: object, *args: object) -> None:
    """Print a timestamped line and keep it in `log.txt`. Any `args` fill the message's `{}`."""
    current.target().debug(message, args)


def alert(title: str, text: str = "", level: str = "warn") -> None:
    """Record and print something that wants attention, and post it to `$SKELLY_ALERT_URL`.

    Any rank or child process may call it. The same alert within a minute counts once.

    Args:
        title: What happened, in a line.
        text: Any details.
        level: "info", "warn" or "error".
    """
    current.target().alerts.alert(title, text, level)


def trial_dir() -> Path:
    """Return the current trial's absolute directory."""
    return current.target().dir


def artifact(path: Any, name: str | None = None) -> Path:
    """Copy a file, a folder, a PIL image or a matplotlib figure into the trial; return the copy.

    Args:
        path: What to keep.
        name: Its path under `artifacts/`. Needed for images and figures. An artifact of the same
            name is replaced.
    """
    return current.target().artifact(path, name)


def save_checkpoint(
    state: Mapping[str, Any] | files.StrPath,
    *,
    iteration: int,
    monitor: str | None = None,
    mode: str | None = None,
    keep_last: int | None = None,
    background: bool = False,
) -> Path:
    """Save a checkpoint atomically and return its path.

    With sharded state (FSDP, DTensor or ZeRO), call it on every rank. It then writes a folder.

    Args:
        state: A dict of models, optimizers and plain values; or the path of a file or folder that
            the script wrote inside the trial.
        iteration: The iteration whose rows describe these weights.
        monitor: A metric already logged at that iteration. `best.ckpt` follows it.
        mode: "min" or "max", for a monitor whose name does not tell.
        keep_last: Delete all but this many checkpoints, and the best.
        background: Return once the dict is copied. The checkpoint counts when it is whole. The
            next save, a restore and the trial's end wait for it, and raise if it failed.
    """
    return current.target().save_checkpoint(state, iteration, monitor, mode, keep_last, background)


def restore_checkpoint(state: MutableMapping[str, Any] | Callable[[Path], object]) -> int:
    """Load the last checkpoint and the random generators; return the iteration to go on from.

    Args:
        state: The dict given to `save_checkpoint`: objects are loaded in place, and plain values
            are replaced in the dict. Or a function that is given the checkpoint's path.

    Returns:
        0 if there is no checkpoint, else the checkpoint's iteration plus 1.
    """
    return current.target().restore_checkpoint(state)


def load_checkpoint(path: files.StrPath) -> dict[str, Any]:
    """Return a checkpoint's dict, on the CPU, with each object as its state dict.

    It needs no trial and no process group, and runs no code from the checkpoint.

    Args:
        path: A checkpoint's file or sharded folder, such as `best.checkpoint`.
    """
    if not isinstance(path, str | os.PathLike):
        raise SkellyError(
            f"load_checkpoint takes a checkpoint's path, not {brief(path)}. `best.checkpoint` is "
            "None where no weights were saved for the best value; `skelly report` says why."
        )
    if not (found := files.absolute(path)).exists():
        raise SkellyError(
            f"There is no checkpoint at {found}. `skelly show` lists a trial's checkpoints. One "
            "that is saved in the background appears once it is whole.",
            kind="no_checkpoint",
        )
    with needing_torch("load_checkpoint"):
        from skelly.tracking.checkpoints.loading import as_dict

    return as_dict(found)


def watch_gradients(model: Any, every: int = 100) -> None:
    """Log each layer's weight and gradient norms and histograms, until the trial ends.

    They are taken at the optimizer's first step and then at every `every`th, and join the next row
    that the script logs. Nothing waits for the device.

    Args:
        model: A `torch.nn.Module`, or a dict of them by name. A second call for it sets `every`.
        every: How many of the optimizer's steps lie between two measurements.
    """
    with needing_torch("watch_gradients"):
        from skelly.tracking import gradients

    gradients.watch(model, every)
