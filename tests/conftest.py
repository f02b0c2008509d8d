import os
import subprocess
import sys
import textwrap

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated(tmp_path, tmp_path_factory, monkeypatch):
    """Run each test in a folder of its own, away from the user's settings and cache."""
    for name in [name for name in os.environ if name.startswith("SKELLY_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("SKELLY_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.chdir(tmp_path)


def _run(command, env=None, timeout=300, **options):
    return subprocess.run(
        [sys.executable, *map(str, command)],
        capture_output=True,
        encoding="utf-8",
        env={**os.environ, **(env or {})},
        timeout=timeout,
        **options,
    )


@pytest.fixture
def script(tmp_path):
    """Write source code to a file and return its path."""

    def write(source, name="train.py"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source), encoding="utf-8")
        return path

    return write


@pytest.fixture
def python():
    """Run the interpreter with these arguments and return the finished process."""
    return lambda *args, **options: _run(args, **options)


@pytest.fixture
def cli():
    """Run the `skelly` command with these arguments and return the finished process."""
    return lambda *args, **options: _run(["-m", "skelly", *args], **options)
