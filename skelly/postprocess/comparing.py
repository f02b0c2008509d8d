"""`skelly compare` and `Project.compare`: the two sides, and the answer for them."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from skelly.base import files
from skelly.base.metric_names import Mode
from skelly.base.text import brief, counted, first_few
from skelly.errors import SkellyError
from skelly.folder import references
from skelly.folder.record import UnreadableTrial
from skelly.index.queries import TrialEntry
from skelly.postprocess.findings import Question
from skelly.postprocess.grouping import CONFIG, Grouping
from skelly.postprocess.readings import Criterion, Reading
from skelly.postprocess.same_rows import RowMatcher
from skelly.postprocess.statistics import caveats, foreign, pairing, sequential
from skelly.postprocess.statistics.caveats import Caveat
from skelly.postprocess.statistics.outcome import Judgement, Outcome, is_coarse, judge
from skelly.postprocess.statistics.sequential import ALPHA
from skelly.postprocess.statistics.significance import welch_p_value
from skelly.postprocess.statistics.summary import Configuration, Study, summarize
from skelly.postprocess.trial_diff import differences
from skelly.postprocess.view import View

# Of two configurations, neither was picked from among the other.
_MANY_CONFIGURATIONS = 3
# Fewer rows than this may well be equal by chance.
TELLING_ROWS = 10


@dataclass(frozen=True)
class Comparison:
    """Whether B is better than A. `str()` gives the answer in words.

    Attributes:
        outcome: "better", "worse", "same" or "undecided".
        metric: The metric that was compared.
        mode: "min" or "max": which direction is better.
        at: Which of each trial's values was read.
        a: The id of the trial that stands for the baseline.
        b: The id of the trial that stands for the change.
        difference: B less A, as a mean over the pairs, or None without any.
        ci_low: The low end of a 95% interval for it that holds at every look, or None.
        ci_high: Its high end.
        n: How many pairs of seeds there are.
        seeds_needed: If undecided, an estimate of the pairs in all that would settle it, or None.
        not_worse: Whether B is shown to be better, the same, or worse by less than the margin.
        differs: `parameters` and `packages`, each with `[A's, B's]` by name, and a list of `files`.
        caveats: Reservations, each with `kind`, `text`, and whether it `blocks` an answer.
        sentence: The answer in words, without its caveats.
        tasks: With `per`, a pair of each task's value and its own comparison.
    """

    outcome: Outcome
    metric: str
    mode: Mode
    at: str
    a: str
    b: str
    difference: float | None
    ci_low: float | None
    ci_high: float | None
    n: int
    seeds_needed: int | None
    not_worse: bool
    differs: dict[str, Any]
    caveats: list[Caveat]
    sentence: str
    tasks: list[tuple[Any, Comparison]] = field(default_factory=list)

    def __str__(self) -> str:
        return " ".join([f"{self.sentence}.", *(caveat.text for caveat in self.caveats)])


class Contender(NamedTuple):
    """A trial, and all the seeds of its configuration, which it stands for.

    Attributes:
        is_selected: Whether it was picked from among many, and so for its luck too.
    """

    trial: TrialEntry
    members: list[TrialEntry]
    is_selected: bool


class Sides(NamedTuple):
    """The baseline and the change."""

    a: Contender
    b: Contender
    grouping: Grouping


def configurations(view: View, question: Question) -> Grouping:
    """Sort the trials into what can be sides, whatever a report's `by` would pool."""
    return view.grouping(replace(question, by=[CONFIG]))


