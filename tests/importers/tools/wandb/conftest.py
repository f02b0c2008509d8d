import itertools
from pathlib import Path

import pytest

from skelly.base.values import decode
from skelly.folder.history import RowHistory
from skelly.folder.journal import rows_after
from skelly.folder.project_dir import ProjectDir
from skelly.importers.importing import import_runs
from skelly.importers.runs import ImportRequest


class Held:
    """What a trial's folder holds. It is read with no index, which would take most of the time."""

    def __init__(self, trial):
        self.dir, self.record = trial, trial.read()
        lines = [
            row
            for journal, count in RowHistory.of(trial).journals.items()
            for row in itertools.islice(rows_after(trial.journal(journal), 0), count)
        ]
        self.rows = [(x["iteration"], decode(x["values"])) for x in lines if x["values"]]
        self.media = {
            (x["iteration"], name): items
            for x in lines
            for name, items in x.get("media", {}).items()
        }
        self.params = decode(self.record.params)

    def curve(self, name):
        return [(iteration, values[name]) for iteration, values in self.rows if name in values]


@pytest.fixture
def held():
    """A project's trials by name."""

    def read(project="proj"):
        folder = ProjectDir(project)
        trials = [Held(folder.trial(trial_id)) for trial_id in folder.trial_ids()]
        by_name = {trial.record.name: trial for trial in trials}
        assert len(by_name) == len(trials)
        return by_name

    return read


@pytest.fixture
def bring():
    """Import into ./proj, and return the account."""

    def run(*sources, **flags):
        requests = [ImportRequest(Path(x).absolute(), **flags) for x in sources or ["wandb"]]
        return import_runs(requests, ProjectDir("proj"), lambda rows: None)

    return run
