"""Taking in the checkpoints that a training framework writes, overwrites and deletes."""

from __future__ import annotations

import dataclasses
import shutil
from pathlib import Path
from typing import Any

from skelly.base import files
from skelly.base.metric_names import Mode
from skelly.base.values import decode
from skelly.folder.checkpoints import records, retention
from skelly.folder.checkpoints.records import CheckpointRecord, link_or_copy
from skelly.folder.history import RowHistory
from skelly.folder.journal import Row
from skelly.tracking.checkpoints.saving import CheckpointSaver


class Adopter(CheckpointSaver):
    """Records checkpoints that count only for the rows that they cite.

    A framework logs other weights' scores at the same iteration, as in a test after training.
    """

    def adopt(self, source: Path, iteration: int, *, copy: bool) -> CheckpointRecord:
        """Register a file or folder inside the trial, or copy one into it."""
        is_copied = copy or self.trial.path.resolve() not in source.resolve().parents
        with self._drafting() as draft:
            if is_copied:
                _copy(source, draft)
            file = draft if is_copied else self._own_file(source)
            fields = records.fingerprint(file) | {
                "iteration": iteration,
                "registered": not is_copied,
            }
            with self.trial.locked():
                return self._add(file, self._free_name(iteration) if is_copied else file, fields)

    def cite(
        self, record: CheckpointRecord, row: Row, name: str, mode: Mode | None
    ) -> CheckpointRecord:
        """Record that a checkpoint's weights scored a row. With `mode`, monitor `name` too."""
        fields = dataclasses.asdict(record)
        for assigned_anew in ("attempt", "number", "path"):
            del fields[assigned_anew]
        fields |= {"iteration": row["iteration"], "logged_at": row["logged_at"]}
        fields |= {"monitor": name, "value": decode(row["values"][name])}
        with self.trial.locked():
            monitors = self.trial.read().monitors
            if mode is not None and name not in monitors:
                with self.trial.updating() as stored:
                    stored.monitors[name] = monitors[name] = mode
            path = self.trial.path / record.path
            cited = self._add(path, path, fields)
            if record.monitor is None:
                retention.delete(self.trial, [record], self._records)
            self.link_best(records.current_records(self.trial), monitors)
        return cited

    def drop(self, unwanted: set[str]) -> set[str]:
        """Delete checkpoints, except each monitor's best; return the names of those spared.

        Args:
            unwanted: The names of their records.
        """
        trial = self.trial
        with trial.locked():
            current = records.current_records(trial)
            gone = [record for record in current if record.name in unwanted]
            spared = retention.outliving_framework(trial, current, trial.read().monitors, gone)
            doomed = [record for record in gone if record not in spared]
            retention.delete(trial, doomed, records.read_records(trial))
            self._rehouse([record for record in spared if not record.home(trial).exists()])
        return {record.name for record in spared}

    def _rehouse(self, homeless: list[CheckpointRecord]) -> None:
        """Give a file back to weights that only `best.ckpt` holds, or `check` would see damage.

        Their records are rewritten, since new ones would pass for the latest checkpoint.
        """
        if not homeless:
            return
        path = self._free_name(homeless[0].iteration)
        path.parent.mkdir(exist_ok=True)
        with files.replacing(path) as draft:
            link_or_copy(self.trial.best_checkpoint, draft, may_link=True)
        relative, modified_ns = path.relative_to(self.trial).as_posix(), records.measure(path)[1]
        for old in homeless:
            new = dataclasses.replace(old, path=relative, modified_ns=modified_ns, registered=False)
            with new.writing(self.trial):
                self._records = [new if known == old else known for known in self._records]

    def _add(self, file: Path, path: Path, fields: dict[str, Any]) -> CheckpointRecord:
        self._settle_rows()
        history = RowHistory.of(self.trial)
        fields |= {"lines": self._line_counts(history), "follows_other_weights": True}
        return self._publish(file, path, history, **fields)


def _copy(source: Path, draft: Path) -> None:
    """Not a hard link: the next run with the same output folder would write through it."""
    draft.parent.mkdir(exist_ok=True)
    if source.is_dir():
        files.copy(source, draft)
    else:
        shutil.copyfile(source, draft)
    for file in records.files_of(draft):
        files.sync(file)
