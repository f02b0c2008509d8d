import os

import pytest

import skelly.interop.wandb as wandb
from skelly.folder.history import RowHistory
from skelly.folder.project_dir import ProjectDir
from skelly.index.cursor import Cursor


@pytest.fixture(autouse=True)
def no_wandb_state(monkeypatch):
    """Keep the user's W&B variables out, and leave no run open for the next test."""
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        monkeypatch.delenv(name)
    yield
    wandb.teardown()


@pytest.fixture
def trial_dirs():
    """List the project's trials, oldest first."""
    project = ProjectDir("proj")
    return lambda: [project.trial(trial_id) for trial_id in project.records()]


@pytest.fixture
def rows_of_run(trial_dirs):
    """Return the iteration and the values of each row that counts in a trial that has ended."""

    def read(number=-1):
        trial, cursor, found, has_more = trial_dirs()[number], Cursor(), [], True
        while has_more:
            rows, has_more = cursor.read(trial, RowHistory.of(trial), closed=True)
            found += [(row["iteration"], row["values"]) for row in rows]
        return found

    return read
