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


def test_the_other_examples_run(script, python):
    _, *examples = blocks(PAGE, "python")
    result = python(script("\n".join(examples)))
    assert result.stdout == "weights of epoch 1\n", result.stderr
