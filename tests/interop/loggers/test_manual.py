"""The manual's example of each logger runs."""

import re
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[3] / "docs/guides/integrations.md").read_text(encoding="utf-8")
BLOCKS = [code for code in re.findall(r"```python\n(.*?)```", PAGE, re.S) if ".interop." in code]


def case(block):
    module = re.search(r"skelly\.interop\.(\w+)", block)[1]
    return pytest.param(
        block, id=module, marks=[] if module == "tensorboard" else pytest.mark.system
    )


def test_each_logger_has_an_example():
    loggers = {case(block).id for block in BLOCKS}
    assert loggers == {"huggingface", "ignite", "lightning", "tensorboard"}


@pytest.mark.parametrize("block", [case(block) for block in BLOCKS])
def test_an_example_runs(block, trials, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    exec(block, {"__name__": "example"})
    assert [trial.status for trial in trials()] == ["completed"]
