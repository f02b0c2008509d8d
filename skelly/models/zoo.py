"""torchvision's classifiers, fitted to any number of channels and any image size."""

from __future__ import annotations

from typing import Any

from torch import Tensor, nn

_WITH_AUXILIARY_HEADS = ("googlenet", "inception_v3")
_OF_ONE_SIZE = ("vit_", "maxvit_")
_ONE_SIZE = 224


def classifier_names() -> list[str]:
    from torchvision import models

    names: list[str] = models.list_models(module=models)
    return names


def torchvision_classifier(name: str, *, num_classes: int, in_channels: int) -> nn.Module:
    """Return the untrained network, with one output and torchvision's weight names."""
    from torchvision.models import get_model, get_model_weights

    options = {"aux_logits": False, "init_weights": True} if name in _WITH_AUXILIARY_HEADS else {}
    model = get_model(name, weights=None, num_classes=num_classes, **options)
    stem = next(layer for layer in model.modules() if isinstance(layer, nn.Conv2d))
    if in_channels != stem.in_channels:
        stem.in_channels = in_channels
        stem.weight = nn.Parameter(
            stem.weight.new_empty(stem.out_channels, in_channels, *stem.kernel_size)
        )
        stem.reset_parameters()
    is_fixed = name.startswith(_OF_ONE_SIZE)
    least = min(max(weights.meta["min_size"]) for weights in get_model_weights(name))
    # On the model, because TorchScript compiles a hook only if it is a plain function.
    model.least_side, model.has_one_size = _ONE_SIZE if is_fixed else least, is_fixed
    model.register_forward_pre_hook(_resize)
    network: nn.Module = model
    return network


def _resize(model: Any, args: tuple[Tensor]) -> tuple[Tensor]:
    if len(args) != 1:  # The input was given by name.
        return args
    given, side = list(args[0].shape[-2:]), model.least_side
    wanted = [side if model.has_one_size else max(side, length) for length in given]
    if wanted == given:
        return args
    return (nn.functional.interpolate(args[0], wanted, mode="bilinear"),)
