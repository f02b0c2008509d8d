import time

import pytest
import webhooks

import skelly
from skelly.tracking import runtime


@pytest.fixture
def webhook(monkeypatch):
    with webhooks.serving(monkeypatch) as server:
        yield server


@pytest.fixture
def delivered(eventually):
    """Wait until this process has no alert on its way."""
    return lambda: eventually(lambda: not runtime.posts)


@pytest.fixture
def alerts():
    return lambda project="proj": skelly.Project(project).trial("last").alerts


@pytest.fixture
def later(monkeypatch):
    """Move this process's clock on by some seconds."""

    def move(seconds):
        before = time.time
        monkeypatch.setattr(time, "time", lambda: before() + seconds)

    return move
