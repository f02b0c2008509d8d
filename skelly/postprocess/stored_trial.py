"""One trial, as a reader sees it."""

from __future__ import annotations

import os
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from skelly.base import files
from skelly.base.metric_names import Mode
from skelly.base.values import decode
from skelly.folder.alerts import TrialAlert, read_alerts
from skelly.folder.checkpoints.records import current_records, read_records
from skelly.folder.checkpoints.wishes import monitors_of
from skelly.folder.forks import parent_of
from skelly.folder.kinds import Kind, kind_of
from skelly.folder.notes import TrialNote, read_notes
from skelly.folder.project_dir import ProjectDir
from skelly.folder.trial_dir import TrialDir
from skelly.index.codes import Codes
from skelly.index.index import Index
from skelly.postprocess import notebook
from skelly.postprocess.catalog import statistics_of

_WEIGHT_SUFFIXES = (".ckpt", ".pt", ".pth", ".safetensors", ".pth.tar", ".keras", ".h5", ".onnx")
_NOT_SEARCHED = (Kind.SOURCE, Kind.OTHER_RECORD, Kind.ARTIFACT, Kind.SET_ASIDE)


@dataclass(frozen=True)
class Checkpoint:
    """A saved checkpoint. It works as a path: `torch.load(checkpoint)`.

    Attributes:
        path: The file or folder.
        iteration: The iteration whose rows describe it.
        monitor: The metric that was monitored, if any.
        value: Its value when the checkpoint was saved, or what has replaced that.
        untied: Why a W&B model artifact names no row: "no_score", "other_weights" or
            "several_rows". None for any other checkpoint.
    """

    path: Path
    iteration: int
    monitor: str | None
    value: float | None
    untied: str | None = None

    def __fspath__(self) -> str:
        return os.fspath(self.path)


class StoredTrial:
    """A trial's record as it was when this object was made, and its files as they are now.

    Attributes:
        id: The trial's id.
        dir: Its absolute directory.
        name: Its name, or None.
        tags: Its tags.
        params: Its flattened parameters, with secrets masked.
        started_at: When it first started, as a datetime in UTC.
        duration_s: How long it has run, in seconds.
        monitors: "min" or "max" for each metric that a checkpoint monitored.
        provenance: The code and environment, as in `trial.json`.
        status: running, completed, failed, interrupted, pruned or dead.
        error: The traceback of a failed trial, or what stopped an interrupted one.
        attempts: A dict per start or resume, as in `trial.json`.
        parent: The `trial_id` and `iteration` that a fork went on from, or None.
    """

    def __init__(self, trial: TrialDir) -> None:
        self._files = trial
        record, self.status = self._files.read_with_status()
        self.id, self.dir = self._files.id, self._files.path
        self._record, self.name = record, record.name
        self.tags = record.tags
        self.params: dict[str, Any] = {name: decode(v) for name, v in record.params.items()}
        self.monitors: dict[str, Mode] = monitors_of(trial, record)
        self.started_at = datetime.fromisoformat(record.started_at)
        self.duration_s = self._files.duration_s(record)
        self.attempts: list[dict[str, Any]] = decode([each.raw for each in record.attempts])
        self.attempts[-1]["status"] = self.status
        self.error, self.parent = record.latest.error, parent_of(record)
        self.provenance: dict[str, Any] = decode(record.provenance)

    def __repr__(self) -> str:
        return f"<trial {self.id}{f' {self.name!r}' if self.name else ''}: {self.status}>"

    def _repr_html_(self) -> str:
        fields = notebook.fields(
            status=notebook.text(f"{self.status}, ran {self.duration_s:,.1f} s"),
            tags=notebook.long_text(", ".join(self.tags)),
            parent=notebook.text("{} at iteration {}".format(*self.parent) if self.parent else ""),
            alerts="<br>".join(map(_alert_html, self.alerts)),
            notes="<br>".join(_dated_html(note, note.text) for note in self.notes),
            parameters=notebook.pairs(self.params),
            directory=notebook.long_text(self.dir),
            error=notebook.long_text((self.error or "").strip().rpartition("\n")[2]),
        )
        try:
            index = Index(ProjectDir.of(self._files))
            summaries = index.read(lambda reader: reader.trial_summaries(self.id))
        except notebook.READ_ERRORS as error:
            metrics = notebook.note(f"The metrics cannot be read: {error}")
        else:
            metrics = notebook.metrics_table(statistics_of(summaries))
        return notebook.card(f"Trial {self.id} {self.name or ''}".strip(), fields + metrics)

    @property
    def notes(self) -> list[TrialNote]:
        """Its notes, oldest first."""
        return read_notes(self._files)

    @property
    def alerts(self) -> list[TrialAlert]:
        """Its alerts, oldest first, from every attempt."""
        return read_alerts(self._files)

    @property
    def code(self) -> str | None:
        """The id of the code that its latest attempt ran, or None if it kept no copy of that."""
        found = Codes().of_record(self._files, self._record)
        return found and found.id

    @property
    def checkpoints(self) -> list[Checkpoint]:
        """The checkpoints that exist, oldest first, leaving out those of abandoned work."""
        return [
            Checkpoint(path, record.iteration, record.monitor, record.value, record.untied)
            for record in current_records(self._files)
            if (path := record.locate(self._files, quick=True))
        ]

    @property
    def artifacts(self) -> list[Path]:
        """The files and folders in `artifacts/`, by name."""
        found = self._files.artifacts.glob("*")
        return sorted(path for path in found if not files.is_draft(path.name))

    @property
    def saved_by_hand(self) -> list[Path]:
        """Files that look like weights and were not registered, so their score is unknown."""
        records = read_records(self._files)
        known = {self.dir / record.path for record in records}
        link = self._files.best_checkpoint
        if link.exists() and any(r.monitor and r.matches(link) for r in reversed(records)):
            known.add(link)
        known.update(path for path in self.dir.glob("*") if kind_of(path.name) in _NOT_SEARCHED)
        found = []
        for folder, folders, names in os.walk(self.dir):
            folders[:] = [name for name in folders if Path(folder, name) not in known]
            found += [
                Path(folder, name)
                for name in names
                if name.endswith(_WEIGHT_SUFFIXES) and not files.is_draft(name)
            ]
        return sorted(set(found) - known)


def _alert_html(alert: TrialAlert) -> str:
    return _dated_html(alert, f"{alert.heading}\n{alert.details}")


def _dated_html(note: TrialNote, text: str) -> str:
    dated = f"{note.written_at.astimezone():%Y-%m-%d %H:%M}: {text}"
    return "<br>".join(map(notebook.long_text, dated.splitlines()))
