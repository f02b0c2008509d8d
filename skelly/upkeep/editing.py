"""Choosing trials, then relabelling, annotating or removing them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from skelly.base import files
from skelly.base.messages import warn
from skelly.base.text import storable
from skelly.errors import SkellyError, UsageError, suggest
from skelly.folder import labels, liveness, notes
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import Record, UnreadableTrial
from skelly.folder.references import KEYWORDS, resolve
from skelly.folder.trial_dir import TrialDir
from skelly.postprocess.project import Project
from skelly.postprocess.view import View


def choose(project: Project, references: Sequence[str], where: str | None) -> list[TrialDir]:
    """Return the trials named, unreadable ones too, or those that match."""
    folder = ProjectDir(project)
    if where is not None:
        matching = View.read(project.index, lambda view: view.where(where, may_search=False).trials)
        return [folder.trial(trial.id) for trial in matching]
    started = {trial_id: record.name for trial_id, record in folder.records().items()}
    named = (
        resolve(folder, word, best=lambda: project.best().trial_id, started=started)
        for word in references
    )
    return list(dict.fromkeys(named))


def describe(trial: TrialDir) -> tuple[str | None, str]:
    """Return a trial's name and status. Without a record, a fresh heartbeat means running."""
    try:
        record, status = trial.read_with_status()
    except UnreadableTrial:
        return None, "running" if liveness.is_recent(trial.last_beat()) else "unreadable"
    return record.name, status


def refuse_unless_removable(trial: TrialDir) -> None:
    """Raise for a trial that is running, or that lies outside its project."""
    project = ProjectDir.of(trial)
    if not files.is_inside(project.trials, project):
        raise SkellyError(
            f"{project.trials} is a link out of the project, and nothing is deleted through "
            "one. Name the project that really holds the trials.",
            kind="unsupported",
        )
    if describe(trial)[1] == "running":
        raise SkellyError(
            f"Trial {trial.id} is running, so it cannot be removed. Stop it first, or leave "
            "it out with --where \"status != 'running'\". If its process cannot be seen, it counts "
            f"as dead {liveness.STALE_AFTER_S:.0f} s after its last heartbeat.",
            kind="busy",
        )


def remove_trial(trial: TrialDir) -> None:
    """Hide a trial with one rename, then delete it. Of a linked trial only the link goes."""
    hidden = files.aside(trial.path)
    try:
        with trial.locked():  # A resume needs this lock to begin.
            refuse_unless_removable(trial)
            trial.path.rename(hidden)
    except OSError as error:
        raise SkellyError(
            f"Cannot remove {trial}: {error.strerror}. The trial is as it was.", kind="io"
        ) from None
    files.sync(trial.path.parent)
    try:
        files.remove(hidden)
    except OSError as error:
        raise SkellyError(
            f"Trial {trial.id} has left the project, but some of its files remain in "
            f"{hidden}: {error.strerror}. Mend that and delete the folder.",
            kind="io",
        ) from None


def relabel(
    project: Project,
    references: Sequence[str],
    where: str | None,
    *,
    add: Sequence[str] = (),
    remove: Sequence[str] = (),
    name: str | None = None,
) -> dict[str, Record]:
    """Change the chosen trials' tags, and the name unless that is None; return their records.

    A blank name clears it. A request that is refused changes no trial.
    """
    add, remove = list(map(storable, add)), list(map(storable, remove))
    name = "" if name and name.isspace() else name
    _check_request(add, remove, name)
    try:
        trials = choose(project, references, where)
    except SkellyError as error:
        if len(references) > 1 and not add:  # As in `skelly tag last baseline`.
            raise SkellyError(f"{error} A tag goes after --add.", kind=error.kind) from None
        raise
    if name and len(trials) > 1:
        raise UsageError(
            f"--name renames one trial, not {len(trials):,}. Name just one.", kind="conflict"
        )
    records = {trial.id: trial.read() for trial in trials}
    if not trials or not (add or remove or name is not None):
        return records
    remove = _as_stored(remove, {tag for record in records.values() for tag in record.tags})
    add, name = list(map(_masked, add)), name and _masked(name)
    with keeping_database_in_step(project):
        return {trial.id: _relabel(trial, add, remove, name) for trial in trials}


def _check_request(add: Sequence[str], remove: Sequence[str], name: str | None) -> None:
    if not all(map(str.strip, add)):
        raise UsageError("A tag cannot be empty. Give --add some text.")
    for both in set(add) & set(remove):
        raise UsageError(
            f"The tag {both!r} is both added and removed. Choose one.", kind="conflict"
        )
    if name in KEYWORDS:
        raise UsageError(f"{name!r} already means a trial on the command line. Use another name.")


def _as_stored(tags: Sequence[str], known: set[str]) -> list[str]:
    # A tag that holds a secret is stored masked, unless skelly 0.1.0 added it.
    stored = [tag if tag in known else labels.label(tag) for tag in tags]
    for unknown in set(stored) - known:
        raise SkellyError(
            f"There is no tag {unknown!r} to remove. {suggest(unknown, known)}", kind="unknown_name"
        )
    return stored


def _relabel(trial: TrialDir, add: list[str], remove: list[str], name: str | None) -> Record:
    try:
        with trial.updating() as record:
            labels.relabel(record, name=name, add=add, remove=remove, insist=True)
    except OSError as error:
        raise SkellyError(
            f"Cannot change {trial.record_file}: {error.strerror}. It is as it was.", kind="io"
        ) from None
    return record


def add_note(trial: TrialDir, text: str) -> notes.TrialNote:
    """Add a dated note to a trial, running or not."""
    trial.read()  # Nothing would show the note of a trial that cannot be read.
    try:
        return notes.add_note(trial, notes.checked_text(text))
    except OSError as error:
        raise SkellyError(f"Cannot add a note to {trial}: {error.strerror}.", kind="io") from None


def _masked(text: str) -> str:
    if (masked := labels.label(text)) != storable(text):
        warn(f"A tag or name held what looks like a secret, and is recorded as {masked!r}.")
    return masked


@contextlib.contextmanager
def keeping_database_in_step(project: Project) -> Iterator[None]:
    """Update `skelly.db` after the block, even one that got only halfway."""
    try:
        yield
    finally:
        try:
            project.index.refresh()
        except SkellyError as error:
            warn(str(error))
