"""Reading one score from each trial, at the point of its training that `at` names."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from skelly.base.metric_names import Mode, guess_mode
from skelly.base.values import INT64
from skelly.errors import SkellyError
from skelly.folder.history import RowHistory, reopened_metrics
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import UnreadableTrial
from skelly.folder.trial_dir import TrialDir
from skelly.index.queries import Reader, TrialEntry
from skelly.index.series import Extreme, Summary
from skelly.postprocess.attribution import Attribution

OWN_VALUES = ("last", "best")
MAX_WINDOW = 1_000_000


@dataclass(frozen=True)
class Criterion:
    """Which score is read from a trial.

    Attributes:
        mode: None if the metric has no known direction.
        at: "last", "best", "last:N", "iteration:N", or the metric whose best iteration is read.
        at_mode: That metric's direction, and otherwise None.
        window: The N of "last:N".
        iteration: The N of "iteration:N".
    """

    metric: str
    mode: Mode | None
    at: str = "last"
    at_mode: Mode | None = None
    window: int | None = None
    iteration: int | None = None

    @classmethod
    def numbered(cls, metric: str, mode: Mode | None, at: object) -> Criterion | None:
        """Read "last:N" or "iteration:N". Return None for what is neither."""
        found = re.fullmatch(r"(?is)\s*(last|iteration)\s*:(.*)", str(at))
        if found is None:
            return None
        word, text = found[1].lower(), found[2].strip()
        number = int(text) if re.fullmatch(r"-?\d(_?\d){0,18}", text) else None
        if word == "iteration" and number is not None and number in INT64:
            return cls(metric, mode, f"iteration:{number}", iteration=number)
        if word == "last" and number is not None and 1 <= number <= MAX_WINDOW:
            return cls(metric, mode, f"last:{number}", window=number)
        wanted = f"a count from 1 to {MAX_WINDOW:,}" if word == "last" else "a whole number"
        raise SkellyError(f"Cannot use at={at!r}: give {wanted}, as in {word}:10.")

    @property
    def sign(self) -> int:
        """What a score is multiplied by to make more of it better."""
        return -1 if self.mode == "min" else 1

    def __str__(self) -> str:
        if self.at_mode:
            return f"{self.metric} at the best {self.at}"
        if self.iteration is not None:
            return f"{self.metric} at iteration {self.iteration}"
        if self.window:
            return f"mean of the last {self.window} {self.metric}"
        return f"{self.at} {self.metric}"


class Reading(NamedTuple):
    """A trial's score, or None if it has none.

    Attributes:
        merit: What the trial is ranked by: the score itself, or the best value of `at`.
        ended_badly: Whether the last value of either metric is NaN or infinite. In a trial with
            no score, that of any loss counts too.
        peak: The metric's best value, if it has a direction.
        length: The trial's highest iteration.
        is_short: Whether it has fewer values than "last:N" asks for.
        span: The iterations of the first and the last value that count.
        is_corrected: Whether `reopen(replace=)` changed the metric.
        picked_at: The iteration that was read, if it was chosen for its best value.
        is_measured_again: As the function of that name says, for the leading W&B runs.
    """

    trial: TrialEntry
    score: float | None
    merit: float | None
    ended_badly: bool = False
    peak: float | None = None
    length: int | None = None
    is_short: bool = False
    span: tuple[int, int] | None = None
    is_corrected: bool = False
    picked_at: int | None = None
    is_measured_again: bool = False


def read_scores(
    reader: Reader,
    project: ProjectDir,
    trials: Iterable[TrialEntry],
    criterion: Criterion,
    summaries: Callable[[str], dict[str, Summary]],
) -> list[Reading]:
    """Read each trial's score."""
    scores, lengths = summaries(criterion.metric), reader.lengths()
    reads_the_end = criterion.at == "last" or criterion.window
    orders = summaries("iteration") if reads_the_end else {}
    guides = summaries(criterion.at) if criterion.at_mode else {}
    ends = starts = reader.iterations_from_end(criterion.metric)
    if criterion.window:
        starts = reader.iterations_from_end(criterion.metric, criterion.window - 1)
    corrected = reader.corrected()
    readings = []
    for trial in trials:
        own, guide, length = scores.get(trial.id), guides.get(trial.id), lengths.get(trial.id)
        best = own.best(criterion.mode) if own and criterion.mode else None
        score = merit = None
        picked_at = best.iteration if best and criterion.at == "best" else None
        is_short = False
        span = (starts[trial.id], ends[trial.id]) if trial.id in starts else None
        is_disordered = own and trial.id in orders and not orders[trial.id].ascending
        if own and criterion.at_mode:
            if guide and (point := guide.best(criterion.at_mode)):
                score = _beside(reader, project.trial(trial.id), own, guide, point)
                merit, picked_at = point.value, point.iteration
        elif is_disordered and (late := _late_end(reader, project.trial(trial.id), criterion)):
            values, span = late
            score = merit = mean(values)
            is_short = len(values) < (criterion.window or 1)
        elif own and criterion.window:
            values = _numbers(reader.last_values(own.id, criterion.window))
            score = merit = mean(values) if values else None
            is_short = len(values) < criterion.window
        elif own and criterion.iteration is not None:
            has_reached_it = length is not None and length >= criterion.iteration
            if has_reached_it and (found := reader.value_by(own.id, criterion.iteration)):
                span = found[0], found[0]
                score = merit = next(iter(_numbers(found[1:])), None)
        elif own:
            score = merit = best.value if best and criterion.at == "best" else own.last
        ended_badly = _ended_badly(own) or _ended_badly(guide)
        if score is None and trial.status == "completed" and not ended_badly:
            ended_badly = _has_bad_loss(reader, trial.id)
        peak = best.value if best else None
        is_corrected = trial.id in corrected and _corrects(project.trial(trial.id), criterion)
        details = peak, length, is_short, span, is_corrected, picked_at
        readings.append(Reading(trial, score, merit, ended_badly, *details))
    return readings


