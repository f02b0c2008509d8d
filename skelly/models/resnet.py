"""ResNets for images of about 32 pixels."""

from __future__ import annotations

from torch import nn


def small_image_resnet(depth: int, *, num_classes: int, in_channels: int) -> nn.Module:
    """Return torchvision's ResNet with a stem that keeps the image's size.

    The ImageNet stem shrinks each side four times, which leaves little of a small image.
    """
    from torchvision.models import get_model

    model: nn.Module = get_model(f"resnet{depth}", weights=None, num_classes=num_classes)
    stem = nn.Conv2d(in_channels, 64, kernel_size=3, padding=1, bias=False)
    nn.init.kaiming_normal_(stem.weight, mode="fan_out", nonlinearity="relu")
    model.conv1 = stem
    model.maxpool = nn.Identity()
    return model
