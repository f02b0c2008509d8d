import sys

import pytest

from skelly.harness import execution


@pytest.fixture(autouse=True)
def fresh_harness(monkeypatch):
    """What a script supplies to the harness lasts for its process, which here runs many."""
    monkeypatch.setattr(execution, "supplied", execution.Supplied())
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
