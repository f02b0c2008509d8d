from pathlib import Path

import pytest

import skelly


@pytest.fixture
def traced(python):
    """Run the interpreter, expect success, and return the trial that it made."""

    def run(*args, **options):
        done = python(*args, **options)
        assert done.returncode == 0, done.stderr
        return skelly.Project("proj").trial("last")

    return run


@pytest.fixture
def kept():
    """List the files below one of a trial's folders."""

    def names(trial, folder="source"):
        top = Path(trial.dir, folder)
        return sorted(f.relative_to(top).as_posix() for f in top.rglob("*") if f.is_file())

    return names
