import json
import os
from pathlib import Path

import pytest

KILLER = Path(__file__).with_name("killer.py")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the victims are forked")
@pytest.mark.parametrize("kills", [16, pytest.param(200, marks=pytest.mark.system)])
def test_no_kill_loses_or_doubles_what_had_returned(python, tmp_path, kills):
    finished = python(KILLER, kills, 1, tmp_path, timeout=1800)
    assert finished.returncode == 0, finished.stderr[-6000:]
    print(finished.stdout)
    counts = json.loads(finished.stdout)
    assert len(counts) == 8
    for phase, count in counts.items():
        assert count["by clock"] + count["at a call"] == kills // len(counts), phase
