"""The first block of the page is the `train.py` of its commands, and the others run alone."""

import pytest

import skelly

from .manual import blocks, commands
from .shell import check

PAGE = "docs/guides/wandb.md"


@pytest.mark.system
def test_the_commands_run(script):
    script(blocks(PAGE, "python")[0])
    for words in commands(PAGE):
        check(words)
    summary = skelly.Project("proj").summary("val_loss")
    assert dict(zip(summary["lr"], summary["n"], strict=True)) == {0.1: 2, 0.2: 1, 0.3: 2}


def test_the_best_model_is_named(script, python):
    (example,) = blocks(PAGE, "python", "Models")
    assert python(script(example)).stdout == "weights of epoch 1\n"
    assert len(blocks(PAGE, "python")) == 2
