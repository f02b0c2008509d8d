"""What makes a comparison unfair, or less than it seems. See docs/guides/comparing.md."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from skelly.base.text import counted, first_few
from skelly.index.queries import TrialEntry
from skelly.postprocess.grouping import Grouping
from skelly.postprocess.statistics.summary import Configuration, Study

CaveatKind = Literal[
    "unbalanced",  # Groups cover different values of a column that they pool.
    "diverged",  # Seeds diverged or raised, and have no good trial.
    "killed",
    "lengths",
    "changed_params",
    "changed_code",  # A trial was resumed on other code, or its code was edited as it ran.
    "corrected",
    "packages",
    "code",  # The code splits configurations.
    "projects",  # The configurations are of different W&B projects.
    "labels",  # W&B's groups or job types split configurations.
    "ranks",
    "run_names",  # Text that differs with the seed keeps seeds apart.
    "commands",  # Trials of one configuration had different words on their command lines.
    "measured_again",
    "repeats",  # Trials of one seed differ far more than seeds do.
    "same_rows",  # Versions of the code count as one.
    "uncopied_code",
    "other_files",
    "confounded",  # A parameter varies only together with the code.
    "pooled",
    "ignored",
    "constant",  # No score changes with the seed.
    "scaled",
    "few_seeds",
    "no_score",
    "selected",
    "unpaired",
    "inherited",  # A score comes from iterations that a fork has only from its parent.
    "forks",  # Forks of one run, with seeds of their own, count as one seed.
]
Label = Callable[[Configuration], str]

# Episodes seldom end on the very step at which training is meant to.
_SAME_LENGTH = 0.01
_MAX_VERSIONS = 4
# Noise alone sets the repeats of three seeds this many deviations apart in under 1 case of 100.
_UNLIKE_REPEATS, _MIN_REPEATED = 20, 3


class Caveat(NamedTuple):
    """One reservation. If it `blocks`, there is no winner."""

    kind: CaveatKind
    text: str
    blocks: bool = False


CONSTANT = Caveat("constant", "Neither score changes with the seed, so no noise can be measured.")


def seeds_ignored(study: Study, sides: Mapping[Configuration, str]) -> Iterator[Caveat]:
    """Say that copies of one run, which `skelly compare` added as seeds, are no evidence."""
    places, deaf = study.grouping.places, study.grouping.deaf
    names = [
        name
        for side, name in sides.items()
        if deaf
        and side.runs
        and all(places[run.trial.id][:2] in deaf for run in side.runs.values())
    ]
    if names:
        text = (
            f"The seeds added to {' and '.join(names)} gave the same rows as another seed, so they "
            "measure no noise. Let the script take its seed from skelly, and fix none of its own."
        )
        yield Caveat("constant", text, blocks=True)


def coverage(study: Study, label: Label, *, is_paired: bool) -> Iterator[Caveat]:
    """Check that each mean is over the same settings, in the same shares.

    Args:
        is_paired: Whether the test compares only what both sides have, so that shares may differ.
    """
    grouping = study.grouping
    columns = [*([grouping.per] if grouping.per else []), *grouping.pooled]
    if not columns:
        return
    counts = [Counter(cell.setting for cell in each.runs) for each in study.scored]
    examples = {c.setting: run.trial for each in study.scored for c, run in each.runs.items()}
    if len(examples) < 2:
        return
    varying = [name for name in columns if _varies_in(study, name)]
    pooled = [name for name in varying if name != grouping.per]
    for configuration, own in zip(study.scored, counts, strict=True):
        if lacking := [trial for setting, trial in examples.items() if setting not in own]:
            values = (grouping.values(trial, varying) for trial in lacking)
            texts = [" with ".join(grouping.text(n, v.get(n)) for n in varying) for v in values]
            fix = "or --ignore any parameter that was tuned for each task"
            if pooled:
                ignoring = f"--ignore {','.join(pooled)}"
                fix = f"filter with --where, or pass {ignoring} if that makes no difference"
            yield Caveat(
                "unbalanced",
                f"{label(configuration)} has no result for {first_few(texts, 3)}, which others "
                f"average over. Run what is missing, {fix}.",
                blocks=True,
            )
            return
    if len({tuple(own[setting] / own.total() for setting in examples) for own in counts}) > 1:
        fix = "The test uses only what both have." if is_paired else "Give each the same seeds."
        text = f"The means weigh the values of {first_few(varying)} differently. {fix}"
        yield Caveat("unbalanced", text, blocks=not is_paired)
    if pooled:
        yield Caveat("pooled", f"Each group averages over {first_few(pooled)}.")


def _varies_in(study: Study, column: str) -> bool:
    grouping, used = study.grouping, {reading.trial.id for reading in study.used}
    keys = zip(grouping.trials, grouping.table.keys([column]), strict=True)
    return len({key for trial, key in keys if trial.id in used}) > 1


def losses(configuration: Configuration, name: str, *, may_win: bool) -> Iterator[Caveat]:
    """Say how many of a configuration's seeds its mean leaves out for having gone wrong."""
    if lost := len(configuration.lost):
        total = counted(lost + len(configuration.runs), configuration.unit)
        blocks = may_win and configuration.is_unreliable
        fix = " That is over a fifth, so the rest flatter it: mend those runs first." * blocks
        text = f"{name} diverged or raised in {lost:,} of {total}, which its mean omits.{fix}"
        yield Caveat("diverged", text, blocks)
    elif shaky := len(configuration.shaky):
        total = counted(len(configuration.runs), configuration.unit)
        text = f"{name} diverged in {shaky:,} of {total}, after its score or in another try."
        yield Caveat("diverged", text)
    if configuration.runs and (unscored := len(configuration.unscored)):
        text = f"{name} completed {counted(unscored, configuration.unit)} without a score"
        yield Caveat("no_score", f"{text}, which its mean omits; they may not be typical.")


