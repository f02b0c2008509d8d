"""A pytest plugin that acts on the lookout's notes.

A deprecation that our code triggers fails the test. With `--without-torch`, a test that fails after
our code looked for torch is skipped, so nobody keeps a list of the tests that need it.
"""

import atexit
import importlib.util
import os
import shutil
import sys
import tempfile
from pathlib import Path

import lookout
import pytest

_LEAST_SHARE_OF_FILES = 0.5


class Notes:
    def __init__(self, path):
        path.touch()
        self._path, self._offset, self._unread = path, 0, []

    def take(self, kind):
        """Return the notes of one kind that are new since the last call, without repeats."""
        with self._path.open("rb") as file:
            file.seek(self._offset)
            lines = [line for line in file if line.endswith(b"\n")]
        self._offset += sum(map(len, lines))
        notes = self._unread + [line.decode().strip().partition(" ") for line in lines]
        self._unread = [note for note in notes if note[0] != kind]
        return list(dict.fromkeys(text for noted, _, text in notes if noted == kind))


def _post_lookout():
    # By this name, a trial takes the copy for an installed package and not for the user's code.
    folder = Path(tempfile.mkdtemp(prefix="lookout-"), "site-packages")
    folder.mkdir()
    starter = os.getpid()
    atexit.register(lambda: os.getpid() == starter and shutil.rmtree(folder.parent))
    shutil.copy(lookout.__file__, folder / "sitecustomize.py")
    search_path = [str(folder), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, search_path))
    # An xdist worker is a child process too, so it is watching already.
    if not hasattr(sys.modules.get("sitecustomize"), "NOTES"):
        lookout.watch()
    os.environ[lookout.NOTES] = str(folder / "notes.txt")
    return Notes(folder / "notes.txt")


# On import, which is before any conftest.py imports skelly.
_notes = _post_lookout()
_errors_for_lack_of_torch = []


@pytest.fixture
def deprecations():
    """Return those triggered so far, which the test then answers for by asserting on them."""
    return lambda: _notes.take("deprecation")


def pytest_addoption(parser):
    parser.addoption("--without-torch", action="store_true", help="skip the tests that need torch")


def pytest_configure(config):
    if config.option.without_torch:
        if importlib.util.find_spec("torch"):
            raise pytest.UsageError("--without-torch is for an environment that has no torch.")
        if config.args_source != config.ArgsSource.ARGS and not hasattr(config, "workerinput"):
            config.pluginmanager.register(Floor(config))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    report = yield
    _skip_for_lack_of_torch(report, collector, None)
    _fail_for_deprecations(report)
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.when != "setup" or not report.passed:
        _skip_for_lack_of_torch(report, item, call.excinfo and call.excinfo.value)
        _fail_for_deprecations(report)
    return report


def _skip_for_lack_of_torch(report, node, error):
    # A shared fixture runs once, and its error is raised again for each later test.
    lacked_torch = _notes.take("torch") or any(error is old for old in _errors_for_lack_of_torch)
    if lacked_torch and report.failed and node.config.option.without_torch:
        report.outcome, report.longrepr = "skipped", (str(node.path), 0, "needs torch")
        if error is not None:
            _errors_for_lack_of_torch.append(error)


def _fail_for_deprecations(report):
    if found := _notes.take("deprecation"):
        text = "\n".join(["Our code triggered a deprecation:", *found])
        if report.failed:
            report.sections.append(("deprecations", text))
        else:
            report.outcome, report.longrepr = "failed", text
            vars(report).pop("wasxfail", None)


class Floor:
    """Fails a whole run in which too little passed, as when a conftest.py has imported torch."""

    def __init__(self, config):
        self._files = [file for top in config.args for file in Path(top).rglob("test_*.py")]
        self._passed = set()

    def pytest_runtest_logreport(self, report):
        if report.when == "call" and report.passed:
            self._passed.add(report.fspath)

    def pytest_sessionfinish(self, session):
        if self._is_too_few() and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter):
        counts = f"{len(self._passed)} of {len(self._files)} test files"
        verdict = f" At least {_LEAST_SHARE_OF_FILES:.0%} must." if self._is_too_few() else ""
        terminalreporter.write_line(f"Without torch, {counts} had a test that passed.{verdict}")

    def _is_too_few(self):
        return len(self._passed) < _LEAST_SHARE_OF_FILES * len(self._files)
