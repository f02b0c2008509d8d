import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

import skelly
from skelly.tracking import current, runtime


@pytest.fixture(autouse=True)
def nothing_left_open():
    yield
    runtime.end_loggers_trials()
    assert current.candidates() == []


@pytest.fixture(scope="session")
def kit():
    """Load a script of this folder, so that collecting the tests imports no framework."""
    return lambda name: SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name(name))))


@pytest.fixture
def trials():
    """List the project's trials, oldest first."""

    def read():
        project = skelly.Project("proj")
        return [project.trial(trial_id) for trial_id in project.trials()["trial_id"]]

    return read
