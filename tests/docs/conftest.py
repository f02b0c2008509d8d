import copy
import shutil
import socket
from pathlib import Path

import pytest

from skelly.models import catalog

from .shell import status_of


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    """An example that starts a download fails here, before anything is sent."""
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *_, **__: pytest.fail(f"Needs {host}."))


@pytest.fixture
def own_model_names(monkeypatch):
    """A model that an example adds is forgotten after the test."""
    monkeypatch.setattr(catalog, "_models", copy.deepcopy(catalog._models))


@pytest.fixture
def workspace():
    """A folder as the pages assume it: `train.py`, and a project with the trials that they name."""
    shutil.copy(Path(__file__).with_name("train.py"), ".")
    for name, lr in [("drknr9", "0.05"), ("ttjx7a", "2"), ("baseline", "0.1")]:
        assert status_of(["python", "train.py", "--name", name, "--lr", lr, "--tag", "draft"]) == 0
    shutil.copytree("proj", "runs")
