"""`wandb.save`: files that are copied into a trial's artifacts, and again when they change."""

from __future__ import annotations

import contextlib
import glob
import os
import threading
import time
from pathlib import Path

from skelly.base import files
from skelly.base.file_state import FileState, state_of
from skelly.base.messages import only_warning, warn
from skelly.folder.trial_dir import TrialDir
from skelly.interop.wandb.artifact import files_under
from skelly.tracking.artifacts import store_artifact

POLICIES = ("now", "live", "end")

_LOOK_EVERY_S = 15.0


class SavedFiles:
    """The files that one run has asked to keep.

    Every policy copies at once what is there, so that a kill loses nothing that was saved.
    """

    def __init__(self, trial: TrialDir) -> None:
        self._trial = trial
        self._policies: dict[tuple[str, Path], str] = {}
        self._copied: dict[Path, tuple[Path, FileState] | None] = {}
        self._seen: dict[Path, FileState] = {}
        self._lock = threading.RLock()
        self._is_over = threading.Event()
        self._follower: threading.Thread | None = None
        self._pid = os.getpid()

    def save(self, pattern: str, base: Path, policy: str) -> list[Path]:
        """Copy what an absolute pattern matches, named from `base`, and return the copies."""
        with self._lock:
            self._policies[pattern, base] = policy
            if policy == "live" and self._follower is None:
                self._follower = threading.Thread(target=self._follow, name="skelly-save")
                self._follower.daemon = True
                with contextlib.suppress(RuntimeError):  # Python starts none once it is exiting.
                    self._follower.start()
            return [self._copy(file, base) for file in self._matches(pattern)]

    def finish(self) -> None:
        """Copy what has appeared or changed, and say which patterns never matched."""
        if os.getpid() != self._pid:
            return
        self._is_over.set()
        with self._lock:
            policies, self._policies = self._policies, {}
            for (pattern, base), policy in policies.items():
                found = self._matches(pattern)
                for file in found if policy != "now" else ():
                    self._copy(file, base)
                # A script may name a file that it writes into `run.dir`.
                kept = os.path.join(glob.escape(str(self._trial.artifacts)), _within(pattern, base))
                is_there = any(files.is_inside(file, self._trial.artifacts) for file in found)
                if not is_there and not glob.glob(kept, recursive=True):
                    warn(f"wandb.save kept nothing for {pattern}: no such file was there.")

    def _follow(self) -> None:
        while not self._is_over.wait(_LOOK_EVERY_S):
            self._look()

    def _look(self) -> None:
        """Copy each live file that has changed, once two looks show that its writer is done."""
        with self._lock, only_warning():
            before, self._seen = self._seen, {}
            for (pattern, base), policy in self._policies.items():
                for file in self._matches(pattern) if policy == "live" else ():
                    self._seen[file] = state_of(file)
                    if before.get(file) == self._seen[file]:
                        self._copy(file, base)

    def _matches(self, pattern: str) -> list[Path]:
        """A wide pattern must not sweep up the project, which holds the copies."""
        trials = self._trial.path.parent
        found: set[Path] = set()
        for path in map(Path, glob.glob(pattern, recursive=True)):
            found.update(files_under(path) if path.is_dir() else filter(Path.is_file, [path]))
        is_meant = files.is_inside(os.path.dirname(pattern), trials)
        return sorted(file for file in found if is_meant or not files.is_inside(file, trials))

    def _copy(self, file: Path, base: Path) -> Path:
        if files.is_inside(file, self._trial.artifacts):
            return file
        name = file.relative_to(base)
        target = self._trial.artifacts / name
        with only_warning():
            state, seen_at = state_of(file), time.time()
            if self._copied.get(target) != (file, state):
                store_artifact(self._trial, file, name.as_posix())
                self._copied[target] = (file, state) if state.is_settled(seen_at) else None
        return target


def _within(pattern: str, base: Path) -> str:
    return os.path.join(*Path(pattern).parts[len(base.parts) :])
