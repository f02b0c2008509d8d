"""What a run holds beside its rows and parameters: its console, machine use, notes and origins."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from skelly.base import files, secrets
from skelly.base.text import storable
from skelly.folder.labels import label
from skelly.folder.machine_use import replace_samples
from skelly.folder.notes import add_note, read_notes
from skelly.folder.trial_dir import TrialDir
from skelly.importers.runs import SourceRun, cannot_read
from skelly.tracking.console import ShownLines

_Piece = TypeVar("_Piece")


def write_asides(run: SourceRun, trial: TrialDir, started_at: float) -> None:
    """Bring a trial's log, machine use and notes up to date with its run."""
    if run.console:
        _write_log(_read(run, run.console), trial)
    if run.machine_use:
        samples = _read(run, run.machine_use)
        replace_samples(trial, (x | {"time": x["time"] - started_at} for x in samples))
    written = {note.text for note in read_notes(trial)} if run.notes else set()
    for text in dict.fromkeys(label(text).strip() for text in run.notes):
        if text and text not in written:
            add_note(trial, text)


def provenance_of(run: SourceRun) -> dict[str, Any]:
    """Return a run's provenance with its secrets masked."""
    provenance = dict(run.provenance)
    if command := provenance.get("command"):
        provenance["command"] = secrets.masked_argv(command)
    return {key: _scrubbed(value) for key, value in provenance.items()}


def _scrubbed(value: Any) -> Any:
    if isinstance(value, dict):
        return {storable(key): _scrubbed(part) for key, part in value.items()}
    if isinstance(value, list):
        return list(map(_scrubbed, value))
    return label(value) if isinstance(value, str) else value


def _read(run: SourceRun, stream: Callable[[], Iterable[_Piece]]) -> Iterator[_Piece]:
    try:
        yield from stream()
    except OSError as error:
        raise cannot_read(run.origin, error) from None


def _write_log(pieces: Iterable[str], trial: TrialDir) -> None:
    draft, shown = files.aside(trial.log()), ShownLines()
    try:
        with open(draft, "wb") as log:
            for lines in filter(None, map(shown.feed, pieces)):
                log.write(label(lines).encode())
            log.write(label(shown.finish()).encode())
        if draft.stat().st_size:
            files.move_into_place(draft, trial.log())
    finally:
        files.remove(draft)