def read_sides(
    view: View,
    a: files.StrPath,
    b: files.StrPath,
    question: Question,
    selected: Collection[str] = (),
    shared: Grouping | None = None,
) -> Sides:
    """Find the two configurations.

    Args:
        selected: The ids of trials that are known to have been selected.
        shared: What `configurations` returned, which many pairs of sides can share.
    """
    question = replace(view.with_defaults(question), by=[CONFIG])
    grouping = shared or configurations(view, question)
    trials = [_resolve(view, reference, question, grouping) for reference in (a, b)]

    def group_of(trial: TrialEntry) -> object:
        return grouping.places[trial.id].group

    if group_of(trials[0]) == group_of(trials[1]):  # The edit may be one that changed no row.
        grouping = view.grouping(question, merging=False)
    if group_of(trials[0]) == group_of(trials[1]):
        doubts = [
            *foreign.commands(trials, grouping),
            *caveats.edited_meanwhile(trials),
            *caveats.other_files(view.versions.edited_inputs(*trials)),
        ]
        texts = [_why_the_same(trials[0], trials[1], grouping), *(each.text for each in doubts)]
        if question.ignore and question.ignore == view.defaults.ignore:
            texts.append(
                f'To switch off the `ignore` of {view.project.defaults}, pass --ignore "".'
            )
        raise SkellyError(" ".join(texts), kind="conflict")
    first, second = (
        Contender(
            trial,
            [each for each in view.trials if group_of(each) == group_of(trial)],
            reference == references.BEST
            or trial.id in selected
            or _is_swept(view, trial, grouping),
        )
        for reference, trial in zip((a, b), trials, strict=True)
    )
    return Sides(first, second, grouping)


def _resolve(
    view: View, reference: files.StrPath, question: Question, grouping: Grouping
) -> TrialEntry:
    """Pass over added trials, so that the same words mean the same sides afterwards."""
    if reference in references.KEYWORDS:
        own = view.only({trial.id for trial in view.trials if not trial.circumstances.added})
        return own.alone().resolve(reference, question.metric, question.mode)
    named = [trial for trial in view.trials if trial.name == reference]
    if len(named) > 1 and len({grouping.places[trial.id].group for trial in named}) == 1:
        return named[0]
    return view.resolve(reference)


def _why_the_same(one: TrialEntry, other: TrialEntry, grouping: Grouping) -> str:
    if one.id == other.id:
        return f"A and B are both trial {one.id}. Run the changed code, or name another trial."
    rows = (each.params | grouping.values(each, grouping.wandb.columns) for each in (one, other))
    names = [each.name for each in differences(*rows)]
    codes = list(map(grouping.versions.id, (one, other)))
    if None in codes:
        code = "no copy of the source shows their code to differ"
    elif codes[0] == codes[1] and grouping.versions.is_imported(one):
        code = "their tool recorded no difference in their code"
    elif codes[0] == codes[1]:
        code = "their code is the same but for comments and formatting"
    else:
        code = "their code is ignored"
    params = f"they differ only in {first_few(names)}" if names else "their parameters are equal"
    params += f" ({grouping.per} names the task)" * (grouping.per in names)
    return (
        f"Trials {one.id} and {other.id} are the same configuration: {params}, and {code}. Name a "
        "trial of another configuration, or see `skelly diff` for all that differs."
    )


def _is_swept(view: View, trial: TrialEntry, grouping: Grouping) -> bool:
    """Say whether a trial is of one of many configurations that one sweep tried."""

    def space_of(entry: TrialEntry) -> object:
        try:
            return (view.project.trial(entry.id).read().launch.sweep or {}).get("space")
        except UnreadableTrial:
            return None

    space, found = space_of(trial), set()
    for other in view.trials if space else ():
        if (group := grouping.places[other.id].group) not in found and space_of(other) == space:
            found.add(group)
            if len(found) == _MANY_CONFIGURATIONS:
                return True
    return False


def compare(
    view: View, sides: Sides, question: Question, margin: float | None, *, fresh: bool = False
) -> Comparison:
    """Judge B against A.

    Args:
        fresh: Whether only seeds that were added for a selected side count, even if there are none.
    """
    margin = checked_margin(margin)
    question = view.with_defaults(question)
    criterion, readings = scores_of(view, sides, question)
    return compare_scores(sides, criterion, readings, view.row_matcher(question), margin, fresh)


def scores_of(view: View, sides: Sides, question: Question) -> tuple[Criterion, list[Reading]]:
    """Read the score of each trial of both sides."""
    both = view.only({trial.id for side in sides[:2] for trial in side.members})
    criterion = both.criterion(question, needs_mode=True)
    return criterion, both.readings(criterion)


