import copy
import os
import shutil
import socket
import sys
from pathlib import Path

import pytest

from skelly.models import catalog

from .manual import blocks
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
def workspace(monkeypatch):
    """A folder as the pages assume it: `train.py`, and a project with the trials that they name."""
    shutil.copy(Path(__file__).with_name("train.py"), ".")
    (app,) = blocks("docs/guides/sweeps.md", "python", "Sweep any command")
    Path("app.py").write_text(app, encoding="utf-8")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    for name, lr in [("drknr9", "0.05"), ("ttjx7a", "2"), ("baseline", "0.1")]:
        assert status_of(["python", "train.py", "--name", name, "--lr", lr, "--tag", "draft"]) == 0
    shutil.copytree("proj", "runs")
