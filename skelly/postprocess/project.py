"""`Project`: a folder of trials, opened for reading."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from skelly import paths
from skelly.errors import SkellyError, suggest
from skelly.postprocess import selection
from skelly.postprocess.catalog import TrialTable
from skelly.postprocess.selection import Best
from skelly.postprocess.stored_trial import StoredTrial
from skelly.store.index import Index
from skelly.store.lookup import find_trial
from skelly.store.queries import Reader, TrialEntry

if TYPE_CHECKING:
    import pandas as pd


class Project:
    """A project's trials and metrics. Every call sees what has been logged up to that moment.

    Args:
        path: The project's folder. Default: `$SKELLY_PROJECT`, else `proj`. It must exist.

    Attributes:
        path: That folder, as an absolute path.
    """

    def __init__(self, path: paths.StrPath | None = None) -> None:
        self.path = paths.project_dir(path)
        _check_is_project(self.path)
        self.index = Index(self.path)

    def __repr__(self) -> str:
        return f"Project({str(self.path)!r})"

    def _repr_html_(self) -> str:
        from skelly.postprocess.display import project_html

        return project_html(self)

    def __fspath__(self) -> str:
        return str(self.path)

    def trials(self, where: str | None = None) -> pd.DataFrame:
        """Return a row per trial: labels, parameters, each metric's last, min, max and mean, tags.

        Args:
            where: Only the trials that match, as in `lr < 0.1 and status == 'completed'`.
        """
        from skelly.postprocess.frames import trials_frame

        def build(reader: Reader) -> pd.DataFrame:
            table = TrialTable(reader)
            return trials_frame(table, table.select(where))

        return self.index.read(build)

    def metrics(
        self, names: Iterable[str] | str | None = None, trials: Iterable[str] | str | None = None
    ) -> pd.DataFrame:
        """Return a row per `metric()` call, by trial start and then as logged.

        Args:
            names: Only these metrics, and only the rows that have one of them.
            trials: Only these trials, each as `trial()` takes it.
        """
        from skelly.postprocess.frames import metrics_frame

        wanted, references = _listed(names), _listed(trials)

        def build(reader: Reader) -> pd.DataFrame:
            table = TrialTable(reader)
            for name in set(wanted or ()).difference(table.metric_names if wanted else ()):
                hint = suggest(name, table.metric_names)
                raise SkellyError(f"No trial logged a metric named {name!r}. {hint}")
            chosen = table.trials if references is None else self._find(table, references)
            return metrics_frame(reader, chosen, wanted)

        return self.index.read(build)

    def best(
        self, metric: str | None = None, mode: str | None = None, where: str | None = None
    ) -> Best:
        """Return the best value ever logged for a metric, with its trial and checkpoint.

        Args:
            metric: Default: the one that `skelly report` would choose.
            mode: "min" or "max". Default: from the trials' monitor, else from the metric's name.
            where: Consider only the trials that match, as in `lr < 0.1 and arch == 'ResNet18'`.
        """
        return _winner(selection.rank(self.index, metric, mode, where))

    def summary(
        self,
        metric: str,
        by: Iterable[str] | str | None = None,
        at: str = "last",
        *,
        where: str | None = None,
        mode: str | None = None,
        at_mode: str | None = None,
    ) -> pd.DataFrame:
        """Return a row per configuration, best first: `mean`, `std`, `n`, `ci_low`, `ci_high`.

        Only completed trials give a score. `diverged`, `failed`, `unfinished` and `missing` count
        the trials that gave none. The interval is Student's, at 95%.

        Args:
            metric: What to average.
            by: The parameters to group by. Default: all that vary, except `seed`.
            at: Each trial's "last" or "best" value, or that where this other metric is best.
            where: Consider only the trials that match.
            mode: "min" or "max", if neither a monitor nor the metric's name tells.
            at_mode: The same for the metric that `at` names.
        """
        from skelly.postprocess.summary_frame import summary_frame

        names = _listed(by)

        def build(reader: Reader) -> pd.DataFrame:
            table = TrialTable(reader)
            return summary_frame(
                table, self.path, metric, by=names, at=at, where=where, mode=mode, at_mode=at_mode
            )

        return self.index.read(build)

    def trial(self, reference: str) -> StoredTrial:
        """Return one trial, by its id, a part of its id, its name, "best" or "last"."""
        (entry,) = self.index.read(lambda reader: self._find(TrialTable(reader), [reference]))
        return StoredTrial(self.path / paths.TRIALS / entry.id)

    def _find(self, table: TrialTable, references: list[str]) -> list[TrialEntry]:
        names = {trial.id: trial.name for trial in table.trials}
        ids = {
            _winner(selection.rank_in(table, self.path, None, None, None)).trial_id
            if reference == "best"
            else find_trial(str(reference), names)
            for reference in references
        }
        return [trial for trial in table.trials if trial.id in ids]


def df_from_proj(proj: Project | paths.StrPath) -> pd.DataFrame:
    """Return `Project.metrics()` with each trial's parameters beside its rows."""
    from skelly.postprocess.frames import metrics_frame

    index = (proj if isinstance(proj, Project) else Project(proj)).index
    return index.read(lambda reader: metrics_frame(reader, reader.trials(), None, with_params=True))


def _listed(items: Iterable[str] | str | None) -> list[str] | None:
    if items is None:
        return None
    return [items] if isinstance(items, str) else list(dict.fromkeys(map(str, items)))


def _winner(ranking: selection.Ranking) -> Best:
    if ranking.best is None:
        raise SkellyError(
            f"There is no best {ranking.metric!r}: these trials logged only NaN or text for it, "
            "or nothing. Choose another metric, or other trials."
        )
    return ranking.best


def _check_is_project(path: Path) -> None:
    try:
        names = os.listdir(path)
    except FileNotFoundError:
        raise SkellyError(
            f"There is no project at {path}. {_nearby(path.parent)}"
            "A project is created by its first trial."
        ) from None
    except NotADirectoryError:
        raise SkellyError(f"{path} is a file. Give the project's folder.") from None
    except OSError as error:
        raise SkellyError(f"Cannot read the project {path}: {error.strerror}.") from None
    if paths.TRIAL_FILE in names:
        raise SkellyError(f"{path} is one trial. Its project is {path.parent.parent}.")
    has_files = any(not name.startswith(".") for name in names)
    if has_files and paths.TRIALS not in names and paths.DATABASE not in names:
        raise SkellyError(
            f"{path} is not a project: it has no {paths.TRIALS}/ folder. {_nearby(path)}".strip()
        )


def _nearby(folder: Path) -> str:
    try:
        found = sorted(str(trials.parent) for trials in folder.glob(f"*/{paths.TRIALS}"))
    except OSError:
        return ""
    return f"Did you mean {' or '.join(found[:3])}? " if found else ""