def is_measured_again(reader: Reader, trial_id: str, own: Summary, mode: Mode | None) -> bool:
    """Say whether a metric's epochs go back, or its best or last iteration has other values too."""
    values = dict(reader.numbered(own.id))
    ends = [*reader.look_up(trial_id, "iteration", list(values)[-1:])]
    ends += [best.iteration] if mode and (best := own.best(mode)) else []
    for end in ends:
        if len({values[row] for row in reader.rows_at(trial_id, int(end)) if row in values}) > 1:
            return True
    series = reader.series_id(trial_id, "epoch")
    by_row = {} if series is None else reader.values_in(series, list(values))
    epochs = _numbers(by_row[row] for row in sorted(by_row))
    return epochs != sorted(epochs)


def mean(values: Sequence[float]) -> float:
    """Return the mean of values of any size."""
    # Equal values must show no spread, and dividing first keeps huge ones from overflowing.
    if len(values) == 1 or values.count(values[0]) == len(values):
        return float(values[0])
    if not all(map(math.isfinite, values)):
        return sum(values)
    return math.fsum(value / len(values) for value in values)


def _numbers(values: Iterable[object]) -> list[float]:
    return [value for value in values if isinstance(value, int | float)]


def _late_end(
    reader: Reader, trial: TrialDir, criterion: Criterion
) -> tuple[list[float], tuple[int, int]] | None:
    """Return the last values and their span, if `reopen` logged the metric out of order."""
    from skelly.index.arrays import read_curve

    try:
        if criterion.metric not in reopened_metrics(trial):
            return None
    except (OSError, UnreadableTrial):  # It was removed since the read.
        return None
    iterations, values = read_curve(reader, trial.id, criterion.metric)
    if (iterations[:-1] <= iterations[1:]).all():
        return None
    last = iterations.argsort(kind="stable")[-(criterion.window or 1) :]
    return values[last].tolist(), (int(iterations[last[0]]), int(iterations[last[-1]]))


def _ended_badly(summary: Summary | None) -> bool:
    return summary is not None and summary.last is not None and not math.isfinite(summary.last)


def _has_bad_loss(reader: Reader, trial_id: str) -> bool:
    """Scripts often stop at a NaN loss, before they get to log a score."""
    logged = reader.trial_summaries(trial_id).values()
    return any(_ended_badly(each) and guess_mode(each.name) == "min" for each in logged)


def _corrects(trial: TrialDir, criterion: Criterion) -> bool:
    try:
        corrections = RowHistory.of(trial).corrections
    except (OSError, UnreadableTrial):  # It was removed since the read.
        return False
    return corrections is not None and bool({criterion.metric, criterion.at} & {*corrections.names})


def _beside(
    reader: Reader, trial: TrialDir, own: Summary, guide: Summary, point: Extreme
) -> float | None:
    """Return the value of `own` at the iteration of a point of `guide`."""
    # The two usually share a row, which one query settles.
    values = reader.values_in(own.id, [point.row]) or reader.values_in(
        own.id, list(reader.rows_at(trial.id, point.iteration))
    )
    value = next(iter(values.values()), None)
    if len(values) > 1:
        value = Attribution(reader, trial, guide.name).row_of(point).get(own.name)
    return None if isinstance(value, str) else value
