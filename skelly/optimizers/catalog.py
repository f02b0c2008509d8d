"""The optimizers that have a name."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torch.optim import SGD, Adam, AdamW, Optimizer
from torch.optim.optimizer import ParamsT

from skelly.base.signatures import signature_of
from skelly.base.text import brief
from skelly.errors import SkellyError
from skelly.optimizers.lars import LARS
from skelly.training.registry import Registry

_optimizers: Registry[Callable[..., Optimizer]] = Registry("optimizer", adopt=lambda build: build)


def add_optimizer(name: str, build: Callable[..., Optimizer]) -> None:
    """Name a class or function that is called as `build(params, **options)`."""
    _optimizers.add(name, build)


def canonical_name(name: str) -> str:
    return _optimizers.canonical(name)


def takes_option(name: str, option: str) -> bool:
    """Return whether the optimizer has this option, as SGD has `momentum` and Adam has not."""
    try:
        signature_of(_optimizers.find(name)).bind_partial(None, **{option: None})
    except TypeError:
        return False
    return True


def build_optimizer(name: str, params: ParamsT, **options: Any) -> Optimizer:
    """Return the named optimizer. An option that it does not take is an error, never ignored."""
    build = _optimizers.find(name)
    signature = signature_of(build)
    try:
        signature.bind(params, **options)
    except TypeError as error:
        known = ", ".join(list(signature.parameters)[1:])
        raise SkellyError(f"Cannot build {name}: {error}. Its options are {known}.") from None
    try:
        optimizer: object = build(params, **options)
    except ValueError as error:  # How torch's optimizers refuse a number.
        raise SkellyError(f"Cannot build {name}: {error}") from error
    if not isinstance(optimizer, Optimizer):
        raise SkellyError(f"{name!r} must return a torch optimizer, not {brief(optimizer)}.")
    return optimizer


add_optimizer("LARS", LARS)
add_optimizer("SGD", SGD)
add_optimizer("Adam", Adam)
add_optimizer("AdamW", AdamW)
