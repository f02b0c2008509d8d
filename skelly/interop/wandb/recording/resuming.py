"""What a resumed run keeps of its earlier rows, although nothing restores a checkpoint.

It keeps them all, until it logs one of their curves again at an iteration that they had reached.
The rows from that iteration on are then superseded.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Iterator

from skelly.base.messages import only_warning, say
from skelly.base.metric_names import split_of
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
        self._had_completed = bool(before) and before[-1].status == "completed"
        self._kept: Kept = record.latest.kept or Kept(lines={}, checkpoints=[])
        self._journals = {
            journal: lines
            for journal, lines in RowHistory.of(self._trial, record).journals.items()
            if lines and not (journal.is_reopened or journal.is_summary)
        }
        self.step, self.reached = 0, dict[str, int]()
        self._ends: dict[str, int] = {}
        self._first_again: dict[str, int] = {}
        self._cut: _Moment | None = None
        self._read(axes)
        if before and (ended := record.wandb.get("ended")) and ended[0] == before[-1].number:
            self.step = ended[1]

    def _read(self, axes: Axes) -> None:
        """Find where each curve ends. What was logged once, as training began, is no curve."""
        starts: dict[str, int] = {}
        end = 0
        for _, row in self._rows():
            values, iteration = row["values"], row["iteration"]
            numbering = axes.step_metrics_of(values).values() if axes.definitions else [None]
            self.step = self.step + 1 if None not in numbering else max(self.step, iteration + 1)
            for name, value in values.items():
                starts.setdefault(name, iteration)
                self._ends[name] = max(iteration, self._ends.get(name, iteration))
                if axes.is_step_metric(name) and (at := iteration_of(value)) is not None:
                    self.reached[name] = at
            end = iteration
        self._ends = {n: last for n, last in self._ends.items() if last > starts[n] or last >= end}

    def _rows(self) -> Iterator[tuple[_Moment, Row]]:
        for journal in self._journals:
            yield from (((journal.attempt, r["logged_at"]), r) for r in self._lines(journal) if r)

    def _lines(self, journal: Journal) -> Iterator[Row | None]:
        rows = rows_after(self._trial.journal(journal), 0)
        return itertools.islice(rows, self._journals[journal])

    def awaits(self, names: Iterable[str]) -> bool:
        """Say whether logging these could yet show where the run goes on from."""
        return bool(self._ends) and not self._ends.keys().isdisjoint(names)

    def hear(self, names: Collection[str], iteration: int, axes: Axes | None) -> bool:
        """Take in a new row, and say whether the run has gone back to it.

        One validation score may be an evaluation of a finished run, and is no sign that training
        has gone back. Whatever such scores showed, the first curve of training has the last word.
        """
        axes = axes or Axes()
        curves = [n for n in names if n in self._ends and not axes.is_step_metric(n)]
        training = next((n for n in curves if split_of(n) in (None, "train")), None)
        if training is not None:
            has_gone_back = iteration <= self._ends[training]
            cut = self._moment_of(training, iteration, axes) if has_gone_back else None
            self._ends = {}
            self._keep_before(cut, iteration)
            return has_gone_back
        for name in curves:
            first = self._first_again.setdefault(name, iteration)
            if first > self._ends[name]:
                del self._ends[name]
            elif first != iteration or not self._had_completed:
                del self._ends[name]
                cut = self._moment_of(name, first, axes)
                self._keep_before(min(filter(None, (cut, self._cut)), default=None), first)
                return True
        return False

    def _moment_of(self, name: str, iteration: int, axes: Axes) -> _Moment | None:
        """Return when the earlier rows came to an iteration, as a metric counts them."""
        curve = ((at, row["iteration"]) for at, row in self._rows() if name in row["values"])
        passed = (at for at, reached in curve if reached < iteration)
        after, own = max(passed, default=(0, 0.0)), axes.definition(name).step_metric
        return min(
            (
                at
                for at, row in self._rows()
                if at > after and row["iteration"] >= iteration
                if own in axes.step_metrics_of(row["values"]).values()
            ),
            default=None,
        )

    def _keep_before(self, cut: _Moment | None, iteration: int) -> None:
        if cut == self._cut:
            return
        self._cut, lines = cut, dict(self._journals)
        for journal in lines if cut else ():
            timed = ((n, r["logged_at"]) for n, r in enumerate(self._lines(journal)) if r)
            later = (line for line, at in timed if cut and (journal.attempt, at) >= cut)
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