def compare_scores(
    sides: Sides,
    criterion: Criterion,
    readings: Sequence[Reading],
    rows: RowMatcher,
    margin: float | None = None,
    fresh: bool = False,
) -> Comparison:
    """As `compare`, given the scores."""
    judging = _Judging(sides, rows, margin, fresh)
    if not sides.grouping.per:
        return judging.comparison(summarize(readings, criterion, sides.grouping))

    from skelly.postprocess.statistics import tasks

    split = tasks.split(readings, criterion, sides.grouping)
    each = [(value, judging.comparison(study, tasks=len(split))) for value, study in split]
    return judging.overall(tasks.scaled(split), each)


def checked_margin(margin: object) -> float | None:
    """Return a margin as a number, or raise."""
    if margin is None:
        return None
    if (
        isinstance(margin, bool)
        or not isinstance(margin, int | float)
        or not 0 <= margin < math.inf
    ):
        raise SkellyError(
            f"The margin is {brief(margin)}. Give the largest difference that does not matter to "
            "you, in the metric's units, such as 0.005."
        )
    return float(margin)


class _Judging:
    """One comparison's sides and options, for each study that they are judged in."""

    def __init__(self, sides: Sides, rows: RowMatcher, margin: float | None, fresh: bool) -> None:
        self._sides, self._rows, self._margin, self._fresh = sides, rows, margin, fresh
        self._differs = _differs(sides)
        self._inputs = sides.grouping.versions.edited_inputs(sides.a.trial, sides.b.trial)

    def comparison(self, study: Study, tasks: int = 1) -> Comparison:
        a, b = self._configurations(study)
        pairs = pairing.all_seeds(a, b, fresh=self._fresh)
        is_identical = self._is_identical(a, b, pairs)
        sign, alpha = study.criterion.sign, ALPHA / tasks
        found = judge(
            a, b, pairs, sign=sign, margin=self._margin, is_identical=is_identical, alpha=alpha
        )
        notes = self._caveats(study, pairs)
        if is_identical:
            notes += _chance_of_identity(a, pairing.shared_seeds(a, b))
        elif deaf := list(caveats.seeds_ignored(study, {a: "A", b: "B"})):
            found = Judgement("undecided")
            notes = [*deaf, *(note for note in notes if note != caveats.CONSTANT)]
        elif any(note.blocks and note.kind in ("inherited", "projects") for note in notes):
            found = Judgement("undecided")
        return self._described(study, pairs, found, notes, is_identical)

    def overall(self, study: Study, tasks: list[tuple[Any, Comparison]]) -> Comparison:
        """Judge the scaled scores. A margin is in the metric's units, so each task must meet it."""
        from skelly.postprocess.statistics.aggregates import MIN_SEEDS
        from skelly.postprocess.statistics.tasks import scaling_caveat

        a, b = self._configurations(study)
        pairs = pairing.all_seeds(a, b, fresh=self._fresh)
        is_identical = self._is_identical(a, b, pairs)
        found = judge(
            a, b, pairs, sign=study.criterion.sign, margin=None, is_identical=is_identical
        )
        names = {a: "A", b: "B"}
        notes = [
            *caveats.coverage(study, names.__getitem__, is_paired=True),
            *(each for each in self._caveats(study, pairs) if each.kind != "lengths"),
            *_absent_tasks(self._sides),
            *(_chance_of_identity(a, pairing.shared_seeds(a, b)) if is_identical else ()),
            scaling_caveat(study.grouping.per or ""),
        ]
        broken = [each for _, task in tasks for each in task.caveats if each.blocks]
        if broken or any(each.kind == "unbalanced" and each.blocks for each in notes):
            found = Judgement("undecided", found.ci_low, found.ci_high)
            notes += [] if any(each.blocks for each in notes) else broken[:1]
        elif all(task.outcome == "same" for _, task in tasks):
            found = found._replace(outcome="same", is_not_worse=True, seeds_needed=None)
        elif found.outcome != "undecided" and pairs.differences.n < MIN_SEEDS:
            found = Judgement("undecided", found.ci_low, found.ci_high, False, MIN_SEEDS)
            notes.append(Caveat("few_seeds", f"An answer over tasks needs {MIN_SEEDS} seeds."))
        elif (is_met := all(task.not_worse for _, task in tasks)) or self._margin is not None:
            found = found._replace(is_not_worse=is_met)
        return replace(self._described(study, pairs, found, notes, is_identical), tasks=tasks)

    def _configurations(self, study: Study) -> tuple[Configuration, Configuration]:
        keys = [study.grouping.places[side.trial.id].group for side in self._sides[:2]]
        first, second = (study.by_key.get(key) or Configuration(key) for key in keys)
        return first, second

    def _is_identical(self, a: Configuration, b: Configuration, pairs: pairing.Pairs) -> bool:
        shared = [[*run.readings, *b.runs[c].readings] for c, run in a.runs.items() if c in b.runs]
        if any(cell in two.runs for one, two in ((a, b), (b, a)) for cell in one.lost):
            return False
        # The seeds that only one side has may show a tie to have been chance.
        if (
            shared
            and pairs.unshared
            and (
                sequential.p_value(pairs.differences) <= ALPHA
                or min(welch_p_value(a.evidence, b.evidence, sign) for sign in (1, -1)) < ALPHA
            )
        ):
            return False
        return bool(shared) and all(
            first.score == each.score and self._rows.match(first.trial.id, each.trial.id)
            for first, *others in shared
            for each in others
        )

    def _caveats(self, study: Study, pairs: pairing.Pairs) -> list[Caveat]:
        found: list[Caveat] = []
        a, b = self._configurations(study)
        for name, side, own in (("A", self._sides.a, a), ("B", self._sides.b, b)):
            found += caveats.losses(own, name, may_win=True)
            if not own.runs and not own.lost:
                text = f"{name} has no completed trial with a value for the {study.criterion}."
                found.append(Caveat("no_score", text))
            if side.is_selected:
                fix = "Only the fresh seeds count." if pairs.is_fresh else "--run adds fresh seeds."
                text = f"{name} was picked from among many, and so for its luck too."
                found.append(Caveat("selected", f"{text} {fix}"))
        if pairs.unshared:
            is_unseeded = any(isinstance(cell.seed, str) for cell in (*a.runs, *b.runs))
            text = f"In {counted(pairs.unshared, 'pair')} the seeds differ"
            text += " or are not recorded" * is_unseeded
            found.append(Caveat("unpaired", f"{text}, which hides small effects."))
        if a.evidence.std == b.evidence.std == 0:
            found.append(caveats.CONSTANT)
        if self._differs["parameters"] and self._differs["files"]:
            names = first_few(list(self._differs["parameters"]))
            text = f"The code and {names} changed together, so neither has the credit alone."
            found.append(Caveat("confounded", text))
        # Where nothing else differs, the projects are what was asked about.
        others = self._differs["parameters"].keys() - study.grouping.wandb.columns.keys()
        found += foreign.of_study(study, may_block=bool(others or self._differs["files"]))
        versions = study.grouping.versions
        if len({versions.is_imported(side.trial) for side in self._sides[:2]}) > 1:
            text = "One side was imported, so skelly cannot tell whether the code differs."
            found.append(Caveat("code", text))
        ignored = differences(self._sides.a.trial.params, self._sides.b.trial.params)
        found += caveats.ignoring([each.name for each in ignored], study.grouping)
        return [*found, *caveats.other_files(self._inputs), *caveats.of_trials(study)]

    def _described(
        self,
        study: Study,
        pairs: pairing.Pairs,
        found: Judgement,
        notes: Sequence[Caveat],
        is_identical: bool,
    ) -> Comparison:
        criterion = study.criterion
        assert criterion.mode is not None
        answer = _answer(found, pairs, criterion.sign, is_identical)
        changes = [*self._differs["files"], *self._differs["parameters"]]
        subject = f"{first_few(changes)} differ{'s' * (len(changes) == 1)}"
        return Comparison(
            outcome=found.outcome,
            metric=criterion.metric,
            mode=criterion.mode,
            at=criterion.at,
            a=self._sides.a.trial.id,
            b=self._sides.b.trial.id,
            difference=pairs.differences.mean,
            ci_low=found.ci_low,
            ci_high=found.ci_high,
            n=pairs.differences.n,
            seeds_needed=found.seeds_needed,
            not_worse=found.is_not_worse,
            differs=self._differs,
            caveats=sorted(notes, key=lambda caveat: not caveat.blocks),
            sentence=f"{answer}; {subject}" if changes else answer,
        )


