"""Where a network to fine-tune comes from: the Hugging Face Hub, or an earlier trial."""

import json
import textwrap
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn

import skelly
from skelly.models import build_model


def download(repo, file):
    try:
        return hf_hub_download(repo, file)
    except (OSError, ValueError) as error:
        raise skelly.SkellyError(
            f"Cannot get {file} of {repo} from the Hugging Face Hub: {error}\n"
            "Check the name and the network, or start from a trial with --from_project."
        ) from None


def arch_on_hub(repo):
    """Return skelly's name for the architecture of one of timm's models."""
    config = json.loads(Path(download(repo, "config.json")).read_bytes())
    if "architecture" not in config:
        raise skelly.SkellyError(f"{repo} is not in timm's format. Try timm/resnet50.a1_in1k.")
    return f"torchvision:{config['architecture']}"


def best_of_trial(project, trial):
    """Return the architecture of an earlier trial, and the path of its best checkpoint."""
    proj = skelly.Project(project)
    best = proj.best(where=f"trial_id == '{proj.trial(trial).id}'")
    if best.checkpoint is None or "arch" not in best.params:
        raise skelly.SkellyError(
            f"{best.trial_id} needs a parameter named arch and a checkpoint of its best "
            f"{best.metric}, as `skelly run` leaves. Name another trial with --from_trial."
        )
    return best.params["arch"], str(best.checkpoint)


def build_network(args, num_classes):
    """Return the network and its last layer, which is new. The rest has the source's weights."""
    model = build_model(args.arch, num_classes=num_classes)
    layers = [pair for pair in model.named_modules() if isinstance(pair[1], nn.Linear | nn.Conv2d)]
    name, head = layers[-1]
    if args.scratch:
        return model, head
    if args.checkpoint:
        weights = torch.load(args.checkpoint, map_location="cpu", weights_only=True).get(
            "model", {}
        )
    else:
        weights = load_file(download(args.pretrained, "model.safetensors"))
    try:
        # Strictly, or weights under other names would leave the network untrained with no error.
        model.load_state_dict({**weights, **head.state_dict(prefix=f"{name}.")})
    except RuntimeError as error:
        raise skelly.SkellyError(
            f"{args.checkpoint or args.pretrained} does not fit {args.arch}. Choose another "
            f"network. {textwrap.shorten(str(error), 200)}"
        ) from None
    return model, head
