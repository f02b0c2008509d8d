"""Scoring a checkpoint of the built-in classifier again, with no training."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path
from typing import Any

import torch
from torch.nn.functional import cross_entropy

from skelly.errors import SkellyError
from skelly.recipes import classifier_flags as flags
from skelly.recipes.classifier_parts import build_loaders, build_network, device_for
from skelly.training import Accuracy, pass_epoch


def evaluate(
    params: dict[str, Any], checkpoint: Path, *, dataroot: str | None, cuda: bool | None
) -> dict[str, float]:
    """Return the validation and test scores of a trial's checkpoint, under their logged names."""
    here = {"dataroot": dataroot or params["dataroot"], "cuda": cuda, "compile": False}
    args = Namespace(**params | here)
    flags.choose_device(args)
    scores: dict[str, float] = {}
    device = device_for(args)
    _, *loaders = build_loaders(args, device)
    model = build_network(args, device).eval()
    weights = torch.load(checkpoint, map_location="cpu", weights_only=True)["model"]
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        raise SkellyError(
            f"{checkpoint} does not fit today's {args.arch}: {error}", kind="changed"
        ) from None
    for split, loader in zip(("val", "test"), loaders, strict=True):
        loss, metrics = pass_epoch(
            model,
            cross_entropy,
            loader,
            batch_metrics={"acc": Accuracy()},
            max_chunk=args.max_samples_per_gpu,
            amp=args.amp or False,
            progress=False,
        )
        scores |= {f"{split}_loss": loss, f"{split}_acc": metrics["acc"]}
    return scores
