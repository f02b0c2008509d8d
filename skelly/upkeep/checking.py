"""Checking a whole project. It only reads, so it works on a read-only one."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from skelly.errors import SkellyError
from skelly.folder.names import TRIAL_FILE, TRIALS
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import UnreadableTrial
from skelly.folder.trial_dir import TrialDir
from skelly.index.index import OnProgress
from skelly.upkeep import leftovers
from skelly.upkeep.check_checkpoints import check_best, check_checkpoints, sort_out_records
from skelly.upkeep.check_database import check_database
from skelly.upkeep.check_journals import check_journals
from skelly.upkeep.findings import Finding


@dataclass
class Checkup:
    """How much was looked at, and what was found."""

    trials: int = 0
    checkpoints: int = 0
    findings: list[Finding] = field(default_factory=list)

    @property
    def damage(self) -> list[Finding]:
        """The findings that are more than notes."""
        return [finding for finding in self.findings if finding.is_damage]


def check_project(project: Path, on_progress: OnProgress = lambda *_: None) -> Checkup:
    """Read every journal and hash every checkpoint."""
    try:
        trial_ids = ProjectDir(project).trial_ids()
    except OSError as error:
        raise SkellyError(f"Cannot list {error.filename}: {error.strerror}.") from None
    checkup = Checkup(trials=len(trial_ids))
    for done, trial_id in enumerate(trial_ids):
        on_progress(done, len(trial_ids))
        trial_dir = project / TRIALS / trial_id
        found: list[Finding] = []
        try:
            found.extend(_check_trial(trial_dir, checkup))
        except UnreadableTrial as error:
            fix = f"Until then it is left out of every result. `skelly rm {trial_id}` deletes it."
            problem, _, advice = str(error).replace(f"{trial_dir}{os.sep}", "").rpartition(". ")
            if not problem:
                problem, advice = advice.rstrip("."), "Restore it, or mend its permissions."
            path = trial_dir / TRIAL_FILE
            found.append(Finding("unreadable_trial", path, f"{problem}.", f"{advice} {fix}"))
        except OSError as error:
            path = Path(error.filename or trial_dir)
            problem = f"It cannot be read: {error.strerror}."
            found.append(Finding("unreadable", path, problem, "Mend its permissions."))
        if trial_dir.exists():  # Else it was removed meanwhile.
            checkup.findings += found
    checkup.findings += check_database(project)
    checkup.findings += map(_leftover, leftovers.of_project(project))
    return checkup


def _check_trial(trial_dir: Path, checkup: Checkup) -> Iterator[Finding]:
    trial, status = TrialDir(trial_dir).read_with_status()
    records, damaged = sort_out_records(trial_dir)
    checkup.checkpoints += len(records)
    yield from check_journals(trial_dir, trial, status, records)
    yield from damaged
    yield from check_checkpoints(trial_dir, status, records)
    if not damaged:  # Without all the records, which is best cannot be told.
        yield from check_best(trial_dir, trial, status, records)
    yield from map(_leftover, leftovers.of_trial(trial_dir, trial, status, records))


def _leftover(path: Path) -> Finding:
    problem = "It was left by a write that was killed."
    return Finding("leftover", path, problem, "`skelly gc` deletes it.", is_damage=False)
