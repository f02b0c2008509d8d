import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

KILLER = Path(__file__).with_name("killer.py")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the victims are forked")
@pytest.mark.parametrize("kills", [18, pytest.param(207, marks=pytest.mark.system)])
def test_no_kill_loses_or_doubles_what_had_returned(python, tmp_path, kills):
    check(python(KILLER, kills, 1, tmp_path, timeout=1800), kills, phases=9)


@pytest.mark.system
def test_no_kill_of_either_rank_leaves_part_of_a_sharded_checkpoint(offline, tmp_path):
    command = [*offline, sys.executable, KILLER, "24", "1", tmp_path, "sharded"]
    check(subprocess.run(command, capture_output=True, text=True, timeout=1800), 24, phases=4)


def check(finished, kills, *, phases):
    assert finished.returncode == 0, finished.stderr[-6000:]
    print(finished.stdout)
    counts = json.loads(finished.stdout)
    assert len(counts) == phases
    for phase, count in counts.items():
        assert count["by clock"] + count["at a call"] == kills // len(counts), phase
