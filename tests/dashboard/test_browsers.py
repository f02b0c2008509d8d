"""Runs each file of browser/ in a second pytest, in a network of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

FILES = sorted(Path(__file__).with_name("browser").glob("test_*.py"))


@pytest.mark.system
@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_in_a_real_browser(offline, file):
    command = [*offline, sys.executable, "-m", "pytest", "-q", file]
    settings = os.environ | {"BROWSER_TESTS_OFFLINE": "1"}
    done = subprocess.run(command, env=settings, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
