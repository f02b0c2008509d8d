from pathlib import Path

import pytest

from skelly.base.values import decode
from skelly.folder.history import RowHistory
from skelly.folder.journal import rows_after
from skelly.folder.trial_dir import TrialDir


@pytest.fixture
def contents():
    """Everything under a folder, to show that an import changed nothing there."""

    def read(folder):
        paths = [Path(folder), *Path(folder).rglob("*")]
        return {p: (p.stat().st_mtime_ns, p.is_file() and p.read_bytes()) for p in paths}

    return read


@pytest.fixture
def rows_of():
    """A trial's rows as (iteration, time, values), with the types that a frame would blur."""

    def read(trial):
        return [
            (row["iteration"], row["logged_at"], decode(row["values"]))
            for journal in RowHistory.of(TrialDir(trial.dir)).journals
            for row in rows_after(trial.dir / journal.name, 0)
        ]

    return read


@pytest.fixture
def trials_of():
    """The trials after an import that succeeded, by name."""

    def read(done):
        assert done.code == 0, done.out + done.err
        trials = [done.project.trial(trial_id) for trial_id in done.project.trials()["trial_id"]]
        by_name = {trial.name: trial for trial in trials}
        assert len(by_name) == len(trials)
        return by_name

    return read


@pytest.fixture
def write():
    """Write files, given as text by their names under a folder, and return the folder."""

    def write_files(folder, files):
        for name, text in files.items():
            path = Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())
        return Path(folder)

    return write_files
