"""What git knows of the code that trials ran. A project that has moved may have no repository."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from typing import NamedTuple

from skelly.folder.circumstances import provenance_of, source_of
from skelly.folder.record import Record
from skelly.folder.trial_dir import TrialDir

_GIT_TIMEOUT_S = 2


class Checkout(NamedTuple):
    """The state of the repository in which an attempt ran."""

    trial: TrialDir
    attempt: int
    folder: str
    commit: str
    is_dirty: bool

    @classmethod
    def of(cls, trial: TrialDir, record: Record, attempt: int) -> Checkout | None:
        """Return it, or None if no commit was recorded."""
        git = provenance_of(record, attempt).get("git")
        if not isinstance(git, dict) or not git.get("commit"):
            return None
        folder = str(source_of(record, attempt).get("root"))
        return cls(trial, attempt, folder, str(git["commit"]), bool(git.get("dirty")))

    @property
    def subject(self) -> str | None:
        """The commit's subject."""
        output = _git(self.folder, "rev-list", "-1", "--format=%s", "--end-of-options", self.commit)
        subject = output.partition("\n")[2].strip()
        return f"{subject}, edited" if subject and self.is_dirty else subject or None

    def changed_files(self, other: Checkout) -> list[str]:
        """Name the tracked files that may differ between the two."""
        ours, theirs = self._patches(), other._patches()
        names = {name for name in ours | theirs if ours.get(name) != theirs.get(name)}
        if self.commit != other.commit:
            words = ("diff-tree", "-r", "-z", "--name-only", "--end-of-options")
            names |= {*_git(self.folder, *words, self.commit, other.commit).split("\0")}
        return sorted(names - {""})

    def _patches(self) -> dict[str, str]:
        text = ""
        with contextlib.suppress(OSError):  # Nothing was uncommitted.
            text = self.trial.diff(self.attempt).read_text("utf-8", "replace")
        _, *parts = re.split(r"(?m)^diff --git a/(.+) b/\1$", text)
        return dict(zip(parts[::2], parts[1::2], strict=True))


@functools.lru_cache(maxsize=1024)
def _git(folder: str, *words: str) -> str:
    """Return git's answer, or nothing if it has none."""
    import subprocess

    # A partial clone would otherwise fetch a commit that it lacks.
    offline = os.environ | {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
    try:
        return subprocess.check_output(
            ["git", "-C", folder, *words],
            env=offline,
            stderr=subprocess.DEVNULL,
            timeout=_GIT_TIMEOUT_S,
        ).decode(errors="replace")
    except (OSError, ValueError, subprocess.SubprocessError):
        return ""
