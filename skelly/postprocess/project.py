"""`Project`: a folder of trials, opened for reading."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any

from skelly.base import files
from skelly.base.text import brief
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

    from skelly.postprocess.comparing import Comparison


class _Default(str):
    """A default that gives way to `skelly.toml`, as the same word from a caller does not."""


_UNLESS_CONFIGURED = _Default("last")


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
        """Return a row per trial: labels, parameters, each metric's statistics, code and tags.

        Args:
            where: Only the trials that match, as in `lr < 0.1 and status == 'completed'`.
        """
        from skelly.postprocess.tables.frames import trials_frame

        return View.read(self.index, lambda view: trials_frame(view.where(where)))

    def metrics(
        self, names: Iterable[str] | str | None = None, trials: Iterable[str] | str | None = None
    ) -> pd.DataFrame:
        """Return a row per `metric()` call, by trial start and then as logged.

        Media are left out, and so is a call that logged nothing else.

        Args:
            names: Only these metrics, and only the rows that have one of them.
            trials: Only these trials, each as `trial()` takes it.
        """
        from skelly.postprocess.tables.frames import metrics_frame

        wanted, references = _listed(names), _listed(trials)

        def build(view: View) -> pd.DataFrame:
            _check_metrics(view, wanted or ())
            return metrics_frame(_only(view, references), wanted)

        return View.read(self.index, build)

    def media(
        self, names: Iterable[str] | str | None = None, trials: Iterable[str] | str | None = None
    ) -> pd.DataFrame:
        """Return a row per image, sound, video, histogram or table, by trial and then as logged.

        The columns are `trial_id`, `iteration`, `name`, `kind`, `path` and `caption`. A histogram
        has no path. Nor has an item whose file is missing, which warns.

        Args:
            names: Only the media logged under these names.
            trials: Only these trials, each as `trial()` takes it.
        """
        from skelly.postprocess.media import Media
        from skelly.postprocess.tables.media_frames import media_frame

        wanted, references = _listed(names), _listed(trials)

        def build(view: View) -> pd.DataFrame:
            Media(view).check_names(wanted or ())
            return media_frame(_only(view, references), wanted)

        return View.read(self.index, build)

    def table(self, name: str, trials: Iterable[str] | str | None = None) -> pd.DataFrame:
        """Return the rows of all tables of one name, each after its `trial_id` and `iteration`.

        A cell with media holds the file's path. A histogram gives a row per bin: `left`, `right`
        and `count`. If an iteration has several tables or histograms, `item` numbers them.

        Args:
            name: What the tables or histograms were logged as.
            trials: Only these trials, each as `trial()` takes it.
        """
        from skelly.postprocess.media import Media
        from skelly.postprocess.tables.media_frames import TABULAR, table_frame

        if not isinstance(name, str):
            raise SkellyError(f"table() takes one name, such as 'rollouts', not {brief(name)}.")
        references = _listed(trials)

        def build(view: View) -> pd.DataFrame:
            Media(view).check_names([name], TABULAR)
            return table_frame(_only(view, references), name)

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
        return View.read(
            self.index, lambda view: view.where(where, metric, mode).best(metric, mode)
        )

    def summary(
        self,
        metric: str | None = None,
        by: Iterable[str] | str | None = None,
        at: str = _UNLESS_CONFIGURED,
        *,
        where: str | None = None,
        mode: str | None = None,
        at_mode: str | None = None,
        ignore: Iterable[str] | str | None = None,
        per: str | None = None,
        also: Iterable[str] | str = (),
    ) -> pd.DataFrame:
        """Return a row per configuration, best first: `mean`, `std`, `n`, `ci_low`, `ci_high`.

        Only completed trials give a score. `diverged`, `failed`, `unfinished` and `missing` count
        the trials that gave none. The interval is Student's, at 95%. The project's `skelly.toml`
        may give other defaults.

        Args:
            metric: What to average. Default: the one that `skelly report` would choose.
            by: The parameters to group by, or "code", "name" or "tags". Default: the code and
                every parameter that varies, except seeds and those that are ignored.
            at: Each trial's "last" or "best" value, the mean of its "last:10", its value at
                "iteration:5000", or that where this other metric is best.
            where: Consider only the trials that match.
            mode: "min" or "max", if neither a monitor nor the metric's name tells.
            at_mode: The same for the metric that `at` names.
            ignore: Parameters that make no difference, or "code" after a harmless edit.
            per: The parameter that names the task. Each task then has rows of its own.
            also: Further metrics, each with the columns `NAME.mean`, `NAME.std` and `NAME.n`.
        """
        from skelly.postprocess.tables.frames import summary_frame

        question = _question(metric, mode, by, at, at_mode, ignore, per, also)
        verdicts = View.read(
            self.index, lambda view: view.where(where, metric, mode).verdicts(question)
        )
        return summary_frame(verdicts, warns=by is None)

    def verdict(
        self,
        metric: str | None = None,
        by: Iterable[str] | str | None = None,
        at: str = _UNLESS_CONFIGURED,
        *,
        where: str | None = None,
        mode: str | None = None,
        at_mode: str | None = None,
        ignore: Iterable[str] | str | None = None,
        per: str | None = None,
        also: Iterable[str] | str = (),
    ) -> dict[str, Any]:
        """Return whether the leading configuration is fairly ahead, by more than noise.

        The arguments are those of `summary`. The dict is the `summary` in the JSON of
        `skelly report`, with `kind`, `winner`, `code`, `sentence` and `caveats`.
        """
        from skelly.postprocess.statistics.verdict import summary_document

        question = _question(metric, mode, by, at, at_mode, ignore, per, also)
        return summary_document(
            View.read(
                self.index,
                lambda v: v.where(where, metric, mode).verdicts(question, needs_mode=True),
            )
        )

    def compare(
        self,
        a: files.StrPath,
        b: files.StrPath,
        metric: str | None = None,
        *,
        at: str = _UNLESS_CONFIGURED,
        mode: str | None = None,
        at_mode: str | None = None,
        margin: float | None = None,
        per: str | None = None,
        ignore: Iterable[str] | str | None = None,
    ) -> Comparison:
        """Say whether B is better than A. The answer stays valid however often you add seeds.

        The other arguments are those of `summary`.

        Args:
            a: The baseline: a trial, which stands for all seeds of its configuration.
            b: The change, likewise.
            margin: The largest difference that does not matter, in the metric's units.
        """
        from skelly.postprocess.comparing import compare, read_sides

        question = _question(metric, mode, None, at, at_mode, ignore, per, ())
        return View.read(
            self.index, lambda v: compare(v, read_sides(v, a, b, question), question, margin)
        )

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


def _only(view: View, references: list[str] | None) -> View:
    return view if references is None else view.only({view.resolve(r).id for r in references})


def _check_metrics(view: View, names: Collection[str]) -> None:
    from skelly.postprocess.media import Media

    if unknown := set(names).difference(view.metric_names if names else ()):
        for name, kind in Media(view).names():
            if name in unknown:
                raise SkellyError(
                    f"{name!r} is no metric: its kind is {kind}. Read it with Project.media(), or "
                    "a table or a histogram with Project.table().",
                    kind="unknown_name",
                )
    view.check_metrics(names)


def _question(
    metric: str | None,
    mode: str | None,
    by: Iterable[str] | str | None,
    at: str,
    at_mode: str | None,
    ignore: Iterable[str] | str | None,
    per: str | None,
    also: Iterable[str] | str,
) -> Question:
    when = None if at is _UNLESS_CONFIGURED else at
    if not isinstance(per, str | None):
        raise SkellyError(f"`per` must be the name of one parameter, not {brief(per)}.")
    return Question(
        metric, mode, _listed(by), when, at_mode, _listed(ignore), per, _listed(also) or ()
    )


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
