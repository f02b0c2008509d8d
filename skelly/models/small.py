"""Networks small enough to train on a CPU. Each pools to a fixed grid, so any image size fits."""

from __future__ import annotations

from torch import Tensor, nn

from skelly.models.tracing import is_eager

_MLP_SIDE = 28


class Reshape(nn.Module):
    """`input.reshape(*shape)` as a layer. The shape includes the batch: `Reshape(-1, 784)`."""

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.shape = shape

    def forward(self, input: Tensor) -> Tensor:
        return input.reshape(*self.shape)

    def extra_repr(self) -> str:
        return ", ".join(map(str, self.shape))


class PoolTo(nn.AdaptiveAvgPool2d):
    """Adaptive pooling to a square, skipped when the input already has that size."""

    def forward(self, input: Tensor) -> Tensor:
        side = self.output_size
        if is_eager(input) and input.shape[-2] == side and input.shape[-1] == side:
            return input
        return nn.functional.adaptive_avg_pool2d(input, side)


def convnet(*, num_classes: int, in_channels: int) -> nn.Module:
    """Return two convolutions and two linear layers."""
    return nn.Sequential(
        *_halving_block(in_channels, 16),
        *_halving_block(16, 32),
        PoolTo(7),
        nn.Flatten(),
        nn.Linear(32 * 7 * 7, 128),
        nn.ReLU(inplace=True),
        nn.Linear(128, num_classes),
    )


def conv4(*, num_classes: int, in_channels: int) -> nn.Module:
    """Return four convolutions of 64 channels and one linear layer."""
    return nn.Sequential(
        *(layer for width in (in_channels, 64, 64, 64) for layer in _halving_block(width, 64)),
        PoolTo(2),
        nn.Flatten(),
        nn.Linear(64 * 2 * 2, num_classes),
    )


def mlp(*, num_classes: int, in_channels: int) -> nn.Module:
    """Return two hidden layers of 256 units, over the image resampled to 28 by 28 pixels."""
    return nn.Sequential(
        PoolTo(_MLP_SIDE),
        nn.Flatten(),
        nn.Linear(in_channels * _MLP_SIDE**2, 256),
        nn.ReLU(inplace=True),
        nn.Linear(256, 256),
        nn.ReLU(inplace=True),
        nn.Linear(256, num_classes),
    )


def _halving_block(in_channels: int, width: int) -> list[nn.Module]:
    # Pooling comes first, which leaves the norm and the activation a quarter of the pixels.
    return [
        nn.Conv2d(in_channels, width, kernel_size=3, padding=1, bias=False),
        nn.MaxPool2d(2, ceil_mode=True),
        nn.BatchNorm2d(width),
        nn.ReLU(inplace=True),
    ]
