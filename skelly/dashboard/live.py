"""A project as a server follows it: its version, and one view of that version for all requests."""

from __future__ import annotations

import functools
import os
import secrets
import threading
import zlib
from collections.abc import Callable, Iterable
from typing import Any

from skelly.base import files
from skelly.dashboard.confinement import confined, is_own
from skelly.dashboard.query import Query
from skelly.errors import SkellyError
from skelly.folder.trial_dir import TrialDir
from skelly.index.queries import Reader
from skelly.postprocess.project import Project
from skelly.postprocess.view import View
from skelly.report.documents import Document

Answer = Callable[[View, Query], Document]

_KEPT_SUMMARIES = 256
_FOLLOWED_TRIALS = 16


class _ThreadsReader(threading.local, Reader):
    """Reads through whichever connection the calling thread has open."""

    def __init__(self) -> None:
        """There is no connection until a thread lends its own."""


class LiveProject:
    """Any thread may call its methods.

    Attributes:
        changing: Held to look at the trials or to edit them, since both write the index.
    """

    def __init__(self, project: Project) -> None:
        self.project, self.changing = project, threading.Lock()
        self._index, self._folder = project.index, project.index.project
        self._reader = _ThreadsReader()
        self._shared: tuple[object, View] | None = None
        self._sharing = threading.Lock()
        self._cleared: dict[str, str] = {}
        # Notes and checkpoints are not indexed, and to look at every trial's would be slow.
        self._followed: dict[str, object] = {}
        self._epoch = secrets.token_hex(4)

    def look(self, *, at_all_trials: bool = False) -> str:
        """Catch up with the trials. Return text that changes with anything that a page shows."""
        with self.changing:
            if at_all_trials:
                self._index.poll_in_turns()
            indexed = self._index.read(Reader.version)
        with self._sharing:
            followed = dict(self._followed)
        marks = {trial_id: self._mark(trial_id) for trial_id in followed}
        if marks != followed:
            self.note_change()
            with self._sharing:
                self._followed |= {key: marks[key] for key in self._followed if key in marks}
        state = (indexed, self._epoch, _stamp(self._folder.defaults))
        return f"{zlib.crc32(repr(state).encode()):08x}"

    def note_change(self) -> None:
        """Have every page ask again."""
        self._epoch = secrets.token_hex(4)

    def answer(self, answer: Answer, query: Query) -> Document:
        """Answer from the index as the last look left it."""

        def ask(reader: Reader) -> Document:
            view = self._view(reader)
            self._follow(view, query.texts())
            document = answer(view, query)
            if isinstance(best := document.get("best"), dict):  # The page names its checkpoint.
                self._follow(view, [best.get("trial_id")])
            return document

        return self._index.reread(ask)

    def trial(self, trial_id: str) -> TrialDir:
        """Return a trial, or raise unless it lies in the project with all that pages show of it."""
        is_name = trial_id == os.path.basename(trial_id) and trial_id[:1] not in ("", ".")
        trial = self._folder.trial(trial_id)
        if not (is_name and os.path.isfile(trial.record_file) and is_own(trial, self._folder)):
            raise SkellyError(
                f"There is no trial {trial_id!r} in this project. It may have been deleted.",
                kind="no_trial",
            )
        return trial

    def _view(self, reader: Reader) -> View:
        self._reader.connection = reader.connection
        # A rebuilt index has the same version, and other keys inside.
        (_, _, database), *_ = reader.connection.execute("PRAGMA database_list").fetchall()
        key = (reader.version(), _stamp(database), _stamp(self._folder.defaults), self._epoch)
        with self._sharing:
            if self._shared is None or self._shared[0] != key:
                summaries = functools.lru_cache(_KEPT_SUMMARIES)(self._reader.summaries)
                whole = View(self._reader, self._folder, summaries)
                self._shared = key, confined(whole, self._cleared)
            return self._shared[1]

    def _follow(self, view: View, words: Iterable[Any]) -> None:
        for trial in view.only(set(words)).trials:
            with self._sharing:
                mark = self._followed.pop(trial.id, None) or self._mark(trial.id)
                self._followed[trial.id] = mark
                if len(self._followed) > _FOLLOWED_TRIALS:
                    del self._followed[next(iter(self._followed))]

    def _mark(self, trial_id: str) -> object:
        trial = self._folder.trial(trial_id)
        return _stamp(trial.records), _stamp(trial.checkpoints)


def _stamp(path: files.StrPath) -> tuple[int, int, int] | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns
