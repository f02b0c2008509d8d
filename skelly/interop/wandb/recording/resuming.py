"""What a resumed run keeps of its earlier rows: all, or those before `rewinding`'s iteration."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator

from skelly.base.messages import only_warning, say, warn
from skelly.folder.checkpoints.records import read_records
from skelly.folder.history import RowHistory
from skelly.folder.journal import Journal, Row, rows_after
from skelly.folder.record import Kept
from skelly.interop.wandb.axes import Axes, iteration_of
from skelly.interop.wandb.rewinding import Curves, Rewind
from skelly.tracking.recorder import Recorder

# Orders the rows of several journals: the attempt, and the time.
_Moment = tuple[int, float]


class EarlierRows:
    """The rows that an attempt has inherited.

    Attributes:
        step: W&B's step after them, or 0 once the run has gone back.
        reached: Where they left each step metric.
        curves: Their curves.
    """

    def __init__(self, recorder: Recorder, axes: Axes) -> None:
        self._recorder, self._trial, self._attempt = recorder, recorder.trial, recorder.journal
        record = self._trial.read()
        before = [each for each in record.attempts if each.number < self._attempt.attempt]
        self._axes = axes
        self._had_completed = bool(before) and before[-1].status == "completed"
        self._kept: Kept = record.latest.kept or Kept(lines={}, checkpoints=[])
        self._journals = {
            journal: lines
            for journal, lines in RowHistory.of(self._trial, record).journals.items()
            if lines and not (journal.is_reopened or journal.is_summary)
        }
        self.step, self.reached = 0, dict[str, int]()
        self.curves = Curves(axes)
        self._read()
        if before and (ended := record.wandb.get("ended")) and ended[0] == before[-1].number:
            self.step = ended[1]

    def _read(self) -> None:
        axes, last_moment = self._axes, (0, 0.0)
        for moment, row in self._rows():
            values, iteration = row["values"], row["iteration"]
            numbering = axes.step_metrics_of(values).values() if axes.definitions else [None]
            if None in numbering:
                self.step = max(self.step, iteration + 1)
            elif moment != last_moment:
                self.step += 1
            for name, value in values.items():
                if axes.is_step_metric(name) and (at := iteration_of(value)) is not None:
                    self.reached[name] = at
            self.curves.see(iteration, values)
            last_moment = moment

    def _rows(self) -> Iterator[tuple[_Moment, Row]]:
        for journal in self._journals:
            yield from (((journal.attempt, r["logged_at"]), r) for r in self._lines(journal) if r)

    def _lines(self, journal: Journal) -> Iterator[Row | None]:
        rows = rows_after(self._trial.journal(journal), 0)
        return itertools.islice(rows, self._journals[journal])

    def hear(self, names: Collection[str], iteration: int) -> None:
        """Take in a new row, and supersede what it shows the run to be doing again."""
        if rewind := self.curves.hear(names, iteration):
            self.step = 0
            if cut := self._moment_of(rewind):
                self._keep_before(cut, rewind.iteration)

    def _moment_of(self, rewind: Rewind) -> _Moment | None:
        """Return when the earlier rows came to the work that is redone."""
        name, iteration, _ = rewind
        curve = ((at, row["iteration"]) for at, row in self._rows() if name in row["values"])
        passed = (at for at, reached in curve if reached < iteration)
        after, own = max(passed, default=(0, 0.0)), self._axes.definition(name).step_metric

        def later() -> Iterator[tuple[_Moment, Row]]:
            for at, row in self._rows():
                is_later = at > after and row["iteration"] >= iteration
                if is_later and own in self._axes.step_metrics_of(row["values"]).values():
                    yield at, row

        there = [(at, row["values"]) for at, row in later() if row["iteration"] == iteration]
        if spared := rewind.spared(name for _, values in there for name in values):
            after = next(at for at, values in there if spared[-1] in values)  # A row stays whole.
        return min((at for at, _ in later()), default=None)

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
            # A model that was logged in an open row has not counted that row.
            and (each.logged_at is None or (each.attempt, each.logged_at) < cut)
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
            if self._had_completed and attempt.changed_params:
                warn(
                    f"Trial {self._trial.id} had completed with another "
                    f"{', '.join(attempt.changed_params)}, and this run replaces that result. Its "
                    f"rows stay in {self._trial.path}, and no result includes them. "
                    "Give each experiment a W&B id of its own."
                )
