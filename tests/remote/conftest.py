import shutil
from pathlib import Path

import fsspec
import pytest

import skelly
from skelly.cli.main import main


@pytest.fixture
def memory():
    """fsspec's memory filesystem, which is one store for the whole process."""
    filesystem = fsspec.filesystem("memory")
    yield filesystem
    filesystem.store.clear()
    filesystem.pseudo_dirs[:] = [""]


@pytest.fixture(params=["mirror", "memory://mirror"])
def remote(request, memory):
    return request.param


@pytest.fixture
def sync(capsys):
    """Run `skelly sync`, check its exit status, and return all that it printed."""

    def run(*words, code=0):
        capsys.readouterr()
        returned = main(["sync", *map(str, words)])
        printed = "".join(capsys.readouterr())
        assert returned == code, printed
        return printed

    return run


@pytest.fixture
def save():
    """Log a loss in the current trial, with a checkpoint that holds it as text."""

    def save(loss, iteration, name=None, **options):
        path = skelly.trial_dir() / (name or f"weights-{iteration}.txt")
        skelly.metric({"loss": loss}, iteration=iteration)
        path.write_text(str(loss))
        skelly.save_checkpoint(path, iteration=iteration, monitor="loss", mode="min", **options)

    return save


@pytest.fixture
def pulled(sync):
    """Pull a project into an empty folder, and open it."""

    def pull(source):
        shutil.rmtree("pulled", ignore_errors=True)
        sync(source, "pulled")
        return skelly.Project(Path("pulled"))

    return pull
