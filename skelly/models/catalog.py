"""The models that have a name."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from torch import nn

from skelly.models.resnet import small_image_resnet
from skelly.training.checks import require_count
from skelly.training.registry import Registry

_models: Registry[Callable[..., nn.Module]] = Registry("architecture")


def add_model(name: str, build: Callable[..., nn.Module]) -> None:
    """Name a class or function that is called as `build(num_classes=..., in_channels=...)`."""
    _models.add(name, build)


def build_model(name: str, num_classes: int = 10, in_channels: int = 3) -> nn.Module:
    """Return a freshly initialised model that gives one logit per class."""
    build = _models.find(name)
    require_count("num_classes", num_classes)
    require_count("in_channels", in_channels)
    return build(num_classes=num_classes, in_channels=in_channels)


for _depth in (18, 34, 50, 101, 152):
    add_model(f"ResNet{_depth}", partial(small_image_resnet, _depth))