def of_trials(study: Study) -> Iterator[Caveat]:
    """Note what happened to single trials, and what they ran on."""
    trials, versions = [reading.trial for reading in study.used], study.grouping.versions
    if killed := sum(len(each.killed) for each in study.configurations):
        text = f"{counted(killed, 'trial')} that stopped early and never resumed"
        yield Caveat("killed", f"The means omit {text}; they may not be typical.")
    yield from _lengths(study)
    yield from inherited(study)
    yield from _unlike_repeats(study)
    if changed := [trial for trial in trials if trial.circumstances.changed_params]:
        names = {name: 0 for trial in changed for name in trial.circumstances.changed_params}
        text = f"In {counted(len(changed), 'trial')}, {first_few(list(names))} changed in mid-run"
        yield Caveat("changed_params", f"{text}, and only the latest value counts.")
    if edited := sum(map(versions.was_resumed_on_other_code, trials)):
        text = f"The code changed on a resume of {counted(edited, 'trial')}"
        yield Caveat("changed_code", f"{text}, and only the latest version counts.")
    yield from edited_meanwhile(trials)
    if reseeded := sum(study.grouping.forks.has_own_seed(trial) for trial in trials):
        yield Caveat(
            "forks",
            f"Forks of one run count as one seed, though {reseeded:,} of them had another, since "
            "they share that run's luck. For more seeds, fork runs of other seeds.",
        )
    if 0 < (corrected := sum(reading.is_corrected for reading in study.used)) < len(trials):
        text = f"The score was corrected in {corrected:,} of {counted(len(trials), 'trial')}"
        yield Caveat("corrected", f"{text}, so the others may have been measured differently.")
    if packages := versions.differing_packages(trials):
        texts = [f"{name} ({first_few(found, 3)})" for name, found in packages.items()]
        yield Caveat("packages", f"The trials ran different versions of {first_few(texts)}.")
    if len(trials) > 1 and (uncopied := versions.uncopied_files(trials)):
        text = f"An edit to {first_few(uncopied, 3)} would not show, as the trials kept no copy."
        yield Caveat("uncopied_code", text)


def _unlike_repeats(study: Study) -> Iterator[Caveat]:
    for each in study.scored:
        repeated = (run.readings for run in each.runs.values() if len(run.readings) > 1)
        gaps = [max(x) - min(x) for x in ([r.score or 0 for r in own] for own in repeated)]
        if len(gaps) >= _MIN_REPEATED and min(gaps) > _UNLIKE_REPEATS * (each.scores.std or 0):
            yield Caveat(
                "repeats",
                f"Trials that are averaged as repeats of one seed differ by {min(gaps):.2g} or "
                "more, far more than seeds do, so they may not be the same work. --by config,tags "
                "or --where may tell them apart.",
            )
            return


def inherited(study: Study) -> Iterator[Caveat]:
    """A fork's score counts only its own rows, so a rival's must not gain from those before."""
    criterion = study.criterion
    starts = {r.trial.id: parent.iteration for r in study.used if (parent := r.trial.parent)}
    sign = -1 if (criterion.at_mode or criterion.mode) == "min" else 1
    for start in sorted(set(starts.values()), reverse=True):
        forks = [r for r in study.used if starts.get(r.trial.id) == start]
        rivals = [r for r in study.used if starts.get(r.trial.id, start - 1) < start]
        if criterion.window:
            # A rival that ends by then is only shorter, which is a caveat of its own.
            is_unfair = any(r.is_short for r in forks) and any(
                (r.length or start) > start for r in rivals
            )
        else:
            worst = min(sign * (r.merit or 0) for r in forks)
            early = (r for r in rivals if r.picked_at is not None and r.picked_at <= start)
            is_unfair = any(sign * (r.merit or 0) > worst for r in early)
        if is_unfair:
            yield Caveat(
                "inherited",
                f"Some scores come from iteration {start} or before, which a fork inherits but "
                "does not count. Compare only forks of one iteration, or read all after it, as "
                "with --at last.",
                blocks=True,
            )
            return


