from types import SimpleNamespace

import pytest

import skelly
from skelly.cli.main import main


class Finished(SimpleNamespace):
    @property
    def project(self):
        return skelly.Project("proj")


@pytest.fixture
def imported(capsys):
    """Run `skelly import` in this process, into ./proj."""

    def run(*words):
        capsys.readouterr()
        code = main(["import", *map(str, words), "--project", "proj"])
        out, err = capsys.readouterr()
        return Finished(code=code, out=out, err=err)

    return run