def _chance_of_identity(side: Configuration, shared: pairing.Pairs) -> list[Caveat]:
    rows = sum(side.runs[cell].trial.row_count for cell in shared.cells)
    if rows >= TELLING_ROWS or not is_coarse(side, shared):
        return []
    text = f"That rests on {counted(rows, 'row')}, which may be equal by chance."
    return [Caveat("few_seeds", f"{text} --run checks more seeds.")]


def _absent_tasks(sides: Sides) -> list[Caveat]:
    grouping = sides.grouping
    own = {grouping.places[trial.id].task for side in sides[:2] for trial in side.members}
    others = (trial for trial in grouping.trials if grouping.places[trial.id].task not in own)
    values = (grouping.values(trial, [grouping.per or ""]) for trial in others)
    texts = list(dict.fromkeys(grouping.text(*pair) for each in values for pair in each.items()))
    text = f"Neither side has a trial with {first_few(texts, 3)}, so the answer leaves that out."
    return [Caveat("unbalanced", text)] if texts else []


def _differs(sides: Sides) -> dict[str, Any]:
    a, b, grouping = sides.a.trial, sides.b.trial, sides.grouping
    versions = grouping.versions
    labels = [grouping.labels.fork, *grouping.wandb.columns]
    rows = (trial.params | grouping.values(trial, labels) for trial in (a, b))
    params = (each for each in differences(*rows) if each.name in grouping.by)
    # A package is listed once it is imported, so one that only one side lists may not differ.
    packages = (e for e in differences(versions.packages(a), versions.packages(b)) if None not in e)
    return {
        "parameters": {name: [first, second] for name, first, second in params},
        "files": versions.differing_files(versions.id(a), versions.id(b)),
        "packages": {name: [first, second] for name, first, second in packages},
    }


