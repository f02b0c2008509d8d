"""The `train.py` that the manual's commands refer to. Each score peaks at another epoch."""

import os
import random
from dataclasses import dataclass, field
from pathlib import Path

import skelly


@dataclass
class Optim:
    momentum: float = 0.0


@dataclass
class Settings:
    lr: float = 0.1
    epochs: int = 3
    arch: str = "ResNet18"
    optimizer: str = "sgd"
    batch_size: int = 64
    layers: list[int] = field(default_factory=list)
    augment: bool = True
    api_key: str | None = None
    optim: Optim = field(default_factory=Optim)


@skelly.experiment
def train(settings: Settings, seed: int = 1):
    quality = round(settings.lr / (settings.lr + 0.1) + random.random() / 1000, 4)
    quality += float(os.environ.get("DRIFT", 0))
    for epoch in range(skelly.restore_checkpoint(Path.read_text), settings.epochs):
        skelly.metric(
            iteration=epoch,
            epoch=epoch + 1,
            train_loss=1 - quality * epoch / 8,
            val_acc=quality / (1 + abs(epoch - 1)),
            test_acc=quality * (epoch + 1) / 8,
            score=-epoch,
        )
        if os.environ.get("FAIL_AT") == str(epoch):
            raise RuntimeError("out of memory")
        weights = skelly.trial_dir() / f"{epoch}.bin"
        weights.write_text(f"lr={settings.lr} seed={seed} epoch={epoch}")
        skelly.save_checkpoint(weights, iteration=epoch, monitor="val_acc")


def evaluate(args):
    skelly.metric(test_acc=0.5)


if __name__ == "__main__":
    skelly.execute(train)
