"""Fixtures for the real W&B, which lives in environments of its own and never has a network."""

from pathlib import Path

import pytest

_ROOT = Path(__file__).resolve().parents[2]


def _python_in(environment):
    python = _ROOT / environment / "bin" / "python"
    assert python.exists(), f"There is no {environment}. `make test-system` makes it."
    return python


@pytest.fixture(scope="session")
def newest_wandb_python():
    """An interpreter with all that the tests have, and the newest W&B."""
    return _python_in(".venv-wandb-newest")


@pytest.fixture(scope="session")
def old_wandb_python():
    """An interpreter with W&B 0.16.6, NumPy, pandas and Pillow."""
    return _python_in(".venv-wandb-old")


@pytest.fixture
def wandb_offline(offline, tmp_path_factory):
    """Words that run the command after them with no network, telemetry or user's settings."""
    home = f"HOME={tmp_path_factory.mktemp('home')}"
    quiet = "WANDB_MODE=offline", "WANDB_ERROR_REPORTING=false", "DO_NOT_TRACK=1"
    return [*offline, "env", home, *quiet, "HF_HUB_OFFLINE=1", "HF_HUB_DISABLE_TELEMETRY=1"]
