"""The classifier follows a changed rate."""

import pytest
import torch

import skelly
from skelly.recipes.classifier import main

NETWORK = """
from torch import nn
def plain(num_classes, in_channels):
    return nn.Sequential(nn.Flatten(), nn.Linear(192, num_classes))
"""


@pytest.mark.parametrize("going_on", [["--resume", "base", "--allow_changes"], ["--fork", "base"]])
def test_it_goes_on_with_the_new_rate_and_decay(going_on, script):
    script(NETWORK, "nets.py")
    main(["--arch", "nets.py:plain", "--val_fraction", "0.94", "--epochs", "1", "--name", "base"])
    main([*going_on, "--epochs", "2", "--lr", "3e-4", "--weight_decay", "0.125"])
    saved = torch.load(skelly.Project("proj").trial("last").checkpoints[-1], weights_only=True)
    groups = saved["optimizer"]["param_groups"]
    assert {group["initial_lr"] for group in groups} == {3e-4}
    assert max(group["weight_decay"] for group in groups) == 0.125
