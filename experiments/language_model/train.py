"""Train a small GPT at a constant rate, and fork it to try decays. Runs alone or under torchrun."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pydoc_data.topics import topics
from typing import Literal

import torch
from model import GPT
from torch import Tensor, distributed

import skelly

DECAYS = {
    "none": lambda done: 1.0,
    "linear": lambda done: 1 - done,
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
    "sqrt": lambda done: 1 - math.sqrt(done),
}
HEADS, VAL_ROWS = 4, 192


@dataclass
class Settings:
    steps: int = 600
    lr: float = 5e-3
    warmup_steps: int = 30
    decay: Literal["none", "linear", "cosine", "sqrt"] = "none"
    decay_steps: int = 200  # The last ones.
    batch_size: int = 24  # Of all ranks together.
    layers: int = 2
    width: int = 64
    context: int = 48
    dropout: float = 0.05
    save_every: int = 100
    device: str = "cpu"

    def rate_at(self, step: int) -> float:
        """Return a step's share of the peak rate."""
        done = min(max(step - (self.steps - self.decay_steps), 0) / self.decay_steps, 1.0)
        return min((step + 1) / self.warmup_steps, 1.0) * DECAYS[self.decay](done)


@skelly.experiment
def train(settings: Settings, seed: int = 1) -> None:
    with ranks_on(settings.device) as device:
        fit(settings, seed, device)


def fit(settings: Settings, seed: int, device: torch.device) -> None:
    train_text, val_text = (part.to(device) for part in load_text())
    model = GPT(settings.layers, settings.width, HEADS, settings.context, settings.dropout)
    model = sharded(model.to(device))
    optimizer = torch.optim.AdamW(model.parameters(), settings.lr, betas=(0.9, 0.95))
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: settings.rate_at(step))
    if distributed.is_initialized():  # The ranks start from one model, and drop different units.
        torch.manual_seed(seed * 1000 + distributed.get_rank())

    state = {"model": model, "optimizer": optimizer, "schedule": schedule}
    for step in range(skelly.restore_checkpoint(state), settings.steps):
        loss = model.train()(rows_of(train_text, settings.batch_size, settings.context, seed, step))
        loss.backward()
        lr = schedule.get_last_lr()[0]
        skelly.metric(norms_of(model), iteration=step, train_loss=mean_over_ranks(loss), lr=lr)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()

        if (step + 1) % settings.save_every == 0 or step + 1 == settings.steps:
            with torch.no_grad():
                loss = model.eval()(rows_of(val_text, VAL_ROWS, settings.context, 0, 0))
            skelly.metric(iteration=step, val_loss=mean_over_ranks(loss))
            skelly.save_checkpoint(state, iteration=step, monitor="val_loss", background=True)


def load_text() -> tuple[Tensor, Tensor]:
    """Split the help on the language that comes with Python. Some topics repeat others' text."""
    paragraphs = list(dict.fromkeys("\n\n".join(topics.values()).split("\n\n")))
    parts = [[p for at, p in enumerate(paragraphs) if (at % 10 == 0) == held] for held in (0, 1)]
    train_text, val_text = (torch.tensor(list("\n\n".join(part).encode())) for part in parts)
    return train_text, val_text


def rows_of(text: Tensor, count: int, context: int, seed: int, step: int) -> Tensor:
    """Return this rank's share of a step's rows, which are the same on any number of ranks."""
    generator = torch.Generator().manual_seed(seed * 1_000_003 + step)
    starts = torch.randint(len(text) - context, (count, 1), generator=generator)
    if distributed.is_initialized():
        if count % distributed.get_world_size():
            raise skelly.SkellyError(f"{count} rows cannot be shared evenly among these ranks.")
        starts = starts.chunk(distributed.get_world_size())[distributed.get_rank()]
    return text[(starts + torch.arange(context + 1)).to(text.device)]


def norms_of(model: GPT) -> dict[str, Tensor]:
    """Return the norm of each parameter and of its gradient, in one collective."""
    tensors = {}
    for name, parameter in model.named_parameters():
        assert parameter.grad is not None
        tensors |= {f"weight_norm/{name}": parameter.detach(), f"grad_norm/{name}": parameter.grad}
    shards = (each.to_local() if hasattr(each, "to_local") else each for each in tensors.values())
    squares = torch.stack([shard.square().sum() for shard in shards])
    if distributed.is_initialized():
        distributed.all_reduce(squares)
    return dict(zip(tensors, squares.sqrt(), strict=True))


def mean_over_ranks(loss: Tensor) -> Tensor:
    total = loss.detach().clone()
    if distributed.is_initialized():
        distributed.all_reduce(total)
        total /= distributed.get_world_size()
    return total


def sharded(model: GPT) -> GPT:
    """Under torchrun, spread the parameters over the ranks with FSDP2, which needs torch 2.6."""
    if distributed.is_initialized():
        from torch.distributed.fsdp import fully_shard

        for block in model.blocks:
            fully_shard(block)
        # The root would otherwise keep whole parameters after an evaluation.
        fully_shard(model, reshard_after_forward=True)
    return model


@contextmanager
def ranks_on(kind: str) -> Iterator[torch.device]:
    """Join torchrun's other processes, if there are any, and yield this one's device."""
    device = torch.device(kind)
    if "LOCAL_RANK" not in os.environ:
        yield device
        return
    if device.type == "cuda":
        torch.cuda.set_device(device := torch.device("cuda", int(os.environ["LOCAL_RANK"])))
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield device
    finally:
        distributed.destroy_process_group()


if __name__ == "__main__":
    skelly.execute(train)
