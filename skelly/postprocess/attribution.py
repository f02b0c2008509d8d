"""Deciding which checkpoint scored a value, without ever guessing."""

from __future__ import annotations

import functools
from collections import defaultdict
from pathlib import Path

from skelly.store.checkpoint_records import CheckpointRecord, current_records
from skelly.store.queries import Reader
from skelly.store.series import Extreme
from skelly.values import RESERVED_NAMES, Value, same


class Attribution:
    """Links the values of one metric in one trial to their rows and checkpoints."""

    def __init__(self, reader: Reader, trial_dir: Path, metric: str) -> None:
        self.trial_dir, self.metric = trial_dir, metric
        self._reader = reader
        self._rows_at = functools.cache(functools.partial(reader.rows_at, trial_dir.name))
        self._numbers_at = functools.cache(lambda iteration: list(self._rows_at(iteration)))

    @functools.cached_property
    def _series(self) -> dict[str, int]:
        return self._reader.series_ids(self.trial_dir.name)

    @functools.cached_property
    def _records(self) -> dict[int, list[CheckpointRecord]]:
        by_iteration = defaultdict(list)
        for record in current_records(self.trial_dir):
            by_iteration[record.iteration].append(record)
        return dict(by_iteration)

    def _values(self, name: str, iteration: int) -> dict[int, Value]:
        if name not in self._series:
            return {}
        return self._reader.values_in(self._series[name], self._numbers_at(iteration))

    def row_of(self, point: Extreme) -> dict[str, Value]:
        """Return every metric at a value's iteration; of several folds, the value's own."""
        own = list(self._values(self.metric, point.iteration))
        row: dict[str, Value] = {}
        for name in self._series:
            if name in RESERVED_NAMES or not (values := self._values(name, point.iteration)):
                continue
            rows = list(values)
            if point.row in values:
                row[name] = values[point.row]
            elif len(rows) == len(own):
                row[name] = values[rows[own.index(point.row)]]
            else:
                row[name] = values[max((r for r in rows if r < point.row), default=rows[0])]
        return row

    def checkpoint_of(self, point: Extreme) -> Path | None:
        """Return the checkpoint that holds the weights behind a value, if that is certain."""
        records = self._records.get(point.iteration, [])
        if not records:
            return None
        candidates = [record for record in records if self._monitored_row(record) == point.row]
        if candidates:
            # Of several saves that cite one row, only the first follows it directly.
            candidates = [r for r in candidates if r.sha256 == candidates[0].sha256]
        elif len(self._values(self.metric, point.iteration)) == 1 and self._is_one_state(records):
            candidates = records
        return next(filter(None, (record.locate(self.trial_dir) for record in candidates)), None)

    def _is_one_state(self, records: list[CheckpointRecord]) -> bool:
        """Say whether an iteration had just one set of weights, counting those pruned since."""
        return len({record.sha256 for record in records}) == 1 and not any(
            record.follows_other_weights for record in records
        )

    def _monitored_row(self, record: CheckpointRecord) -> int | None:
        if record.monitor is None:
            return None
        times = self._rows_at(record.iteration)
        rows = [
            row
            for row, value in self._values(record.monitor, record.iteration).items()
            if times[row] == record.logged_at and same(value, record.value)
        ]
        return rows[0] if len(rows) == 1 else None

    def best_saved(self, sign: int) -> tuple[Extreme, Path] | None:
        """Return the lowest value times `sign` that has a checkpoint, with that checkpoint."""
        points = [
            Extreme(value, row, iteration)
            for iteration in self._records
            for row, value in self._values(self.metric, iteration).items()
            if not isinstance(value, str) and value == value
        ]
        for point in sorted(points, key=lambda point: (sign * point.value, point.row)):
            if checkpoint := self.checkpoint_of(point):
                return point, checkpoint
        return None
