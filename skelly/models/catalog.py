"""The models that have a name."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from torch import nn

from skelly.base.extras import needing_torch
from skelly.base.text import brief
from skelly.errors import SkellyError, suggest
from skelly.models import small, vgg, zoo
from skelly.models.resnet import small_image_resnet
from skelly.training.checks import require_count
from skelly.training.registry import Registry, accepts, name_key

Build = Callable[..., nn.Module]


def _from_torchvision(name: str) -> tuple[str, Build] | None:
    prefix, _, wanted = name.rpartition(":")
    if prefix.casefold() not in ("", "torchvision"):
        return None
    for known in zoo.classifier_names():
        if name_key(known) == name_key(wanted):
            return f"torchvision:{known}", partial(zoo.torchvision_classifier, known)
    if prefix:
        nearest = suggest(wanted, zoo.classifier_names())
        raise SkellyError(
            f"torchvision has no classifier {brief(wanted)}. {nearest}", kind="unknown_name"
        )
    return None


_models: Registry[Build] = Registry(
    "architecture",
    adopt=lambda build: build,
    family=_from_torchvision,
    family_names=lambda: (
        name for name in zoo.classifier_names() if canonical_name(name).startswith("torchvision:")
    ),
)


def add_model(name: str, build: Build) -> None:
    """Name a class or function that takes `num_classes=` and, unless it is 3, `in_channels=`."""
    _models.add(name, build)


def canonical_name(name: str) -> str:
    return _models.canonical(name)


@needing_torch("This model")
def build_model(name: str, num_classes: int = 10, in_channels: int = 3) -> nn.Module:
    """Return a freshly initialised model that gives one logit per class.

    Args:
        name: A built-in or added model, one of torchvision's, or `module:function`.
        num_classes: The number of logits.
        in_channels: The number of channels in an image.
    """
    build = _models.find(name)
    require_count("num_classes", num_classes)
    require_count("in_channels", in_channels)
    options = {"num_classes": num_classes, "in_channels": in_channels}
    # `**kwargs` would fit anything, and often goes on to a class that takes no `in_channels`.
    declared = accepts(build, **options) and not accepts(build, **options, any_other_option=None)
    if in_channels == 3 and not declared and accepts(build, num_classes=num_classes):
        del options["in_channels"]
    if not accepts(build, **options):
        raise SkellyError(
            f"{name!r} must take num_classes= and in_channels=, and need no other argument."
        )
    model: object = build(**options)
    if not isinstance(model, nn.Module):
        raise SkellyError(f"{name!r} must return a torch.nn.Module, not {brief(model)}.")
    return model


for _depth in (18, 34, 50, 101, 152):
    add_model(f"ResNet{_depth}", partial(small_image_resnet, _depth))
for _depth in vgg.CONVOLUTIONS_PER_STAGE:
    add_model(f"VGG{_depth}", partial(vgg.small_image_vgg, _depth))
add_model("ConvNet", small.convnet)
add_model("Conv4", small.conv4)
add_model("MLP", small.mlp)
