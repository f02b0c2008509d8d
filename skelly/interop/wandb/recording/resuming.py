"""What a resumed run keeps of its earlier rows, although nothing restores a checkpoint.

It keeps them all, unless the first curve of training that it logs again is at an iteration that
they had reached. The rows from that iteration on are then superseded. A run that is resumed only to
be evaluated supersedes nothing.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Iterator

from skelly.base.messages import only_warning, say
from skelly.base.metric_names import is_score, is_timing, split_of, words
from skelly.folder.checkpoints.records import read_records
from skelly.folder.history import RowHistory
from skelly.folder.journal import Journal, Row, rows_after
from skelly.folder.record import Kept
from skelly.interop.wandb.axes import Axes, iteration_of
from skelly.tracking.recorder import Recorder

# Orders the rows of several journals: the attempt, and the time.
_Moment = tuple[int, float]


class EarlierRows:
    """The rows that an attempt has inherited.

    Attributes:
        step: W&B's step after them.
        reached: Where they left each step metric.
    """

    def __init__(self, recorder: Recorder, axes: Axes) -> None:
        self._recorder, self._trial, self._attempt = recorder, recorder.trial, recorder.journal
        record = self._trial.read()
        before = [each for each in record.attempts if each.number < self._attempt.attempt]
        self._axes = axes
        self._kept: Kept = record.latest.kept or Kept(lines={}, checkpoints=[])
        self._journals = {
            journal: lines
            for journal, lines in RowHistory.of(self._trial, record).journals.items()
            if lines and not (journal.is_reopened or journal.is_summary)
        }
        self.step, self.reached = 0, dict[str, int]()
        self._ends: dict[str, int] = {}
        self._read()
        if before and (ended := record.wandb.get("ended")) and ended[0] == before[-1].number:
            self.step = ended[1]

    def _read(self) -> None:
        """Find where each curve ends. What was logged once, as training began, is no curve."""
        starts: dict[str, int] = {}
        axes, end, last_moment = self._axes, 0, (0, 0.0)
        for moment, row in self._rows():
            values, iteration = row["values"], row["iteration"]
            numbering = axes.step_metrics_of(values).values() if axes.definitions else [None]
            if None in numbering:
                self.step = max(self.step, iteration + 1)
            elif moment != last_moment:
                self.step += 1
            for name, value in values.items():
                starts.setdefault(name, iteration)
                self._ends[name] = max(iteration, self._ends.get(name, iteration))
                if axes.is_step_metric(name) and (at := iteration_of(value)) is not None:
                    self.reached[name] = at
            end, last_moment = iteration, moment
        curves = [name for name, last in self._ends.items() if last > starts[name] or last >= end]
        curves = [name for name in curves if not axes.is_step_metric(name)]
        self._ends = {n: self._ends[n] for n in list(filter(_is_of_training, curves)) or curves}

    def _rows(self) -> Iterator[tuple[_Moment, Row]]:
        for journal in self._journals:
            yield from (((journal.attempt, r["logged_at"]), r) for r in self._lines(journal) if r)

    def _lines(self, journal: Journal) -> Iterator[Row | None]:
        rows = rows_after(self._trial.journal(journal), 0)
        return itertools.islice(rows, self._journals[journal])

    def awaits(self, names: Iterable[str]) -> bool:
        """Say whether logging these could yet show where the run goes on from."""
        telling = (name in self._ends or self._axes.is_step_metric(name) for name in names)
        return bool(self._ends) and any(telling)

    def hear(self, names: Collection[str], iteration: int) -> bool:
        """Take in a new row, and say whether the run has gone back to it."""
        curves = [name for name in names if name in self._ends]
        if any(map(_is_held_out, names)):  # An evaluation may log its settings too.
            curves = [name for name in curves if is_score(name) or _is_held_out(name)]
        if not curves:
            return False
        has_gone_back, self._ends = iteration <= self._ends[curves[0]], {}
        if has_gone_back and (cut := self._moment_of(curves[0], iteration)):
            self._keep_before(cut, iteration)
        return has_gone_back

    def _moment_of(self, name: str, iteration: int) -> _Moment | None:
        """Return when the earlier rows came to an iteration, as a metric counts them."""
        curve = ((at, row["iteration"]) for at, row in self._rows() if name in row["values"])
        passed = (at for at, reached in curve if reached < iteration)
        after, own = max(passed, default=(0, 0.0)), self._axes.definition(name).step_metric
        return min(
            (
                at
                for at, row in self._rows()
                if at > after and row["iteration"] >= iteration
                if own in self._axes.step_metrics_of(row["values"]).values()
            ),
            default=None,
        )

    def _keep_before(self, cut: _Moment, iteration: int) -> None:
        lines = dict(self._journals)
        for journal in lines:
            timed = ((n, r["logged_at"]) for n, r in enumerate(self._lines(journal)) if r)
            later = (line for line, at in timed if (journal.attempt, at) >= cut)
            lines[journal] = next(later, lines[journal])
        saved = [
            each.name
            for each in read_records(self._trial)
            if each.name in self._kept["checkpoints"]
            and all(each.lines.get(journal.name, 0) <= count for journal, count in lines.items())
        ]
        with only_warning():
            with self._trial.updating() as record:
                attempt = record.attempt(self._attempt.attempt)
                kept = attempt.kept or self._kept
                kept["lines"] |= {journal.name: count for journal, count in lines.items()}
                attempt.kept = {**kept, "checkpoints": saved}
            if self._kept["checkpoints"]:
                self._recorder.link_best()
            dropped = sum(self._journals.values()) - sum(lines.values())
            say(
                f"Trial {self._trial.id} goes on from iteration {iteration}, so {dropped:,} of its "
                "earlier row(s) are superseded."
            )


def _is_held_out(name: str) -> bool:
    return split_of(name) in ("validation", "test")


def _is_of_training(name: str) -> bool:
    """A job that only evaluates logs counters and timings as well, often from 0."""
    is_counter = not is_score(name) and words(name) & {"epoch", "step", "steps", "iteration"}
    return not (_is_held_out(name) or is_counter or is_timing(name))
