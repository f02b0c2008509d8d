"""One pass over a loader, to train or to evaluate."""

from __future__ import annotations

import contextlib
import itertools
import warnings
from collections.abc import Callable, Iterable
from typing import Any, Literal

import torch
from torch import nn
from torch.amp.grad_scaler import GradScaler
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from skelly.base.text import brief
from skelly.errors import SkellyError
from skelly.training import ranks
from skelly.training.batches import Pair, length_of, prepare, repeated
from skelly.training.board import Board
from skelly.training.checks import require_amount, require_count
from skelly.training.history import History
from skelly.training.precision import Amp, amp_dtype, choose_scaler
from skelly.training.progress import Progress, describe
from skelly.training.scores import BatchFunction, BatchMetrics, Scores
from skelly.training.step import Stepper


def pass_epoch(
    model: nn.Module,
    loss_fn: BatchFunction,
    loader: Iterable[Any],
    optimizer: torch.optim.Optimizer | None = None,
    scheduler: LRScheduler | None = None,
    batch_metrics: BatchMetrics | None = None,
    show_running: bool = True,
    device: torch.device | str | None = None,
    writer: Any = None,
    *,
    max_chunk: int | None = None,
    amp: Amp = False,
    scaler: GradScaler | None = None,
    max_grad_norm: float | None = None,
    epoch_length: int | None = None,
    prepare_batch: Callable[[Any], Pair] | None = None,
    schedule_per: Literal["epoch", "batch"] = "epoch",
    on_step: Callable[..., object] | None = None,
    log_interval: int | None = None,
    first_iteration: int | None = None,
    name: str | None = None,
    history: History | None = None,
    progress: bool = True,
) -> tuple[float, dict[str, float]]:
    """Train for one epoch if `model.training`, else evaluate.

    Args:
        model: The network, already on its device. With a DistributedDataParallel, every rank
            must make this call, and gets the means over all ranks.
        loss_fn: Gives the batch's mean loss from `(output, target)`.
        loader: Yields `(inputs, target)`, dicts or DALI's batches. It need not have a length.
        optimizer: Needed to train; left alone in evaluation, like `scheduler`.
        scheduler: Stepped as `schedule_per` says.
        batch_metrics: By name, metric objects or functions like `loss_fn`.
        show_running: Show the means so far, rather than the latest batch's values.
        device: Where batches go. By default, where the model is.
        writer: A TensorBoard writer. It gets the pass's means as "NAME/loss" and so on.
        max_chunk: The most samples in one forward pass. Gradients add up over a batch's chunks.
        amp: Mixed precision: "bfloat16", "float16", or True for the best that the device has.
        scaler: Scales the loss in float16. By default, one that lasts as long as `optimizer`.
        max_grad_norm: Clip the gradients to this total norm.
        epoch_length: The number of batches. Training goes round a shorter loader again.
        prepare_batch: Turns what the loader yields into `(inputs, target)`.
        schedule_per: Step the scheduler after the "epoch", or after each "batch".
        on_step: Called as `on_step({"NAME_loss": ..., ...}, iteration=...)` after each batch, with
            floats on the CPU and else tensors still on the device. `skelly.metric` fits.
        log_interval: Report one step in this many to `on_step`, and to `writer` too.
        first_iteration: The first batch's `iteration`. Without it, `on_step` gets None.
        name: What to call this pass. By default "train" or "val".
        history: Takes this pass's means, and sums up the epoch in place of the pass's own line.
        progress: Whether to show a progress line.

    Returns:
        The loss, and each batch metric by name, as means over samples.
    """
    if not model.training:
        optimizer = scheduler = None
    elif optimizer is None:
        raise SkellyError(
            "The model is in training mode and there is no optimizer. "
            "Give one to train, or call model.eval() to evaluate.",
            kind="conflict",
        )
    _check_schedule(scheduler, schedule_per)
    _check_limits(
        max_grad_norm, max_chunk=max_chunk, epoch_length=epoch_length, log_interval=log_interval
    )
    training = optimizer is not None
    name = name or ("train" if training else "val")
    label = name if history is None else history._begin_pass(name)
    device = _device_of(model) if device is None else torch.device(device)
    computes_on = device or torch.device("cpu")
    dtype = amp_dtype(amp, computes_on)
    board = None if writer is None else Board(writer, name, first_iteration)

    wrapper = ranks.parallel_wrapper(model)
    if wrapper is not None and not training:
        # The wrapper's forward is a collective, and ranks may have different numbers of batches.
        ranks.copy_first_ranks_buffers(wrapper)
        model = wrapper.module
    scores = Scores(batch_metrics or {}, wrapper)
    stepper = Stepper(
        model=model,
        loss_fn=loss_fn,
        scores=scores,
        optimizer=optimizer,
        wrapper=wrapper if training else None,
        device=computes_on,
        dtype=dtype,
        scaler=None if optimizer is None else choose_scaler(scaler, dtype, optimizer, computes_on),
        max_chunk=max_chunk,
        max_grad_norm=max_grad_norm,
    )
    batches, total = _limited(loader, epoch_length, training)
    pairs = scores.watch(prepare(batch, device, prepare_batch) for batch in batches)

    done = 0
    bar = Progress(total, label, visible=progress)
    with contextlib.closing(bar), torch.set_grad_enabled(training):
        for inputs, target in pairs:
            values = stepper.step(inputs, target)
            if scheduler is not None and schedule_per == "batch":
                _step_scheduler(scheduler, may_be_early=not done and stepper.scaler is not None)
            iteration = None if first_iteration is None else first_iteration + done
            if values and not (done if iteration is None else iteration) % (log_interval or 1):
                if on_step is not None:
                    on_step({f"{name}_{key}": values[key] for key in values}, iteration=iteration)
                if board is not None and log_interval and training:
                    board.add_step(done, values)
            done += 1
            if bar.due():  # The only wait for the device, and only for a redraw.
                bar.show(done, describe(scores.so_far() if show_running else values))
        means = scores.final()
        if means is None:
            raise SkellyError(
                f"The {name} loader gave no batches with samples. It is empty, or an iterator that "
                "is used up, or has drop_last=True and less than one batch of data."
            )
        if history is None:
            bar.finish(done, describe(means))
        else:
            bar.erase()
            history._end_pass(name, means)

    if scheduler is not None and schedule_per == "epoch":
        _step_scheduler(scheduler, may_be_early=stepper.scaler is not None)
    if board is not None:
        board.finish(done if training else 0, means)
    return means.pop("loss"), means