def edited_meanwhile(trials: Sequence[TrialEntry]) -> Iterator[Caveat]:
    """Note the trials that may count as another version of the code than they ran."""
    if unsure := [trial for trial in trials if trial.circumstances.unsure]:
        files = first_few(sorted({name for each in unsure for name in each.circumstances.unsure}))
        names = first_few([each.name or each.id for each in unsure], 3)
        text = f"An edit to {files} was saved while {names} started or ran"
        yield Caveat("changed_code", f"{text}, so another version may have run than is recorded.")


def other_files(names: Sequence[str]) -> Iterator[Caveat]:
    """Note the files that two sides may have read in different versions."""
    if names:
        yield Caveat(
            "other_files",
            f"Git also saw {edits_text(names)}, which is not part of the code. What it holds "
            "counts only where it is a parameter, and --run gives both sides today's version.",
        )


def _lengths(study: Study) -> Iterator[Caveat]:
    criterion = study.criterion
    if short := sum(reading.is_short for reading in study.used):
        text = f"In {counted(short, 'trial')}, there are fewer than {criterion.window} values"
        yield Caveat("lengths", f"{text} to average.")
    lengths = [reading.length for reading in study.used if reading.length is not None]
    if criterion.iteration is None and lengths:
        low, high = min(lengths), max(lengths)
        if high - low > _SAME_LENGTH * abs(high):
            yield Caveat(
                "lengths",
                f"The trials end at iterations from {low} to {high}. To compare them at one "
                f'point, pass --at iteration:{low}, or at="iteration:{low}" in Python.',
            )
            return
    spans = [
        [r.span for run in c.runs.values() for r in run.readings if r.span] for c in study.scored
    ]
    # Episodes end where they will, so only what sets a whole configuration apart counts.
    usual = [
        [round(sum(each) / len(each)) for each in zip(*own, strict=True)] for own in spans if own
    ]
    reach = _SAME_LENGTH * max((abs(last) for _, last in usual), default=0)
    if any(max(each) - min(each) > reach for each in zip(*usual, strict=True)):
        one, other = (" to ".join(map(str, dict.fromkeys(f(usual)))) for f in (min, max))
        yield Caveat(
            "lengths",
            f"The configurations log {criterion.metric} at different iterations, so it is read "
            f"at about {one} in one and {other} in another.",
        )


def of_grouping(study: Study) -> Iterator[Caveat]:
    """Note where the grouping splits or pools unasked."""
    grouping, code = study.grouping, study.grouping.labels.code
    codes = (
        list(dict.fromkeys(map(study.code, study.configurations))) if code in grouping.by else []
    )
    if len(codes) > 1:
        yield Caveat(
            "code",
            f"The code differs: {_versions_text(study, codes)}. If that makes no difference, "
            f"pass --ignore {code}.",
        )
        if grouping.confounded:
            names = first_few(grouping.confounded)
            text = (
                f"Only together with the code is there a change in {names}, which gets no credit."
            )
            yield Caveat("confounded", text)
    if labelled := [name for name in grouping.labelled if name != grouping.wandb.project]:
        yield Caveat(
            "labels",
            f"Runs with the same parameters are kept apart by W&B's {' and '.join(labelled)}. If "
            f"they are seeds of one thing, pass --ignore {','.join(labelled)}.",
        )
    if grouping.merged:
        pairs = [" and ".join(map(grouping.versions.label, pair)) for pair in grouping.merged[:2]]
        more = ", among others" * (len(grouping.merged) > len(pairs))
        text = f"Versions of the code that gave the same rows count as one: {'; '.join(pairs)}"
        yield Caveat("same_rows", f"{text}{more}.")
    yield from ignoring(grouping.overlooked, grouping)
    if names := first_few(grouping.of_task):
        text = f"Differences in {names} follow from {grouping.per}, so they are part of the task."
        yield Caveat("ignored", text)


def ignoring(differing: Sequence[str], grouping: Grouping) -> Iterator[Caveat]:
    """Note those of some parameters that skelly ignores unasked."""
    if names := first_few([name for name in differing if name in grouping.overlooked]):
        text = f"Differences in {names} are ignored, as they only say where a trial ran or wrote."
        yield Caveat("ignored", text)


def _versions_text(study: Study, codes: Sequence[str | None]) -> str:
    """Describe the versions of the best configurations, each against the one before it."""
    versions = study.grouping.versions
    ages = {key: age for age, key in enumerate(versions.first_trials)}
    shown = sorted(codes[:_MAX_VERSIONS], key=lambda key: ages.get(key or "", -1))
    texts = []
    for earlier, key in zip([None, *shown], shown, strict=False):
        files = versions.differing_files(earlier, key)
        texts.append(versions.label(key) + (f", with {edits_text(files)}" if files else ""))
    more = len(codes) - len(shown)
    return "; ".join(texts) + (f"; and {more:,} more" if more else "")


def edits_text(files: Sequence[str]) -> str:
    """Write "an edit to model.py"."""
    return f"{'an edit' if len(files) == 1 else 'edits'} to {first_few(files, 3)}"
