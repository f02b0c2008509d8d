"""`Project`: a folder of trials, opened for reading."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

from skelly.base import files
from skelly.errors import SkellyError
from skelly.folder.project_dir import ProjectDir
from skelly.index.index import Index
from skelly.postprocess import notebook
from skelly.postprocess.findings import Question
from skelly.postprocess.selection import Best
from skelly.postprocess.stored_trial import StoredTrial
from skelly.postprocess.view import View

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
        folder = ProjectDir(path)
        folder.check_exists()
        self.path, self.index = folder.path, Index(folder)

    def __repr__(self) -> str:
        return f"Project({str(self.path)!r})"

    def _repr_html_(self) -> str:
        try:
            markup = View.read(self.index, _leaders_html)
        except notebook.READ_ERRORS as error:
            markup = notebook.note(f"Cannot be read: {error}")
        return notebook.card(f"Project {self.path}", markup)

    def __fspath__(self) -> str:
        return str(self.path)

    def trials(self, where: str | None = None) -> pd.DataFrame:
        """Return a row per trial: labels, parameters, each metric's last, min, max and mean, tags.

        Args:
            where: Only the trials that match, as in `lr < 0.1 and status == 'completed'`.
        """
        from skelly.postprocess.tables.frames import trials_frame

        return View.read(self.index, lambda view: trials_frame(view.where(where)))

    def metrics(
        self, names: Iterable[str] | str | None = None, trials: Iterable[str] | str | None = None
    ) -> pd.DataFrame:
        """Return a row per `metric()` call, by trial start and then as logged.

        Args:
            names: Only these metrics, and only the rows that have one of them.
            trials: Only these trials, each as `trial()` takes it.
        """
        from skelly.postprocess.tables.frames import metrics_frame

        wanted, references = _listed(names), _listed(trials)

        def build(view: View) -> pd.DataFrame:
            view.check_metrics(wanted or ())
            if references is not None:
                view = view.only({view.resolve(each).id for each in references})
            return metrics_frame(view, wanted)

        return View.read(self.index, build)

    def best(
        self, metric: str | None = None, mode: str | None = None, where: str | None = None
    ) -> Best:
        """Return the best value ever logged for a metric, with its trial and checkpoint.

        Args:
            metric: Default: the one that `skelly report` would choose.
            mode: "min" or "max". Default: from the trials' monitor, else from the metric's name.
            where: Consider only the trials that match, as in `lr < 0.1 and arch == 'ResNet18'`.
        """
        return View.read(self.index, lambda view: view.where(where).best(metric, mode))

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
        from skelly.postprocess.tables.frames import summary_frame

        question = Question(metric, mode, _listed(by), at, at_mode)

        def build(whole: View) -> pd.DataFrame:
            view = whole.where(where)
            return summary_frame(view.study(question), question.by, len(view.trials))

        return View.read(self.index, build)

    def trial(self, reference: str) -> StoredTrial:
        """Return one trial, by its id or part of it, its folder, its name, "best" or "last"."""
        entry = View.read(self.index, lambda view: view.resolve(str(reference)))
        return StoredTrial(self.index.project.trial(entry.id))


def df_from_proj(proj: Project | files.StrPath) -> pd.DataFrame:
    """Return `Project.metrics()` with each trial's parameters beside its rows."""
    from skelly.postprocess.tables.frames import metrics_frame

    index = (proj if isinstance(proj, Project) else Project(proj)).index
    return View.read(index, lambda view: metrics_frame(view, None, with_params=True))


def _listed(items: Iterable[str] | str | None) -> list[str] | None:
    if items is None:
        return None
    return [items] if isinstance(items, str) else list(dict.fromkeys(map(str, items)))


def _leaders_html(view: View) -> str:
    """Show the count of trials and the leaders, or the latest where there is no ranking."""
    if not view.trials:
        return notebook.note("No trials yet.")
    counts = Counter(trial.status for trial in view.trials).most_common()
    statuses = notebook.note(", ".join(f"{count:,} {status}" for status, count in counts))
    try:
        ranking = view.rank()
    except SkellyError as reason:
        latest = notebook.trials_table(view.trials[::-1], {})
        return statuses + latest + notebook.note(f"Latest first. {reason}")
    values = [entry.best and entry.best.value for entry in ranking.entries]
    scores = {f"{ranking.metric} ({ranking.mode})": values}
    return statuses + notebook.trials_table([entry.trial for entry in ranking.entries], scores)
