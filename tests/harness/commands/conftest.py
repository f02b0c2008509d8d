import sys
from types import SimpleNamespace

import pytest

import skelly
from skelly.cli.main import main


@pytest.fixture
def skelly_says(capfd):
    """Run a command of skelly's in this process, check its exit status, and return its output."""

    def run(*words, code=0):
        status = main(list(map(str, words)))
        out, err = capfd.readouterr()
        assert status == code, out + err
        return SimpleNamespace(out=out, err=" ".join(err.split()))

    return run


@pytest.fixture
def sweep(skelly_says):
    """Sweep a Python command. Flags and words are split at spaces, and further words are not."""

    def run(flags, words, *more, code=0):
        flags = flags.split() if isinstance(flags, str) else flags
        return skelly_says("sweep", *flags, "--", sys.executable, *words.split(), *more, code=code)

    return run


@pytest.fixture
def made():
    """List the project's trials, oldest first."""

    def trials():
        project = skelly.Project("proj")
        return [project.trial(each) for each in sorted(project.trials()["trial_id"])]

    return trials
