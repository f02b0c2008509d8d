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
from skelly.importers.joining import once_each
from skelly.importers.runs import ImportRequest, Skipped, SourceRun
from skelly.importers.writing import Arrival, Change, Writer


class ImportedTrial(NamedTuple):
    """A run that is now in the project. `rows` is how many this import added."""

    trial_id: str
    name: str | None
    tool: str
    source: str
    change: Change
    rows: int
    copies: list[str]
    config_files: list[str]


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
            _import_all(requests, writer, account, on_rows)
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


def _import_all(
    requests: Sequence[ImportRequest],
    writer: Writer,
    account: Account,
    on_rows: Callable[[int], None],
) -> None:
    # By trial, since a run whose pieces lie in several folders is met in each of them.
    trials: dict[str, ImportedTrial] = {}
    left_out: dict[str, dict[str, int]] = {}
    for item in once_each(requests, writer.ledger):
        if isinstance(item, Path):
            account.unrecognised.append(item)
            continue
        if isinstance(item, Skipped):
            account.skipped.append(item)
            continue
        tool, run = item
        run, outcome = _bring(tool, run, writer)
        if isinstance(outcome, Skipped):
            account.skipped.append(outcome)
            account.left_out.update(run.left_out)
            continue
        trial_id, change, rows = outcome.trial_id, outcome.change, outcome.rows
        account.rows += rows
        if change != "unchanged":
            left_out[trial_id] = run.left_out
        if trial_id not in trials or change != "unchanged":
            if (met := trials.get(trial_id)) and met.change != "unchanged":
                change, rows = met.change, met.rows + rows
            about = (run.name, tool, str(run.origin), change, rows)
            beside = (list(run.copies), list(map(str, run.config_files)))
            trials[trial_id] = ImportedTrial(trial_id, *about, *beside)
        on_rows(account.rows)
    account.trials = list(trials.values())
    for counts in left_out.values():
        account.left_out.update(counts)


def _bring(tool: str, run: SourceRun, writer: Writer) -> tuple[SourceRun, Arrival | Skipped]:
    try:
        if isinstance(whole := writer.whole(tool, run), Skipped):
            return run, whole
        return whole, writer.bring(tool, whole)
    except BadFile as error:
        return run, Skipped.failure(run.origin, error)
