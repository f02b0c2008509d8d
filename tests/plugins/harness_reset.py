import sys

import pytest

from skelly.tracking import runtime


@pytest.fixture(autouse=True)
def fresh_harness(monkeypatch):
    """What a script supplies to the harness lasts for its process, which here runs many."""
    monkeypatch.setattr(runtime, "invocation", None)
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