def _limited(
    loader: Iterable[Any], epoch_length: int | None, training: bool
) -> tuple[Iterable[Any], int | None]:
    """Return the pass's batches, and their number if it is known."""
    length = length_of(loader)
    if epoch_length is None:
        return loader, length
    if training:
        return itertools.islice(repeated(loader), epoch_length), epoch_length
    return itertools.islice(loader, epoch_length), min(epoch_length, length or epoch_length)


def _step_scheduler(scheduler: LRScheduler, *, may_be_early: bool) -> None:
    if not may_be_early:
        scheduler.step()
        return
    # A scaler skips steps until its scale fits, which torch takes for calls in the wrong order.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Detected call of `lr_scheduler\.step\(\)` before")
        scheduler.step()


def _check_schedule(scheduler: LRScheduler | None, schedule_per: str) -> None:
    if schedule_per not in ("epoch", "batch"):
        raise SkellyError(f"schedule_per must be 'epoch' or 'batch', not {brief(schedule_per)}.")
    if isinstance(scheduler, ReduceLROnPlateau):
        raise SkellyError(
            "ReduceLROnPlateau needs a validation score. Leave it out of pass_epoch, and call "
            "scheduler.step(score) after evaluating.",
            kind="unsupported",
        )


def _check_limits(max_grad_norm: float | None, **counts: int | None) -> None:
    for option, count in counts.items():
        if count is not None:
            require_count(option, count)
    if max_grad_norm is not None:
        require_amount("max_grad_norm", max_grad_norm)
        if not max_grad_norm:
            raise SkellyError("max_grad_norm=0 would erase every gradient. Give None not to clip.")


def _device_of(model: nn.Module) -> torch.device | None:
    first = next(itertools.chain(model.parameters(), model.buffers()), None)
    return None if first is None else first.device
