"""A project on disk: where its files are, and which trials it holds."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Container
from pathlib import Path

from skelly.base import files, settings
from skelly.errors import SkellyError
from skelly.folder import names
from skelly.folder.journal import Journal
from skelly.folder.record import Record, UnreadableTrial
from skelly.folder.trial_dir import TrialDir

_OWN = (names.TRIALS, names.SAVED_FRAME, names.DEFAULTS)


class ProjectDir:
    """A project's folder, which need not exist yet. It works as a path.

    Args:
        path: The folder. Default: `$SKELLY_PROJECT`, else `./proj`.

    Attributes:
        path: That folder, as an absolute path.
        trials: The folder of its trials.
    """

    def __init__(self, path: files.StrPath | None = None) -> None:
        self.path = files.absolute(path or settings.default_project())
        self.trials = self.path / names.TRIALS

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__

    def __repr__(self) -> str:
        return f"ProjectDir({str(self.path)!r})"

    @classmethod
    def of(cls, trial: TrialDir) -> ProjectDir:
        """Return the project that holds a trial."""
        return cls(trial.path.parents[1])

    @property
    def database(self) -> Path:
        """The index that users may query."""
        return self.path / names.DATABASE

    @property
    def defaults(self) -> Path:
        """The file in which a person gives readers their defaults."""
        return self.path / names.DEFAULTS

    @property
    def sweeps(self) -> Path:
        """The folder in which sweeps keep their own state."""
        return self.path / names.SWEEPS

    @property
    def launches(self) -> Path:
        """The folder of notes by which one process tells another where its trial is."""
        return self.path / names.LAUNCHES

    @property
    def saved_frame(self) -> Path:
        """The Parquet file that `--save_proj` writes."""
        return self.path / names.SAVED_FRAME

    def trial(self, trial_id: str) -> TrialDir:
        """Return where the trial with this id is, or would be."""
        return TrialDir(self.trials / trial_id)

    def create_trial(self, record: Record) -> TrialDir:
        """Make a running trial. It appears whole, so no reader sees one without its record."""
        trial = self.trial(record.id)
        self.trials.mkdir(parents=True, exist_ok=True)
        draft = TrialDir(files.aside(trial.path))
        try:
            draft.path.mkdir()
            draft.journal(Journal(1)).touch()
            draft.log().touch()
            draft.beat()
            draft.write(record)
            files.sync(draft.path)
            # Fails if the trial exists, so of two processes given one id only one creates it.
            draft.path.rename(trial.path)
        finally:
            files.remove(draft.path)
        return trial

    def trial_ids(self, known: Container[str] = ()) -> list[str]:
        """List the trials' directories by name.

        Args:
            known: Names taken for directories, since asking can cost a network a call for each.
        """
        try:
            with os.scandir(self.trials) as entries:
                found = (each.name for each in entries if each.name in known or each.is_dir())
                return sorted(name for name in found if not name.startswith("."))
        except FileNotFoundError:
            return []

    def records(self) -> dict[str, Record]:
        """Return each readable trial's record by its id, in the order that they started."""
        found = {}
        for trial_id in self.trial_ids():
            with contextlib.suppress(UnreadableTrial):
                found[trial_id] = self.trial(trial_id).read()
        return dict(sorted(found.items(), key=lambda item: item[1].started_at))

    def holds_trials(self) -> bool:
        """Say whether there is an index or a trial's record. Other tools have a trials/ too."""
        return self.database.is_file() or any(self.trials.glob(f"*/{names.TRIAL_FILE}"))

    def keeps(self, target: Path) -> bool:
        """Say whether a path without links is this project's own, or lies in any trial."""
        home = self.path.resolve()
        top = target.relative_to(home).parts[0].lower() if home in target.parents else ""
        is_own = top in _OWN or top.startswith(names.DATABASE)
        places = (target, *target.parents)
        in_a_trial = any(p.parent.name == names.TRIALS and TrialDir(p).exists() for p in places)
        return target == home or is_own or in_a_trial

    def check_exists(self) -> None:
        """Raise unless the folder is a project, or is empty."""
        try:
            found = os.listdir(self.path)
        except FileNotFoundError:
            nearby = _nearby(self.path.parent)
            problem = (
                f"There is no project at {self}. {nearby}A project is created by its first trial."
            )
        except NotADirectoryError:
            problem = f"{self} is a file. Give the project's folder."
        except OSError as error:
            raise SkellyError(
                f"Cannot read the project {self}: {error.strerror}.", kind="io"
            ) from None
        else:
            is_empty = all(name.startswith(".") or name == names.DEFAULTS for name in found)
            if names.TRIAL_FILE in found:
                problem = f"{self} is one trial. Its project is {self.path.parent.parent}."
            elif is_empty or names.TRIALS in found or names.DATABASE in found:
                return
            else:
                nearby = _nearby(self.path)
                problem = f"{self} is not a project: it has no {names.TRIALS}/ folder. {nearby}"
        raise SkellyError(problem.strip(), kind="no_project")


def _nearby(folder: Path) -> str:
    try:
        found = sorted(str(trials.parent) for trials in folder.glob(f"*/{names.TRIALS}"))
    except OSError:
        return ""
    return f"Did you mean {' or '.join(found[:3])}? " if found else ""
