"""Checkpoints of real ranks. Each script in `on_ranks` takes the names of scenes to run alone."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).with_name("on_ranks")


@pytest.mark.system
@pytest.mark.parametrize(("script", "scenes"), [("resuming.py", 7), ("refusing.py", 7)])
def test_scenes_on_gloo_ranks(offline, script, scenes):
    command = [*offline, sys.executable, SCRIPTS / script]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr[-8000:]
    assert done.stdout.count("passed:") == scenes
