"""What earlier imports put in a project, as their trials note it in `launch.imported`."""

from __future__ import annotations

import contextlib
import hashlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from skelly.base.text import storable
from skelly.folder.journal import Journal
from skelly.folder.labels import label
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import UnreadableTrial, seconds, timestamp
from skelly.folder.trial_dir import TrialDir
from skelly.importers.runs import SourceRun


class Note(NamedTuple):
    """A trial's origin. See docs/reference/format.md."""

    tool: str
    origin: str
    part: str
    own_id: str | None
    stamp: str
    flags: str
    at: str
    mark: str | None = None
    opening: int = 0
    rows: int = 0
    attempt: int = 1
    copies: dict[str, str] | None = None
    name: str | None = None
    is_summary: bool = False

    @property
    def key(self) -> tuple[str, ...]:
        """What the run is known by."""
        return (self.tool, self.own_id) if self.own_id else (self.tool, self.origin, self.part)

    @property
    def likeness(self) -> tuple[str, str, int]:
        """What a moved or copied run has in common with its original."""
        return self.tool, self.part, self.opening


def note_of(tool: str, run: SourceRun, flags: str = "") -> Note:
    """Return what is known of a run before its rows are read."""
    origin, own_id = storable(str(run.origin.resolve())), run.own_id and storable(run.own_id)
    stamp = hashlib.sha256(storable(run.stamp).encode()).hexdigest()[:32]
    copies = {storable(path): storable(text) for path, text in run.copies.items()} or None
    note = Note(tool, origin, storable(run.part), own_id, stamp, flags, timestamp())
    return note._replace(copies=copies, name=name_of(run), is_summary=run.is_summary)


def name_of(run: SourceRun) -> str | None:
    """Return the name that a run's trial gets."""
    return label(run.name) if run.name else None


def _given_name(note: Note) -> str:
    return note.name if note.name and note.name != note.own_id else ""


class Earlier(NamedTuple):
    """A trial that an import made."""

    dir: TrialDir
    note: Note
    started_at: float
    was_resumed: bool
    params: dict[str, Any]

    @property
    def journal(self) -> Path:
        """The imported rows."""
        return self.dir.journal(Journal(self.note.attempt))


class Ledger:
    """Finds the trial that a run has already become.

    Attributes:
        stood_in: The trials of `skelly wandb`, whose scripts may have written files too.
    """

    def __init__(self, project: ProjectDir) -> None:
        self._by_key: dict[tuple[str, ...], Earlier] = {}
        self._by_likeness: defaultdict[tuple[str, str, int], list[TrialDir]] = defaultdict(list)
        self._by_dir: dict[TrialDir, Earlier] = {}
        self.stood_in: list[Earlier] = []
        # By tool and whether they are summaries, and then by name. "" is for those with none.
        self._by_name: dict[tuple[str, bool], dict[str, dict[TrialDir, None]]] = defaultdict(dict)
        for trial_id in project.trial_ids():
            self.learn(project.trial(trial_id))
        # Twins within one command are separate runs, so this is not added to later.
        for earlier in self._by_dir.values():
            if earlier.note.own_id is None:
                self._by_likeness[earlier.note.likeness].append(earlier.dir)

    def __iter__(self) -> Iterator[Earlier]:
        return iter(self._by_dir.values())

    def learn(self, trial_dir: TrialDir) -> None:
        """Take note of a trial, if an import made it."""
        with contextlib.suppress(KeyError, TypeError, UnreadableTrial):
            record = trial_dir.read()
            if record.wandb and not record.launch.imported:
                own = Note("skelly", "", "", None, "", "", "", attempt=record.latest.number)
                self.stood_in.append(Earlier(trial_dir, own, seconds(record.started_at), False, {}))
            later = {"copies": None, "name": None, "is_summary": False}
            stored: dict[str, Any] = later | dict(record.launch.imported or {})
            note = Note(*(stored[field] for field in Note._fields))
            was_resumed = record.latest.number != note.attempt
            # Only a summary's rivals need the parameters, which may be many.
            params = dict(record.params) if note.is_summary or note.own_id else {}
            earlier = Earlier(trial_dir, note, seconds(record.started_at), was_resumed, params)
            self._by_dir[trial_dir] = earlier
            if note.is_summary or note.own_id:
                by_name = self._by_name[note.tool, note.is_summary]
                by_name.setdefault(_given_name(note), {})[trial_dir] = None
            if note.key not in self._by_key or self._by_key[note.key].note.at <= note.at:
                self._by_key[note.key] = earlier

    def latest(self, note: Note) -> Earlier | None:
        """Return the trial last imported under this run's key."""
        return self._by_key.get(note.key)

    def namesakes(self, note: Note) -> list[Earlier]:
        """Return the trials that a summary's run may be, or the summaries of a run with an id.

        A run that was offline has no name, where the tool's site has since given it one.
        """
        kinds = (True, False) if note.is_summary else (True,) if note.own_id else ()
        found: dict[TrialDir, None] = {}
        for by_name in (self._by_name[note.tool, kind] for kind in kinds):
            for name in {_given_name(note), ""} if _given_name(note) else by_name:
                found |= by_name.get(name, {})
        return [self._by_dir[trial_dir] for trial_dir in found]

    def alike(self, note: Note) -> list[Earlier]:
        """Return the trials of earlier commands that began with the same row."""
        return [self._by_dir[trial_dir] for trial_dir in self._by_likeness.get(note.likeness, ())]
