"""Deciding which checkpoint scored a value, without ever guessing."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path

from skelly.base.values import Value
from skelly.folder.checkpoints.records import CheckpointRecord, as_saved, is_one_state, read_records
from skelly.folder.history import RowHistory
from skelly.folder.trial_dir import TrialDir
from skelly.index.queries import Reader
from skelly.index.series import Extreme
from skelly.postprocess.timeline import LoggedValue, Timeline


class Attribution:
    """Links the values of one metric in one trial to their rows and checkpoints."""

    def __init__(self, reader: Reader, trial: TrialDir, metric: str) -> None:
        self.trial, self.metric = trial, metric
        records, corrections = read_records(trial), None
        if records:
            history = RowHistory.of(trial)
            records, corrections = as_saved(records, history), history.corrections
        self._timeline = Timeline(reader, self.trial, records, corrections)
        self._records: dict[int, list[CheckpointRecord]] = defaultdict(list)
        for record in records:
            self._records[record.iteration].append(record)

    def row_of(self, point: Extreme) -> dict[str, Value]:
        """Return every metric of a value's moment; of several folds, the value's own."""
        value, timeline = self._logged(point), self._timeline
        own = list(timeline.values_at(self.metric, point.iteration))
        row: dict[str, Value] = {}
        for name in timeline.names:
            if not (values := timeline.values_at(name, point.iteration)):
                continue
            rows = list(values)
            if point.row in values:
                likeliest = point.row
            elif len(rows) == len(own):
                likeliest = rows[own.index(point.row)]
            else:
                likeliest = max((r for r in rows if r < point.row), default=rows[0])
            for at in (likeliest, min(rows, key=lambda r: abs(r - point.row))):
                if timeline.together(value, LoggedValue(name, at, point.iteration)):
                    row[name] = values[at]
                    break
        return row

    def checkpoint_of(self, point: Extreme) -> Path | None:
        """Return the checkpoint that holds the weights behind a value, if that is certain."""
        records = self._records.get(point.iteration, [])
        if not records:
            return None
        value, timeline = self._logged(point), self._timeline
        candidates = [r for r in records if (c := timeline.cited_by(r)) and c.row == point.row]
        if timeline.is_rearranged(value):
            candidates = records if is_one_state(records) else []
        elif candidates:
            # Of several saves that cite one row, only the first follows it directly.
            candidates = [r for r in candidates if r.sha256 == candidates[0].sha256]
        elif is_one_state(records) and (
            len(timeline.values_at(self.metric, point.iteration)) == 1
            or timeline.is_evaluation(value, records[0])
        ):
            candidates = records
        if not any(timeline.describes(value, record) for record in candidates):
            return None
        return next(filter(None, (record.locate(self.trial) for record in candidates)), None)

    def best_saved(self, sign: int) -> tuple[Extreme, Path] | None:
        """Return the lowest value times `sign` that has a checkpoint, with that checkpoint."""
        for point in sorted(self._points(), key=lambda point: (sign * point.value, point.row)):
            if checkpoint := self.checkpoint_of(point):
                return point, checkpoint
        return None

    def is_numbered_otherwise(self) -> bool:
        """Say whether some checkpoint has values at its iteration, and scored none of them."""
        fits: dict[int, bool] = defaultdict(bool)
        for point in self._points():
            value = self._logged(point)
            # One that is known to name no row says nothing of how the others are numbered.
            if records := [r for r in self._records[point.iteration] if not r.untied]:
                fits[point.iteration] |= any(self._timeline.describes(value, r) for r in records)
        return not all(fits.values())

    def _points(self) -> list[Extreme]:
        return [
            Extreme(value, row, iteration)
            for iteration in self._records
            for row, value in self._timeline.values_at(self.metric, iteration).items()
            if not isinstance(value, str) and value == value
        ]

    def _logged(self, point: Extreme) -> LoggedValue:
        return LoggedValue(self.metric, point.row, point.iteration)
