"""Turning stored pixels into a model's input, a whole batch at a time."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Augmentation:
    """A random shift of up to `crop_padding` pixels over black, and a random mirror image."""

    crop_padding: int = 0
    flip: bool = False

    def draw(self, count: int, generator: torch.Generator) -> Tensor:
        """Return the top, the left and whether to mirror, in a row for each of `count` images."""
        corners = torch.randint(2 * self.crop_padding + 1, (count, 2), generator=generator)
        mirrored = torch.randint(2 if self.flip else 1, (count, 1), generator=generator)
        return torch.cat([corners, mirrored], dim=1)

    def apply(self, images: Tensor, draws: Tensor) -> Tensor:
        """Crop and mirror each image as its row of `draws` says."""
        if not self.crop_padding and not self.flip:
            return images
        count, _, height, width = images.shape
        top, left, mirrored = draws.unbind(1)
        padded = torch.nn.functional.pad(images, [self.crop_padding] * 4)
        windows = padded.unfold(2, height, 1).unfold(3, width, 1)  # Every crop, as a view.
        each = torch.arange(count, device=images.device)
        crops = windows[each, :, top, left]
        # Picking whole images is eight times as fast as torch.where on bytes.
        return torch.cat([crops, crops.flip(3)]).index_select(0, each + mirrored * count)


class Preparation:
    """Augments bytes and normalises them, on one device and in one memory layout."""

    def __init__(
        self,
        augmentation: Augmentation,
        statistics: tuple[Tensor, Tensor],
        channels: int,
        channels_last: bool,
        device: torch.device,
    ) -> None:
        self.device = device
        self._augmentation = augmentation
        self._mean, self._deviation = (value.to(device) for value in statistics)
        self._channels = channels
        self._layout = torch.channels_last if channels_last else torch.contiguous_format

    def draw(self, count: int, generator: torch.Generator) -> Tensor:
        """Draw on the host, so that every device sees the same epoch, and send it over once."""
        return self._augmentation.draw(count, generator).to(self.device, non_blocking=True)

    def apply(self, images: Tensor, draws: Tensor) -> Tensor:
        pixels = self._augmentation.apply(images, draws).float()
        inputs = pixels.sub_(self._mean).div_(self._deviation).expand(-1, self._channels, -1, -1)
        return inputs.contiguous(memory_format=self._layout)


def channel_statistics(images: Tensor) -> tuple[Tensor, Tensor]:
    """Return each channel's mean and deviation, with shape (C, 1, 1).

    A histogram needs no float copy of the images, and its sums do not depend on the thread count.
    """
    counts = torch.stack([plane.flatten().bincount(minlength=256) for plane in images.unbind(1)])
    shares = counts.double() / counts.sum(1, keepdim=True)
    levels = torch.arange(256, device=images.device)
    mean = (shares * levels).sum(1, keepdim=True)
    deviation = (shares * (levels - mean) ** 2).sum(1).sqrt()
    deviation = torch.where(deviation > 0, deviation, 1.0)
    return mean.float().view(-1, 1, 1), deviation.float().view(-1, 1, 1)
