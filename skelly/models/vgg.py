"""VGG networks for images of about 32 pixels."""

from __future__ import annotations

from torch import nn

_WIDTHS = (64, 128, 256, 512, 512)
CONVOLUTIONS_PER_STAGE = {
    11: (1, 1, 2, 2, 2),
    13: (2, 2, 2, 2, 2),
    16: (2, 2, 3, 3, 3),
    19: (2, 2, 4, 4, 4),
}


def small_image_vgg(depth: int, *, num_classes: int, in_channels: int) -> nn.Module:
    """Return VGG's convolutions with batch norm, under one linear layer in place of three."""
    layers: list[nn.Module] = []
    for width, count in zip(_WIDTHS, CONVOLUTIONS_PER_STAGE[depth], strict=True):
        for _ in range(count):
            convolution = nn.Conv2d(in_channels, width, kernel_size=3, padding=1, bias=False)
            layers += [convolution, nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
            in_channels = width
        layers.append(nn.MaxPool2d(2, ceil_mode=True))  # Rounding up keeps a last pixel.
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(in_channels, num_classes)
    return nn.Sequential(*layers, *head)
