"""ResNets for images of about 32 pixels."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from skelly.models.tracing import is_eager


class _LastStageConv(nn.Conv2d):
    """A padded 3 by 3 convolution with a short cut for when its output is a single pixel.

    Images of 8 pixels end that way. Most taps then see only padding, and leaving them out gives
    the same result in about two thirds of the whole network's training time on a CPU.
    """

    def forward(self, input: Tensor) -> Tensor:
        if is_eager(input):
            height, width = input.shape[-2:]
            if height <= self.stride[0] and width <= self.stride[1]:
                taps = self.weight[:, :, 1 : 1 + height, 1 : 1 + width]
                return torch.mm(input.flatten(1), taps.flatten(1).T)[:, :, None, None]
        return nn.functional.conv2d(input, self.weight, self.bias, self.stride, self.padding)


def small_image_resnet(depth: int, *, num_classes: int, in_channels: int) -> nn.Module:
    """Return torchvision's ResNet with a stem that keeps the image's size.

    The ImageNet stem shrinks each side four times, which leaves little of a small image.
    """
    from torchvision.models import get_model

    model = get_model(f"resnet{depth}", weights=None, num_classes=num_classes)
    model.conv1 = nn.Conv2d(in_channels, 64, kernel_size=3, padding=1, bias=False)
    nn.init.kaiming_normal_(model.conv1.weight, mode="fan_out", nonlinearity="relu")
    model.maxpool = nn.Identity()
    for layer in model.layer4.modules():
        if isinstance(layer, nn.Conv2d) and layer.kernel_size == (3, 3):
            layer.__class__ = _LastStageConv  # Only `forward` changes: weights and names stay.
    network: nn.Module = model
    return network
