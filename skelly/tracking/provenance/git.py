"""The state of the user's repository. Nothing here writes to it or locks it."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import sys
import threading
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skelly.folder.project_dir import ProjectDir
from skelly.tracking import runtime

if TYPE_CHECKING:
    import subprocess

FACTS = ("commit", "branch", "remote", "dirty")
_MAX_LISTING_BYTES = 5_000_000
# In `git status`, for a changed file and an unmerged one.
_FIELDS_BEFORE_NAME = {"1 ": 8, "u ": 10}
_TIMEOUT_S = 20.0
_POLL_S = 0.05
_GIT = ("git", "--no-optional-locks", "-c", "core.fsmonitor=", "-c", "core.quotePath=false")
# Inside a git hook these name another repository's files.
_UNWANTED_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_LITERAL_PATHSPECS")


def find_repository(folder: str) -> str | None:
    """Return the top of the working tree that holds a folder."""
    while not os.path.exists(os.path.join(folder, ".git")):
        folder, child = os.path.split(folder)
        if not child:
            return None
    return folder


class GitFailed(Exception):
    """Git gave no answer. The message says why."""


def run(words: list[str], limit: int, cancelled: threading.Event) -> bytes:
    """Return git's output. Once that is longer than `limit`, git is stopped."""
    with _started(words) as git:
        return _output(git, limit, cancelled)


@contextlib.contextmanager
def _started(words: list[str]) -> Iterator[subprocess.Popen[bytes]]:
    """Run git during the block. If it has not ended by then, stop it and all that it started."""
    environment = {k: v for k, v in os.environ.copy().items() if k not in _UNWANTED_VARIABLES}
    with runtime.no_fork:
        import subprocess  # Here, a trial's start does not wait for it.

        try:
            git = subprocess.Popen(
                [*_GIT, *words],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            raise GitFailed(f"it cannot be run: {error.strerror}") from None
    with git:
        try:
            yield git
        finally:
            if git.returncode is None:
                with contextlib.suppress(OSError):
                    if sys.platform == "win32":
                        git.kill()
                    else:
                        os.killpg(git.pid, signal.SIGKILL)


def _output(git: subprocess.Popen[bytes], limit: int, cancelled: threading.Event) -> bytes:
    from subprocess import TimeoutExpired

    deadline = time.monotonic() + _TIMEOUT_S
    while True:
        try:
            output, errors = git.communicate(timeout=_POLL_S)
            break
        except TimeoutExpired as so_far:
            if len(output := so_far.stdout or b"") > limit:
                return output
            is_late = cancelled.is_set() or time.monotonic() > deadline
            if is_late or len(so_far.stderr or b"") > limit:
                raise GitFailed("it took too long") from None
    if git.returncode:
        first_line = errors.decode(errors="replace").strip().partition("\n")[0]
        raise GitFailed(first_line or f"it exited with status {git.returncode}")
    return output


def _remote(settings: str) -> str | None:
    urls: dict[str, str] = {}
    for setting in settings.split("\0"):
        key, _, value = setting.partition("\n")
        if key.startswith("remote.") and key.endswith(".url"):
            urls.setdefault(key, value)
    url = urls.get("remote.origin.url") or next(iter(urls.values()), None)
    # Hosts take a token as the user's name too, so neither half is kept.
    return re.sub(r"(?i)^(https?://).*@", r"\1***@", url) if url and "@" in url else url


class WorkingTree:
    """Asks git about a repository. Each question raises `GitFailed` if git cannot answer.

    Attributes:
        paths: What counts as code, in git's terms.
        changed: The tracked files in which `status` found changes.
    """

    def __init__(self, top: str, project: ProjectDir, cancelled: threading.Event) -> None:
        self.top, self._cancelled = top, cancelled
        self.paths = ["."]
        self.changed: list[str] = []
        real = ProjectDir(os.path.realpath(project))
        if Path(top) in real.path.parents:  # Committed results are not code.
            results = (path.relative_to(top).as_posix() for path in (real.trials, real.database))
            self.paths += [f":(exclude,literal){name}" for name in results]

    def head(self) -> dict[str, Any]:
        """Return `commit`, `branch` and `remote`, which git knows without looking at any file."""
        # A repository that is named is read even if another user owns it, as in many containers.
        # That is safe for these two commands, which run nothing that its settings name.
        named = f"--git-dir={os.path.join(self.top, '.git')}"
        of_head = ["rev-parse", "--revs-only", "HEAD", "--symbolic-full-name", "HEAD"]
        of_settings = ["config", "--local", "--list", "-z"]
        with _started([named, *of_head]) as first, _started([named, *of_settings]) as second:
            names = os.fsdecode(_output(first, _MAX_LISTING_BYTES, self._cancelled))
            settings = os.fsdecode(_output(second, _MAX_LISTING_BYTES, self._cancelled))
        commit, _, ref = names.strip().partition("\n")
        return {
            "commit": commit or None,
            "branch": None if ref in ("", "HEAD") else ref.removeprefix("refs/heads/"),
            "remote": _remote(settings),
        }

    def status(self, used_files: Collection[str]) -> dict[str, Any]:
        """Return `commit`, `branch` and `dirty`. An untracked file counts if the trial uses it."""
        options = ["--porcelain=v2", "--branch", "--no-ahead-behind", "--no-renames", "-unormal"]
        output = self.ask(["status", *options, "-z"], self.paths, _MAX_LISTING_BYTES)
        listing = os.fsdecode(output).split("\0")
        headers = dict(line[2:].split(" ", 1) for line in listing if line.startswith("# branch."))
        commit, branch = headers.get("branch.oid"), headers.get("branch.head")
        if commit is None:
            raise GitFailed("its answer names no commit")
        self.changed = [
            line.split(" ", _FIELDS_BEFORE_NAME[line[:2]])[-1]
            for line in listing
            if line[:2] in _FIELDS_BEFORE_NAME
        ]
        untracked = tuple(
            os.path.join(self.top, line[2:].replace("/", os.sep), "")
            for line in listing
            if line.startswith("? ")
        )
        return {
            "commit": None if commit == "(initial)" else commit,
            "branch": None if branch == "(detached)" else branch,
            "dirty": bool(self.changed)
            or any(os.path.join(file, "").startswith(untracked) for file in used_files),
        }

    def ask(self, command: list[str], paths: list[str], limit: int) -> bytes:
        """Run a command on some of the working tree's paths."""
        return run(["-C", self.top, *command, "--", *paths], limit, self._cancelled)
