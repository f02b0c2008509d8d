"""One pass over a loader, to train or to evaluate."""

from __future__ import annotations

import contextlib
import itertools
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from skelly.errors import SkellyError
from skelly.text import brief
from skelly.training.checks import require_count
from skelly.training.progress import Progress
from skelly.training.step import BatchFunction, Metric, Stepper

# Where each TensorBoard writer's x axis stands, for callers who do not count steps themselves.
_steps_written: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()


def pass_epoch(
    model: nn.Module,
    loss_fn: BatchFunction,
    loader: Iterable[Any],
    optimizer: torch.optim.Optimizer | None = None,
    scheduler: LRScheduler | None = None,
    batch_metrics: Mapping[str, Metric | BatchFunction] | None = None,
    show_running: bool = True,
    device: torch.device | str | None = None,
    writer: Any = None,
    *,
    max_chunk: int | None = None,
    schedule_per: Literal["epoch", "batch"] = "epoch",
    on_step: Callable[..., object] | None = None,
    first_iteration: int | None = None,
    name: str | None = None,
    progress: bool = True,
) -> tuple[float, dict[str, float]]:
    """Train for one epoch if `model.training`, else evaluate.

    Args:
        model: The network, already on its device.
        loss_fn: Gives the batch's mean loss from `(output, target)`.
        loader: Yields `(inputs, target)`. It need not have a length.
        optimizer: Needed to train; left alone in evaluation, like `scheduler`.
        scheduler: Stepped as `schedule_per` says.
        batch_metrics: By name, metric objects or functions like `loss_fn`.
        show_running: Show the means so far, rather than the latest batch's values.
        device: Where batches go. By default, where the model is.
        writer: A TensorBoard writer. It gets the pass's means as "NAME/loss" and so on.
        max_chunk: The most samples in one forward pass. Gradients add up over a batch's chunks.
        schedule_per: Step the scheduler after the "epoch", or after each "batch".
        on_step: Called as `on_step({"NAME_loss": ..., ...}, iteration=...)` after each batch, with
            values that are still on the device. `skelly.metric` fits.
        first_iteration: The first batch's `iteration`. Without it, `on_step` gets None.
        name: What to call this pass. By default "train" or "val".
        progress: Whether to show a progress line.

    Returns:
        The loss, and each batch metric by name, as means over samples.
    """
    if not model.training:
        optimizer = scheduler = None
    elif optimizer is None:
        raise SkellyError(
            "The model is in training mode and there is no optimizer. "
            "Give one to train, or call model.eval() to evaluate."
        )
    _check_options(scheduler, schedule_per, max_chunk)
    name = name or ("train" if model.training else "val")
    device = _device_of(model) if device is None else torch.device(device)
    stepper = Stepper(model, loss_fn, optimizer, batch_metrics or {}, max_chunk)

    done = 0
    with contextlib.closing(Progress(_length(loader), name)) as bar:
        for batch in loader:
            values = stepper.step(*_prepare(batch, device))
            if scheduler is not None and schedule_per == "batch":
                scheduler.step()
            if on_step is not None:
                iteration = None if first_iteration is None else first_iteration + done
                on_step({f"{name}_{key}": values[key] for key in values}, iteration=iteration)
            done += 1
            if progress and bar.due():  # The only wait for the device, and only for a redraw.
                bar.show(done, _describe(stepper.means() if show_running else values))
        if not done:
            raise SkellyError(
                f"The {name} loader gave no batches. It is empty, or an iterator that is used up, "
                "or has drop_last=True and less than one batch of data."
            )
        means = stepper.means()
        if progress:
            bar.finish(done, _describe(means))

    if scheduler is not None and schedule_per == "epoch":
        scheduler.step()
    if writer is not None:
        before = _steps_written.get(writer, 0) if first_iteration is None else first_iteration
        _steps_written[writer] = before + (done if model.training else 0)
        for key, mean in means.items():
            writer.add_scalar(f"{name}/{key}", mean, _steps_written[writer])
    return means.pop("loss"), means


def _check_options(scheduler: LRScheduler | None, schedule_per: str, max_chunk: int | None) -> None:
    if schedule_per not in ("epoch", "batch"):
        raise SkellyError(f"schedule_per must be 'epoch' or 'batch', not {brief(schedule_per)}.")
    if isinstance(scheduler, ReduceLROnPlateau):
        raise SkellyError(
            "ReduceLROnPlateau needs a validation score. Leave it out of pass_epoch, and call "
            "scheduler.step(score) after evaluating."
        )
    if max_chunk is not None:
        require_count("max_chunk", max_chunk)


def _device_of(model: nn.Module) -> torch.device | None:
    first = next(itertools.chain(model.parameters(), model.buffers()), None)
    return None if first is None else first.device


def _length(loader: Any) -> int | None:
    try:
        return len(loader)
    except TypeError:  # A DataLoader has `__len__` even when its data set has none.
        return None


def _prepare(batch: Any, device: torch.device | None) -> tuple[Tensor, Tensor]:
    match batch:
        case (Tensor() as inputs, Tensor() as target):
            # A copy to the host that does not block could be read before it lands.
            ahead = device is not None and device.type == "cuda"
            return inputs.to(device, non_blocking=ahead), target.to(device, non_blocking=ahead)
    raise SkellyError(f"A batch must be two tensors, (inputs, target), not {brief(batch)}.")


def _describe(values: Mapping[str, Tensor | float]) -> str:
    return " - ".join(f"{name}: {float(value):.4f}" for name, value in values.items())
