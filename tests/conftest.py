import contextlib
import os
import sqlite3
import subprocess
import sys
import textwrap
import time

import pytest
from hypothesis import settings

import skelly
from skelly.base import messages
from skelly.tracking import runtime

pytest.register_assert_rewrite("tests.sweep.contract")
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
    if env and "PYTHONPATH" in env:  # The inherited path holds the lookout for deprecations.
        env = env | {"PYTHONPATH": os.pathsep.join([env["PYTHONPATH"], os.environ["PYTHONPATH"]])}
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


@pytest.fixture(autouse=True)
def fresh_warnings():
    """A warning shows once per process, and here one process runs many tests."""
    messages._warned.clear()


@pytest.fixture(autouse=True)
def fresh_harness(monkeypatch):
    """What a script supplies to the harness lasts for its process, which here runs many."""
    monkeypatch.setattr(runtime, "invocation", None)
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)


@pytest.fixture(autouse=True)
def as_a_new_process():
    """Forget what a test left in the process, such as a signal to stop: after it, and if called."""
    yield runtime.start_afresh
    runtime.start_afresh()


@pytest.fixture
def sql():
    """Query a project's database as any SQLite client would."""

    def query(statement, project="proj"):
        with contextlib.closing(sqlite3.connect(f"{project}/skelly.db", timeout=30)) as connection:
            return connection.execute(statement).fetchall()

    return query


@pytest.fixture
def logged():
    """Run one trial that logs these values for one metric, and return it."""

    def run(name, values, /, project="proj", **options):
        with skelly.trial(project, **options) as trial:
            for value in values:
                skelly.metric({name: value})
        return trial

    return run


@pytest.fixture
def eventually():
    """Wait until a condition holds, and return its value."""

    def wait(condition, timeout_s=60):
        deadline = time.monotonic() + timeout_s
        while not (value := condition()):
            assert time.monotonic() < deadline, "the condition never held"
            time.sleep(0.02)
        return value

    return wait


@pytest.fixture
def assert_fork_warning(deprecations):
    """Check, after an `os.fork()` beside a trial's threads, for Python's warning and no other."""

    def check():
        found = ["use of fork() may lead to deadlocks" in text for text in deprecations()]
        assert set(found) == ({True} if sys.version_info >= (3, 12) else set())

    return check


def _unshare(*options):
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    return ["unshare", *as_root, *options]


@pytest.fixture
def offline():
    """Words that run the command after them in a network of its own, with only loopback."""
    return [*_unshare("--net"), "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


@pytest.fixture
def private_mounts():
    """Words that run the command after them where it can mount things, seen by nobody else."""
    return _unshare("--mount")
