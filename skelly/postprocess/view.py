"""`View`: some trials of a project at one moment, and every question that readers ask of them.

What only some questions need is imported when they are asked, so that a listing starts quickly.
"""

from __future__ import annotations

import contextlib
import functools
import math
import os
from collections import Counter
from collections.abc import Callable, Collection, Container, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

from skelly.base import files, metric_names
from skelly.base.metric_names import Mode
from skelly.errors import BadFile, SkellyError, suggest
from skelly.folder import references
from skelly.folder.identity import ParamTable
from skelly.folder.machine_use import read_samples
from skelly.folder.project_dir import ProjectDir
from skelly.index.index import Index
from skelly.index.queries import Reader, TrialEntry
from skelly.index.series import Summary
from skelly.postprocess import catalog, selection
from skelly.postprocess.attribution import Attribution
from skelly.postprocess.defaults import Defaults, read_defaults
from skelly.postprocess.findings import Details, Findings, Listing, Question, Report, outline
from skelly.postprocess.readings import (
    OWN_VALUES,
    Criterion,
    Reading,
    is_measured_again,
    read_scores,
)
from skelly.postprocess.same_rows import RowMatcher
from skelly.postprocess.selection import Best, NothingToRank, Ranked, Ranking
from skelly.postprocess.stored_trial import StoredTrial
from skelly.postprocess.versions import Versions
from skelly.postprocess.wandb_labels import WandbLabels

if TYPE_CHECKING:
    from skelly.postprocess.curves import Branch
    from skelly.postprocess.grouping import Grouping
    from skelly.postprocess.statistics.verdict import Verdict

_T = TypeVar("_T")

