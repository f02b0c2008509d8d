"""`View`: some trials of a project at one moment, and every question that readers ask of them.

What only some questions need is imported when they are asked, so that a listing starts quickly.
"""

from __future__ import annotations

import functools
import math
import os
from collections import Counter
from collections.abc import Callable, Collection, Container, Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

from skelly.base import files, metric_names
from skelly.base.metric_names import Mode
from skelly.errors import SkellyError, suggest
from skelly.folder import references
from skelly.folder.identity import ParamTable
from skelly.folder.machine_use import read_samples
from skelly.folder.project_dir import ProjectDir
from skelly.index.index import Index
from skelly.index.queries import Reader, TrialEntry
from skelly.index.series import Summary
from skelly.postprocess import catalog, selection
from skelly.postprocess.attribution import Attribution
from skelly.postprocess.findings import Details, Findings, Listing, Question, Report, outline
from skelly.postprocess.readings import OWN_VALUES, Criterion, Reading, read_scores
from skelly.postprocess.selection import Best, NothingToRank, Ranked, Ranking
from skelly.postprocess.stored_trial import StoredTrial

if TYPE_CHECKING:
    from skelly.postprocess.curves import Curve
    from skelly.postprocess.statistics.summary import Study

_T = TypeVar("_T")


@dataclass(frozen=True, eq=False)
class View:
    """Trials as one read of the index saw them. It never changes: narrowing gives a new view.

    Nothing is fetched before a question needs it, and what a view returns outlives the read.

    Attributes:
        summaries: Returns a metric's summary in each trial of the project that logged it.
        condition: The `where` that the trials match, if any.
    """

    reader: Reader
    project: ProjectDir
    summaries: Callable[[str], dict[str, Summary]]
    condition: str | None = None
    _chosen: tuple[TrialEntry, ...] | None = None
    _whole: View | None = None

    @classmethod
    def read(cls, index: Index, query: Callable[[View], _T]) -> _T:
        """Return what `query` makes of the whole project. It may be called more than once."""
        return index.read(
            lambda reader: query(cls(reader, index.project, functools.cache(reader.summaries)))
        )

    # Which trials.

    @functools.cached_property
    def trials(self) -> tuple[TrialEntry, ...]:
        """The trials, by start time."""
        return tuple(self.reader.trials()) if self._chosen is None else self._chosen

    @property
    def whole(self) -> View:
        """The view before any narrowing, whose names and monitors hold for each part of it."""
        return self._whole or self

    def where(self, condition: str | None) -> View:
        """Narrow to the trials that match a filter."""
        if condition is None:
            return self
        from skelly.postprocess.where import compile_where

        chosen = self.trials
        if self.whole.trials:  # Until there is one, no column is known.
            columns = self.columns(self.metric_names)
            matches = compile_where(condition, columns)
            chosen = tuple(t for t in chosen if matches(functools.partial(_cell, columns, t)))
        both = f"({self.condition}) and ({condition})" if self.condition else condition
        return replace(self, condition=both, _chosen=chosen, _whole=self.whole)

    def only(self, ids: Container[str]) -> View:
        """Narrow to the trials with these ids."""
        chosen = tuple(trial for trial in self.trials if trial.id in ids)
        return replace(self, _chosen=chosen, _whole=self.whole)

    def alone(self) -> View:
        """Return these trials as though the project held no others."""
        return replace(self, _chosen=self.trials, _whole=None)

    def resolve(
        self, reference: files.StrPath, metric: str | None = None, mode: str | None = None
    ) -> TrialEntry:
        """Return the project's trial that a person means. `best` is that of this view."""
        found = references.resolve(
            self.project,
            reference,
            best=lambda: self.best(metric, mode).trial_id,
            started=self.whole._names,
        )
        own = self.project.trial(found.id)
        if not (os.path.isdir(own) and os.path.samefile(own, found)):
            raise SkellyError(
                f"The trial {found} is not one of {self.project}. Open its own project, "
                f"{ProjectDir.of(found)}.",
                kind="no_trial",
            )
        if own.id not in self.whole._by_id:
            own.read()  # Its error says why the index left it out.
            raise SkellyError(f"Trial {own.id} is not in the index yet. Try again.", kind="busy")
        return self.whole._by_id[own.id]

    @functools.cached_property
    def _by_id(self) -> dict[str, TrialEntry]:
        return {trial.id: trial for trial in self.trials}

    @functools.cached_property
    def _names(self) -> dict[str, str | None]:
        return {trial.id: trial.name for trial in self.trials}

    @property
    def short_ids(self) -> dict[str, str]:
        """The six characters that are enough to name each trial, where there are such."""
        return references.short_ids(self.project)

    def listing(self) -> Listing:
        """Return the trials with what a table needs to name them."""
        return Listing(self.project.path, self.condition, self.trials, self.short_ids)

    # What they hold.

    @functools.cached_property
    def params(self) -> ParamTable:
        """The trials' parameters."""
        return ParamTable([trial.params for trial in self.trials])

    def grouping(self, by: Iterable[str]) -> list[str]:
        """Read `--by`: names between commas, and `config`. A parameter's own name is just that."""
        known, names = self.params.names, []
        for text in by:
            for name in [text] if text in known else map(str.strip, text.split(",")):
                names += self.params.defining if name == "config" and name not in known else [name]
        return list(dict.fromkeys(names))

    @functools.cached_property
    def metric_names(self) -> list[str]:
        """The name of every metric in the project."""
        return self._whole.metric_names if self._whole else self.reader.metric_names()

    @property
    def numeric_metric_names(self) -> list[str]:
        """The metrics that have a number in some trial of the project."""
        return list(filter(self.whole._has_number, self.metric_names))

    def _has_number(self, metric: str) -> bool:
        summaries = self.summaries(metric).items()
        return any(each.last is not None and key in self._by_id for key, each in summaries)

    def check_metrics(self, names: Collection[str]) -> None:
        """Raise for a name that no trial of the project logged."""
        known = set(self.metric_names if names else ())
        for name in names:
            if name not in known:
                raise self._unknown_metric(name)

    def _unknown_metric(self, name: object) -> SkellyError:
        hint = suggest(str(name), self.metric_names)
        return SkellyError(f"No trial logged a metric named {name!r}. {hint}", kind="unknown_name")

    def _is_logged(self, name: object) -> bool:
        """For a name whose summaries are wanted anyway, this spares the listing of all names."""
        return isinstance(name, str) and bool(self.summaries(name))

    def columns(self, metrics: Iterable[str]) -> dict[str, catalog.Getter]:
        """Return the built-in columns, the parameters, the statistics of `metrics`, and tags."""
        return catalog.trial_columns(self.whole.params.names, metrics, self.summaries)

    @property
    def tags_column(self) -> str:
        """`tags`, unless a parameter has that name."""
        return catalog.tags_column(self.whole.params.names)

    def statistics(self, trial_id: str) -> dict[str, dict[str, Any]]:
        """Return the last, min, max and mean of each metric of one trial."""
        return catalog.statistics_of(self.reader.trial_summaries(trial_id))

    def details(self, trial: StoredTrial) -> Details:
        """Return what `skelly show` draws of a trial's metrics."""
        summaries = self.reader.trial_summaries(trial.id)
        statistics = catalog.statistics_of(summaries)
        for name, summary in summaries.items():
            # A summary knows only numbers.
            statistics[name]["last"] = self.reader.last_value(summary.id)
        outlines = [outline(self.reader.stretches(trial.id, name)) for name in summaries]
        return Details(trial, statistics, outlines, read_samples(self.project.trial(trial.id)))

    def curve(self, trial_id: str, metric: str, x: str = "iteration", smooth: float = 0.0) -> Curve:
        """Return a metric of one trial against `iteration`, `time` or another metric."""
        from skelly.postprocess.curves import trial_curve

        return trial_curve(self.reader, trial_id, metric, x, smooth)

    # Which is best.

    def choose_metric(self, metric: str | None) -> tuple[str, str | None]:
        """Check the metric that was asked for, or pick one and say why."""
        if metric is not None:
            if not self._is_logged(metric):
                raise self._unknown_metric(metric)
            return metric, None
        monitors = Counter(next(iter(trial.monitors)) for trial in self.trials if trial.monitors)
        for name, _ in monitors.most_common():
            if self._is_logged(name):
                return name, "the trials' monitor"
        return selection.default_metric(self.metric_names, self._has_number)

    def choose_mode(self, metric: str, mode: str | None) -> tuple[Mode, str | None]:
        """Check the direction that was asked for, or work it out and say how."""
        if mode is not None:
            return metric_names.checked_mode(mode), None
        return selection.default_mode(metric, self.trials, self.whole.trials)

    def direction(self, metric: str, mode: str | None = None) -> Mode | None:
        """Return which end of a metric is best, or None: a learning rate has no such end."""
        try:
            return self.choose_mode(metric, mode)[0]
        except SkellyError:
            return None

    def rank(self, metric: str | None = None, mode: str | None = None) -> Ranking:
        """Rank the trials by the best value that each ever logged. A tie goes to the earlier."""
        if mode is not None:
            metric_names.checked_mode(mode)
        if not self.trials:
            raise NothingToRank(
                f"None of the {len(self.whole.trials):,} trials matches {self.condition!r}."
                if self.whole.trials
                else f"The project {self.project} has no trials yet."
            )
        metric, metric_reason = self.choose_metric(metric)
        chosen, mode_reason = self.choose_mode(metric, mode)
        entries = selection.best_first(self.trials, self.summaries(metric), chosen)
        leader, top, _ = entries[0]
        best = None
        if top:
            source = self.attribution(leader.id, metric)
            best = selection.best_at(source, leader, chosen, top, source.checkpoint_of(top))
        return Ranking(metric, chosen, metric_reason, mode_reason, entries, best)

    def best(self, metric: str | None = None, mode: str | None = None) -> Best:
        """Return the winner of `rank`, or say why there is none."""
        ranking = self.rank(metric, mode)
        if ranking.best is None:
            raise SkellyError(
                f"There is no best {ranking.metric!r}: these trials logged only NaN or text for "
                "it, or nothing. Choose another metric, or other trials.",
                kind="no_result",
            )
        return ranking.best

    def best_saved(self, ranking: Ranking) -> Best | None:
        """Return the best value that does have a checkpoint, among the ranked trials."""
        sign = 1 if ranking.mode == "min" else -1
        found: Best | None = None
        for trial, top, _ in ranking.entries:
            if top is None or (found and sign * top.value >= sign * found.value):
                break
            # Many projects never save a checkpoint, and this is far quicker than looking for one.
            if not os.path.isdir(self.project.trial(trial.id).records):
                continue
            source = self.attribution(trial.id, ranking.metric)
            saved = source.best_saved(sign)
            if saved and (found is None or sign * saved[0].value < sign * found.value):
                found = selection.best_at(source, trial, ranking.mode, *saved)
        return found

    def attribution(self, trial_id: str, metric: str) -> Attribution:
        """Return the links from a trial's values of a metric to its rows and checkpoints."""
        return Attribution(self.reader, self.project.trial(trial_id), metric)

    # How configurations compare.

    def study(self, question: Question) -> Study:
        """Group the trials' scores into configurations."""
        from skelly.postprocess.statistics.summary import summarize

        metric = self.choose_metric(question.metric)[0]
        if question.mode is not None or question.at in ("best", metric):
            mode: Mode | None = self.choose_mode(metric, question.mode)[0]
        else:  # A mean needs no direction; only a best value does.
            mode = self.direction(metric)
        criterion = self._criterion(metric, mode, question)
        return summarize(self._readings(criterion), criterion, question.by if self.trials else None)

    def findings(self, question: Question) -> Findings:
        """Rank the trials, and judge their configurations."""
        from skelly.postprocess.statistics.summary import summarize
        from skelly.postprocess.statistics.verdict import Verdict

        metric = question.metric
        if metric is None and question.at not in OWN_VALUES:
            metric = metric_names.held_out(question.at, self.metric_names)
        ranking = self.rank(metric, question.mode)
        criterion = self._criterion(ranking.metric, ranking.mode, question)
        readings = self._readings(criterion)
        if criterion.at_mode:
            ranking = _ranked_by(self.rank(criterion.at, criterion.at_mode), ranking, readings)
        return Findings(ranking, Verdict(summarize(readings, criterion, question.by)))

    def report(self, question: Question, top: int | None) -> Report:
        """Return the findings, with what `skelly report` draws of the first `top` trials."""
        ranking, verdict = self.findings(question)
        series = (self.reader.stretches(e.trial.id, ranking.metric) for e in ranking.entries[:top])
        outlines = list(map(outline, series))
        saved = unsaved = None
        if ranking.best and not ranking.best.checkpoint:
            unsaved = StoredTrial(self.project.trial(ranking.best.trial_id))
            # A search for the best saved score would let a held-out metric pick after all.
            saved = None if verdict.study.criterion.at_mode else self.best_saved(ranking)
        return Report(question, top, self.listing(), ranking, verdict, outlines, unsaved, saved)

    def _criterion(self, metric: str, mode: Mode | None, question: Question) -> Criterion:
        """Check `at`, and work out its direction if it names another metric."""
        at, at_mode = question.at, question.at_mode
        if at in OWN_VALUES or at == metric:
            if at_mode is not None:
                raise SkellyError(
                    f"at_mode is for when `at` names another metric, not {at!r}.", kind="conflict"
                )
            return Criterion(metric, mode, "last" if at == "last" else "best")
        if not self._is_logged(at):
            hint = suggest(str(at), [*OWN_VALUES, *self.metric_names])
            raise SkellyError(
                f"`at` must be 'last', 'best' or a logged metric, not {at!r}. {hint}",
                kind="unknown_name",
            )
        if at_mode not in (None, "min", "max"):
            raise SkellyError(f"at_mode must be 'min' or 'max', not {at_mode!r}.")
        if guide_mode := self.whole.direction(at, at_mode):
            return Criterion(metric, mode, at, guide_mode)
        raise SkellyError(
            f"Cannot tell whether {at!r} is better high or low. Pass at_mode='max' or "
            "at_mode='min' (--at_mode on the command line).",
            kind="no_direction",
        )

    def _readings(self, criterion: Criterion) -> list[Reading]:
        return read_scores(self.reader, self.project, self.trials, criterion, self.summaries)


def _cell(columns: dict[str, catalog.Getter], trial: TrialEntry, column: str) -> object:
    return columns[column](trial)


def _ranked_by(guide: Ranking, ranking: Ranking, readings: list[Reading]) -> Ranking:
    """Keep the order of `guide`, and give each trial its score there, which so picks nothing."""
    scores = {reading.trial.id: reading.score for reading in readings}
    entries = [
        Ranked(entry.trial, entry.best._replace(value=score), score)
        if entry.best and score is not None and not math.isnan(score)
        else Ranked(entry.trial, None, score)
        for entry in guide.entries
        for score in [scores[entry.trial.id]]
    ]
    best = None
    if guide.best and (point := entries[0].best):
        best = replace(guide.best, metric=ranking.metric, mode=ranking.mode, value=point.value)
    return replace(ranking, entries=entries, best=best)
