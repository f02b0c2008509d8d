"""`Project`: a folder of trials, opened for reading."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from skelly.base import files
from skelly.errors import SkellyError, suggest
from skelly.folder.names import TRIALS
from skelly.folder.project_dir import ProjectDir
from skelly.folder.references import resolve
from skelly.index.index import Index
from skelly.index.queries import Reader, TrialEntry
from skelly.postprocess import selection
from skelly.postprocess.catalog import TrialTable
from skelly.postprocess.selection import Best
from skelly.postprocess.stored_trial import StoredTrial

if TYPE_CHECKING:
    import pandas as pd


class Project:
    """A project's trials and metrics. Every call sees what has been logged up to that moment.

    Args:
        path: The project's folder. Default: `$SKELLY_PROJECT`, else `proj`. It must exist.

    Attributes:
        path: That folder, as an absolute path.
    """

    def __init__(self, path: files.StrPath | None = None) -> None:
        self.path = ProjectDir(path).path
        ProjectDir(path).check_exists()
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
        from skelly.postprocess.statistics.summary_frame import summary_frame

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
        return StoredTrial(self.path / TRIALS / entry.id)

    def _find(self, table: TrialTable, references: list[str]) -> list[TrialEntry]:
        def best() -> str:
            return _winner(selection.rank_in(table, self.path, None, None, None)).trial_id

        started = {trial.id: trial.name for trial in table.trials}
        folder = self.index.project
        ids = {resolve(folder, str(each), best=best, started=started).id for each in references}
        return [trial for trial in table.trials if trial.id in ids]


def df_from_proj(proj: Project | files.StrPath) -> pd.DataFrame:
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
