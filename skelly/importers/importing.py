"""One import, from its sources to the account of what came in."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from skelly.base.locking import locked
from skelly.errors import BadFile, SkellyError, UsageError
from skelly.folder.project_dir import ProjectDir
from skelly.importers.discovery import discover
from skelly.importers.runs import ImportRequest, Skipped
from skelly.importers.writing import Change, Writer


class ImportedTrial(NamedTuple):
    """A run that is now in the project. `rows` is how many this import added."""

    trial_id: str
    name: str | None
    tool: str
    source: str
    change: Change
    rows: int


@dataclass
class Account:
    """What came in, and what did not."""

    trials: list[ImportedTrial] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    unrecognised: list[Path] = field(default_factory=list)
    rows: int = 0


def import_runs(
    requests: Sequence[ImportRequest], project: ProjectDir, on_rows: Callable[[int], None]
) -> Account:
    """Bring every run under the sources into a project. One bad run does not stop the others.

    Args:
        requests: The sources, which all have the same flags.
        project: Created if anything comes in.
        on_rows: Called now and then with the rows so far.
    """
    for request in requests:
        _check(request.source, project)
    trials = project.trials
    missing = [folder for folder in (trials, *trials.parents) if not folder.exists()]
    account = Account()
    try:
        trials.mkdir(parents=True, exist_ok=True)
        with locked(trials):  # Two imports at once would each find a run new.
            writer = Writer(project, requests[0].flags, lambda rows: on_rows(account.rows + rows))
            for request in requests:
                _import_source(request, writer, account, on_rows)
    except OSError as error:
        raise SkellyError(
            f"Cannot write to the project {project}: {error.strerror}. Mend that and import again, "
            "or choose another folder with --project.",
            kind="io",
        ) from None
    finally:
        with contextlib.suppress(OSError):  # Fails, as it should, if a trial came in.
            for folder in missing:
                folder.rmdir()
    return account


def _check(source: Path, project: ProjectDir) -> None:
    if not source.exists():
        raise UsageError(f"There is no file or folder {source}. Check the path.", kind="io")
    if not source.is_dir() and not source.is_file():
        raise UsageError(f"{source} is not a file or a folder. Save it as a file, and import that.")
    if source.is_dir() and ProjectDir(source).holds_trials():
        raise UsageError(
            f"{source} is a skelly project already. To merge it into another, copy the folders "
            "in its trials/ there."
        )
    if source.resolve() == project.path.resolve():
        raise UsageError(
            f"{source} is also the project. Choose another folder with --project.", kind="conflict"
        )


def _import_source(
    request: ImportRequest, writer: Writer, account: Account, on_rows: Callable[[int], None]
) -> None:
    for item in discover(request):
        if isinstance(item, Path):
            account.unrecognised.append(item)
            continue
        if isinstance(item, Skipped):
            account.skipped.append(item)
            continue
        tool, run = item
        try:
            outcome = writer.bring(tool, run)
        except BadFile as error:
            outcome = Skipped.failure(run.origin, error)
        if isinstance(outcome, Skipped):
            account.skipped.append(outcome)
        else:
            about = (run.name, tool, str(run.origin))
            account.trials.append(
                ImportedTrial(outcome.trial_id, *about, outcome.change, outcome.rows)
            )
            account.rows += outcome.rows
        if isinstance(outcome, Skipped) or outcome.change != "unchanged":
            account.left_out.update(run.left_out)
        on_rows(account.rows)