def _answer(found: Judgement, pairs: pairing.Pairs, sign: int, is_identical: bool) -> str:
    n, centre = pairs.differences.n, pairs.differences.mean
    if is_identical and found.outcome == "same":
        seeds = len({cell.seed for cell in pairs.cells})
        return "the same, with identical rows" + f" for {counted(seeds, 'shared seed')}" * bool(
            seeds
        )
    if centre is None:
        return "undecided, with no pair of seeds to compare"
    # As gains or as losses, whichever makes the number positive.
    is_behind = sign * centre < 0
    turn = -1 if centre < 0 else 1
    ends = [turn * end for end in (found.ci_low, found.ci_high) if end is not None]
    size, *texts = _rounded([abs(centre), *sorted(ends)])
    amount = f"by {size}" + (f" ({' to '.join(texts)})" if texts else "")
    amount += f" over {counted(n, 'pair' if pairs.unshared else 'paired seed')}"
    if found.outcome in ("better", "worse"):
        return f"{found.outcome} {amount}"
    lead = f"{'behind' if is_behind else 'ahead'} {amount}"
    if found.outcome == "same":
        return f"the same within the margin: {lead}"
    estimate = (
        f", and about {found.seeds_needed:,} in all may settle it" if found.seeds_needed else ""
    )
    return f"undecided: {lead}{estimate}"


def _rounded(numbers: list[float]) -> list[str]:
    """Write a difference and its ends to the places of the largest, and never a small end as 0."""
    largest = max(map(abs, numbers))
    if not 1e-4 <= largest < 1e6:
        return [f"{number + 0.0:.3g}" for number in numbers]
    places = max(0, 1 - math.floor(math.log10(largest)))
    spread = max(numbers) - min(numbers)
    places += 0 < spread < 5 * 10**-places
    return [f"{x + 0.0:.{places}f}" if round(x, places) or not x else f"{x:.1g}" for x in numbers]
