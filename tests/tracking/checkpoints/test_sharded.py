"""Checkpoints of real ranks. Each script in `on_ranks` takes the names of scenes to run alone."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

SCRIPTS = Path(__file__).with_name("on_ranks")


@pytest.mark.system
@pytest.mark.parametrize(("script", "scenes"), [("resuming.py", 7), ("refusing.py", 8)])
def test_scenes_on_gloo_ranks(offline, script, scenes):
    command = [*offline, sys.executable, SCRIPTS / script]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr[-8000:]
    assert done.stdout.count("passed:") == scenes


def assert_resumes_exactly(prefix, backend, size):
    command = [*prefix, sys.executable, SCRIPTS / "on_devices.py", backend, str(size)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr[-8000:]
    assert done.stdout.count("passed:") == size


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_fsdp2_saves_in_the_background_and_resumes_under_nccl():
    assert_resumes_exactly([], "nccl", torch.cuda.device_count())


@pytest.mark.system
def test_the_same_on_gloo(offline):
    assert_resumes_exactly(offline, "gloo", 2)
