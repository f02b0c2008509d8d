"""The state of the user's repository. Nothing here writes to it or locks it."""

from __future__ import annotations

import contextlib
import fnmatch
import itertools
import os
import re
import threading
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from skelly.tracking.provenance import patches
from skelly.tracking.provenance.child import ChildFailed, output_of

MAX_DIFF_BYTES = 1_000_000
_MAX_READ_BYTES = 10_000_000
_MAX_FILES_NAMED = 100  # On one command line.
_MAX_STATUS_BYTES = 5_000_000
# In `git status`, for a changed file and an unmerged one.
_FIELDS_BEFORE_NAME = {"1 ": 8, "u ": 10}
_TIMEOUT_S = 20.0
# Files of secrets, whose values have no shape to be known by.
_NEVER_DIFFED = (".env", ".env.*", "*.env", ".netrc", "*.pem", "*.key", "secrets.y*ml")


def find_repository(folder: str) -> str | None:
    """Return the top of the working tree that holds a folder."""
    while not os.path.exists(os.path.join(folder, ".git")):
        folder, child = os.path.split(folder)
        if not child:
            return None
    return folder


def read_head(top: str) -> dict[str, Any]:
    """Read the commit, branch and remote from `.git`, which is quicker than starting git."""
    own = Path(top, ".git")
    if link := _text(own).removeprefix("gitdir: "):  # A worktree or a submodule.
        own = Path(top, link)
    common = own / _text(own / "commondir")
    commit, branch = _text(own / "HEAD"), None
    if commit.startswith("ref: "):
        ref = commit.removeprefix("ref: ")
        branch = ref.removeprefix("refs/heads/")
        commit = _text(common / ref) or _packed(common, ref)
    return {
        "commit": commit if len(commit) in (40, 64) and commit.isalnum() else None,
        "branch": branch,
        "remote": _remote(_text(common / "config")),
        "dirty": None,
    }


def _text(file: Path) -> str:
    with contextlib.suppress(OSError, ValueError):
        return os.fsdecode(file.read_bytes()).strip()
    return ""


def _packed(folder: Path, ref: str) -> str:
    before, found, _ = f"{_text(folder / 'packed-refs')}\n".partition(f" {ref}\n")
    return before.rpartition("\n")[2] if found else ""


def _remote(config: str) -> str | None:
    urls: dict[str, str] = {}
    for section in config.split('[remote "')[1:]:
        for line in section.partition("\n[")[0].splitlines():
            key, _, value = line.partition("=")
            if key.strip().lower() == "url":
                urls.setdefault(section.partition('"')[0], value.strip().strip('"'))
    url = urls.get("origin") or next(iter(urls.values()), None)
    # Hosts take a token as the user's name too, so neither half is kept.
    return re.sub(r"(?i)^(https?://).*@", r"\1***@", url) if url and "@" in url else url


def _is_never_diffed(name: str) -> bool:
    return any(fnmatch.fnmatchcase(name.rpartition("/")[2], pattern) for pattern in _NEVER_DIFFED)


def _is_large(file: str) -> bool:
    with contextlib.suppress(OSError):  # It was deleted.
        return os.lstat(file).st_size > MAX_DIFF_BYTES
    return False


class WorkingTree:
    """Asks git what is uncommitted. Each question raises `ChildFailed` if git cannot answer."""

    def __init__(self, top: str, project: Path, cancelled: threading.Event) -> None:
        self._top, self._cancelled = top, cancelled
        self._paths = ["."]
        self._changed: list[str] = []
        trials_home = Path(os.path.realpath(project))
        if Path(top) in trials_home.parents:  # Committed results are not code.
            inside = trials_home.relative_to(top).as_posix()
            self._paths += [f":(exclude,literal){inside}/{n}" for n in ("trials", "skelly.db")]

    def status(self, used_files: Collection[str]) -> dict[str, Any]:
        """Return `commit`, `branch` and `dirty`. An untracked file counts if the trial uses it."""
        options = ["--porcelain=v2", "--branch", "--no-ahead-behind", "--no-renames", "-unormal"]
        output = self._git(["status", *options, "-z"], self._paths, _MAX_STATUS_BYTES)
        listing = os.fsdecode(output).split("\0")
        headers = dict(line[2:].split(" ", 1) for line in listing if line.startswith("# branch."))
        commit, branch = headers.get("branch.oid"), headers.get("branch.head")
        if commit is None:
            raise ChildFailed("its answer names no commit")
        self._changed = [
            line.split(" ", _FIELDS_BEFORE_NAME[line[:2]])[-1]
            for line in listing
            if line[:2] in _FIELDS_BEFORE_NAME
        ]
        untracked = tuple(
            os.path.join(self._top, line[2:].replace("/", os.sep), "")
            for line in listing
            if line.startswith("? ")
        )
        return {
            "commit": None if commit == "(initial)" else commit,
            "branch": None if branch == "(detached)" else branch,
            "dirty": bool(self._changed)
            or any(os.path.join(file, "").startswith(untracked) for file in used_files),
        }

    def diff(self) -> bytes:
        """Return the changes that `status` found in tracked files, with their secrets masked."""
        secret = [name for name in self._changed if _is_never_diffed(name)]
        notes = [patches.note("as it may hold secrets", os.fsencode(name)) for name in secret]
        large = {name for name in self._changed if _is_large(os.path.join(self._top, name))}
        small = [name for name in self._changed if name not in large]
        found = self._in_batches(small, _MAX_FILES_NAMED) if large else self._patches(None)

        def of_large_files() -> Iterator[bytes]:
            """These come last and alone, since git may take too long over one."""
            for name in sorted(large):
                try:
                    yield from self._patches([name])
                except ChildFailed as error:
                    notes.append(patches.note(f"as git failed ({error})", os.fsencode(name)))

        kept = patches.assemble(itertools.chain(found, of_large_files()), MAX_DIFF_BYTES)
        return b"".join([*notes, kept])

    def _patches(self, names: list[str] | None) -> Iterator[bytes]:
        """Yield the patch of each of these files, or of all. That of a huge one is cut short."""
        # Unlike `git diff`, this never refreshes the index, and ignores the user's diff settings.
        command = ["diff-index", "--patch", "--no-ext-diff", "--no-textconv", "HEAD"]
        chosen = self._paths if names is None else [f":(literal){name}" for name in names]
        left_out = [f":(exclude,glob)**/{pattern}" for pattern in _NEVER_DIFFED]
        names = self._changed if names is None else names
        limit = _MAX_READ_BYTES if names[1:] else MAX_DIFF_BYTES
        output = self._git(command, [*chosen, *left_out], limit)
        if len(output) <= limit or not names[1:]:
            yield from patches.by_file(output)
        else:  # Git was stopped, and the later files have not had their turn.
            yield from self._in_batches(names, min(len(names) // 2, _MAX_FILES_NAMED))

    def _in_batches(self, names: list[str], size: int) -> Iterator[bytes]:
        for start in range(0, len(names), size):
            yield from self._patches(names[start : start + size])

    def _git(self, command: list[str], paths: list[str], limit: int) -> bytes:
        # Inside a git hook these name another repository's files.
        unwanted = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_LITERAL_PATHSPECS")
        environment = {k: v for k, v in os.environ.copy().items() if k not in unwanted}
        git = ["git", "--no-optional-locks", "-c", "core.fsmonitor=", "-c", "core.quotePath=false"]
        words = [*git, "-C", self._top, *command, "--", *paths]
        return output_of(words, environment, limit, _TIMEOUT_S, self._cancelled)
