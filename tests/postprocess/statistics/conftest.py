import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest


@pytest.fixture(scope="session")
def made_up():
    """The benchmarks' way to judge scores that no trial logged."""
    path = Path(__file__).parents[3] / "benchmarks/simulated.py"
    return SimpleNamespace(**runpy.run_path(str(path)))
