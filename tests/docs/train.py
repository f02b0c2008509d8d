"""The `train.py` that the manual's commands refer to. It takes their flags, and no time."""

from dataclasses import dataclass, field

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
    api_key: str = ""
    optim: Optim = field(default_factory=Optim)


@skelly.experiment
def train(settings: Settings, seed: int = 1):
    for epoch in range(skelly.restore_checkpoint(print), settings.epochs):
        loss = 1 / (1 + settings.lr * epoch + seed / 100)
        scores = dict.fromkeys(["val_acc", "test_acc", "score"], 1 - loss)
        skelly.metric(scores, iteration=epoch, epoch=epoch, train_loss=loss)
        weights = skelly.trial_dir() / f"{epoch}.bin"
        weights.write_text(str(loss))
        skelly.save_checkpoint(weights, iteration=epoch, monitor="val_acc")


def evaluate(args):
    skelly.metric(test_acc=0.5)


if __name__ == "__main__":
    skelly.execute(train)