# Each takes a read of a whole curve, so only the leading ones are looked at.
_RUNS_CHECKED = 20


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

    def where(
        self,
        condition: str | None,
        metric: str | None = None,
        mode: str | None = None,
        *,
        is_watched: bool = False,
        may_search: bool = True,
    ) -> View:
        """Narrow to the trials that match a filter.

        Args:
            metric: The one that is ranked by, whose bare name stands for its best value.
            is_watched: Whether a page shows the filter's notes, so that none raises or warns.
            may_search: False for whatever changes or deletes the trials that pass.
        """
        if condition is None:
            return self
        from skelly.postprocess import filtering

        ids, notes = filtering.matching(self.whole, condition, metric, mode, may_search=may_search)
        if not is_watched:
            filtering.heed(condition, notes)
        chosen = tuple(trial for trial in self.trials if trial.id in ids)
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
        return Listing(
            self.project.path, self.condition, self.trials, self.short_ids, self.versions
        )

    # What they hold.

    @functools.cached_property
    def params(self) -> ParamTable:
        """The trials' parameters."""
        return ParamTable([trial.params for trial in self.trials])

    @functools.cached_property
    def versions(self) -> Versions:
        """The code and the packages that the project's trials ran."""
        return self._whole.versions if self._whole else Versions(self.project, self.trials)

    @functools.cached_property
    def defaults(self) -> Defaults:
        """What the project's `skelly.toml` says."""
        return self._whole.defaults if self._whole else read_defaults(self.project.defaults)

    @functools.cached_property
    def metric_names(self) -> list[str]:
        """The name of every metric in the project."""
        return self._whole.metric_names if self._whole else self.reader.metric_names()

    @property
    def numeric_metric_names(self) -> list[str]:
        """The metrics that have a number in some trial of the project."""
        whole = self.whole
        # One trial usually settles nearly every name, in one query.
        longest = max(whole.trials, key=lambda trial: trial.row_count, default=None)
        own = self.reader.trial_summaries(longest.id) if longest else {}
        sure = {name for name, summary in own.items() if summary.last is not None}
        return [name for name in self.metric_names if name in sure or whole._has_number(name)]

    def _has_number(self, metric: str) -> bool:
        return any(key in self._by_id for key in self.reader.trials_with_number(metric))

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
        """Return the built-in columns, the parameters, statistics of `metrics`, code and tags."""
        params = self.whole.params.names
        has_forks = any(trial.circumstances.ancestry for trial in self.whole.trials)
        return catalog.trial_columns(
            params, metrics, self.summaries, self.versions.id, has_forks=has_forks
        )

    @property
    def tags_column(self) -> str:
        """`tags`, unless a parameter has that name."""
        return catalog.Labels.beside(self.whole.params.names).tags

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

    def branch(self, trial_id: str) -> Branch:
        """Return the rows that a trial's curves draw, which begin with its parent's."""
        from skelly.postprocess.curves import Branch
        from skelly.postprocess.lineage import drawn_ancestors

        trial = self.whole._by_id.get(trial_id)
        ancestors = drawn_ancestors(self.project, trial) if trial else ()
        return Branch(self.reader, trial_id, ancestors, self.project)

    # Which is best.

    def choose_metric(self, metric: str | None) -> tuple[str, str | None]:
        """Check the metric that was asked for, or pick one and say why."""
        if metric is not None:
            if not self._is_logged(metric):
                raise self._unknown_metric(metric)
            return metric, None
        if (metric := self.defaults.metric) is not None:
            with self._blaming_defaults("metric"):
                return self.choose_metric(metric)[0], self.project.defaults.name
        monitors = Counter(next(iter(trial.monitors)) for trial in self.trials if trial.monitors)
        for name, _ in monitors.most_common():
            if self._is_logged(name):
                return name, "the trials' monitor"
        return selection.default_metric(self.metric_names, self._has_number)

    def choose_mode(self, metric: str, mode: str | None) -> tuple[Mode, str | None]:
        """Check the direction that was asked for, or work it out and say how."""
        if mode is not None:
            return metric_names.checked_mode(mode), None
        if metric in self.defaults.direction:
            return self.defaults.direction[metric], self.project.defaults.name
        return selection.default_mode(metric, self.trials, self.whole.trials)

    def direction(self, metric: str, mode: str | None = None) -> Mode | None:
        """Return which end of a metric is best, or None: a learning rate has no such end."""
        try:
            return self.choose_mode(metric, mode)[0]
        except BadFile:
            raise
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

    def with_defaults(self, question: Question) -> Question:
        """Fill in what a question leaves open from `skelly.toml`, checking that file's names."""
        defaults, given = self.defaults, {}
        for key in ("at", "by", "ignore", "per"):
            if getattr(question, key) is None and (value := getattr(defaults, key)) is not None:
                given[key] = value
                with self._blaming_defaults(key):
                    self._check(key, value)
        return replace(question, **given)

    def _check(self, key: str, value: Any) -> None:
        from skelly.postprocess.grouping import column_list

        if not self.whole.trials:
            return
        if key != "at":
            column_list([value] if key == "per" else value, key, self.groupable)
        elif self._guide(value) and not self._is_logged(value):
            raise self._unknown_at(value)

    @contextlib.contextmanager
    def _blaming_defaults(self, key: str) -> Iterator[None]:
        try:
            yield
        except SkellyError as error:
            message = f"{error} That is the `{key}` of {self.project.defaults}."
            raise SkellyError(message, kind=error.kind) from None

    @functools.cached_property
    def wandb_labels(self) -> WandbLabels:
        """The W&B projects, groups and job types of the whole project."""
        if self._whole:
            return self._whole.wandb_labels
        return WandbLabels(self.trials, self.versions, self.params.names)

    @property
    def groupable(self) -> list[str]:
        """The whole project's parameters, and the labels that group its trials as they do."""
        return [*self.whole.params.names, *self.wandb_labels.columns]

    def grouping(self, question: Question, *, merging: bool = True) -> Grouping:
        """Sort the trials into configurations.

        Args:
            merging: Whether versions of the code that gave the same rows count as one.
        """
        from skelly.postprocess.grouping import Grouping

        question = self.with_defaults(question)
        if not self.whole.trials:  # Until there is one, no column is known.
            question = Question()
        return Grouping(
            self.trials,
            self.params,
            self.versions,
            self.groupable,
            wandb=self.wandb_labels,
            by=question.by,
            ignore=question.ignore or (),
            per=question.per,
            rows=self.row_matcher(question),
            merging=merging,
        )

    def row_matcher(self, question: Question) -> RowMatcher:
        """Return the judge of whether trials gave the same rows, as far as a question goes."""
        metric = question.metric or self.defaults.metric
        return RowMatcher(self.reader, [*filter(None, (metric, question.at)), *question.also])

    def criterion(self, question: Question, *, needs_mode: bool = False) -> Criterion:
        """Check the metric and `at`, and work out their directions.

        Args:
            needs_mode: Whether scores are to be ranked. A mean needs no direction.
        """
        at, at_mode = self.with_defaults(question).at, question.at_mode
        at = "last" if at is None else at
        metric = self._scored_metric(question.metric, at)
        if needs_mode or question.mode is not None or at in ("best", metric):
            mode: Mode | None = self.choose_mode(metric, question.mode)[0]
        else:
            mode = self.direction(metric)
        if self._guide(at) is None or at == metric:
            if at_mode is not None:
                raise SkellyError(
                    f"at_mode is for when `at` names another metric, not {at!r}.", kind="conflict"
                )
            numbered = None if at == metric else Criterion.numbered(metric, mode, at)
            return numbered or Criterion(metric, mode, "last" if at == "last" else "best")
        if not self._is_logged(at):
            raise self._unknown_at(at)
        if at_mode not in (None, "min", "max"):
            raise SkellyError(f"at_mode must be 'min' or 'max', not {at_mode!r}.")
        if guide_mode := self.whole.direction(at, at_mode):
            return Criterion(metric, mode, at, guide_mode)
        raise SkellyError(
            f"Cannot tell whether {at!r} is better high or low. Pass at_mode='max' or "
            "at_mode='min' (--at_mode on the command line).",
            kind="no_direction",
        )

    def _scored_metric(self, metric: str | None, at: str) -> str:
        """Where validation picks the iteration, the score that is wanted is the test's."""
        if metric is None and self.defaults.metric is None and self._guide(at):
            metric = metric_names.held_out(at, self.metric_names)
        return self.choose_metric(metric)[0]

    def _guide(self, at: str) -> str | None:
        """Return `at` if it is meant as a metric's name."""
        if at in OWN_VALUES:
            return None
        return at if self._is_logged(at) or not Criterion.numbered("", None, at) else None

    def _unknown_at(self, at: object) -> SkellyError:
        return SkellyError(
            f"`at` must be 'last', 'best', 'last:N', 'iteration:N' or a logged metric, not {at!r}. "
            + suggest(str(at), [*OWN_VALUES, *self.metric_names]),
            kind="unknown_name",
        )

    def readings(self, criterion: Criterion) -> list[Reading]:
        """Read each trial's score."""
        found = read_scores(self.reader, self.project, self.trials, criterion, self.summaries)
        if metric_names.split_of(criterion.metric) not in ("validation", "test"):
            return found  # Training may well log many values at a step.
        runs = [r for r in found if r.score is not None and self.versions.maker(r.trial) == "wandb"]
        runs.sort(key=lambda reading: -criterion.sign * (reading.peak or 0))
        summaries = self.summaries(criterion.metric)
        again = {
            trial.id
            for trial in (reading.trial for reading in runs[:_RUNS_CHECKED])
            if is_measured_again(self.reader, trial.id, summaries[trial.id], criterion.mode)
        }
        return [r._replace(is_measured_again=True) if r.trial.id in again else r for r in found]

    def verdicts(self, question: Question, *, needs_mode: bool = False) -> list[Verdict]:
        """Judge the configurations by the question's metric, and then by each of `also`."""
        question = self.with_defaults(question)
        first = self.criterion(question, needs_mode=needs_mode)
        grouping = self.grouping(replace(question, metric=first.metric))
        further = dict.fromkeys(name for name in question.also if name != first.metric)
        criteria = [first, *(self._criterion_beside(first, name) for name in further)]
        return [self._verdict(each, grouping, of_peaks=question.at is None) for each in criteria]

    def _criterion_beside(self, first: Criterion, metric: str) -> Criterion:
        """Read a further metric as the first is read. One with no best is read at the first's."""
        at, at_mode, mode = first.at, first.at_mode, None
        if metric == at:
            at_mode, mode = None, at_mode
        elif at == "best" and not self.direction(metric):
            at, at_mode = first.metric, first.mode
        return self.criterion(Question(metric, mode, None, at, at_mode))

    def _verdict(self, criterion: Criterion, grouping: Grouping, *, of_peaks: bool) -> Verdict:
        from skelly.postprocess.statistics.summary import summarize
        from skelly.postprocess.statistics.verdict import Verdict

        readings = self.readings(criterion)
        if grouping.per and readings:
            from skelly.postprocess.statistics import tasks

            split = tasks.split(readings, criterion, grouping)
            return tasks.OverallVerdict(split, of_peaks=of_peaks)
        return Verdict(summarize(readings, criterion, grouping), of_peaks=of_peaks)

    def findings(self, question: Question) -> Findings:
        """Rank the trials, and judge their configurations."""
        question = self.with_defaults(question)
        metric = question.metric
        if self.trials and question.at is not None and self._guide(question.at):
            metric = self._scored_metric(metric, question.at)
        ranking = self.rank(metric, question.mode)
        verdict, *also = self.verdicts(replace(question, metric=ranking.metric), needs_mode=True)
        criterion = verdict.study.criterion
        if criterion.at_mode:
            readings = [reading for _, task in verdict.parts for reading in task.study.readings]
            ranking = _ranked_by(self.rank(criterion.at, criterion.at_mode), ranking, readings)
        return Findings(question, ranking, verdict, also)

    def report(self, question: Question, top: int | None) -> Report:
        """Return the findings, with what `skelly report` draws of the first `top` trials."""
        findings = self.findings(question)
        ranking = findings.ranking
        series = (self.reader.stretches(e.trial.id, ranking.metric) for e in ranking.entries[:top])
        outlines = list(map(outline, series))
        saved = unsaved = None
        if ranking.best and not ranking.best.checkpoint:
            unsaved = StoredTrial(self.project.trial(ranking.best.trial_id))
            # A search for the best saved score would let a held-out metric pick after all.
            saved = None if findings.verdict.study.criterion.at_mode else self.best_saved(ranking)
        return Report(findings, top, self.listing(), outlines, unsaved, saved)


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
