"""Taking in the checkpoints that a training framework writes, overwrites and deletes."""

from __future__ import annotations

import dataclasses
import shutil
from pathlib import Path
from typing import Any

from skelly.base import files
from skelly.base.metric_names import Mode
from skelly.base.values import decode
from skelly.folder import checkpoint_records as records
from skelly.folder.checkpoint_records import CheckpointRecord, link_or_copy
from skelly.folder.history import History
from skelly.folder.journal import Row
from skelly.folder.names import BEST_CHECKPOINT, CHECKPOINTS
from skelly.folder.trial_dir import TrialDir
from skelly.tracking.checkpoints.saving import CheckpointSaver


class Adopter(CheckpointSaver):
    """Records checkpoints that count only for the rows that they cite.

    A framework logs other weights' scores at the same iteration, as in a test after training.
    """

    def adopt(self, source: Path, iteration: int, *, copy: bool) -> CheckpointRecord:
        """Register a file or folder inside the trial, or copy one into it."""
        is_copied = copy or self._dir.resolve() not in source.resolve().parents
        draft = files.aside(self._dir / CHECKPOINTS / "draft.ckpt")
        try:
            if is_copied:
                _copy(source, draft)
            file = draft if is_copied else self._own_file(source)
            size, modified_ns = records.measure(file)
            fields = {"size": size, "modified_ns": modified_ns, "sha256": records.digest(file)}
            fields |= {"iteration": iteration, "registered": not is_copied}
            with TrialDir(self._dir).locked():
                path = self._free_name(iteration) if is_copied else file
                return self._add(file, path, fields)
        finally:
            if draft.parent.is_dir():
                files.remove(draft)

    def cite(
        self, record: CheckpointRecord, row: Row, name: str, mode: Mode | None
    ) -> CheckpointRecord:
        """Record that a checkpoint's weights scored a row. With `mode`, monitor `name` too."""
        fields = dataclasses.asdict(record)
        for assigned_anew in ("attempt", "number", "path"):
            del fields[assigned_anew]
        fields |= {"iteration": row["iteration"], "logged_at": row["logged_at"]}
        fields |= {"monitor": name, "value": decode(row["values"][name])}
        with TrialDir(self._dir).locked():
            monitors = TrialDir(self._dir).read().monitors
            if mode is not None and name not in monitors:
                with TrialDir(self._dir).updating() as trial:
                    trial.monitors[name] = monitors[name] = mode
            path = self._dir / record.path
            cited = self._add(path, path, fields)
            if record.monitor is None:
                records.delete_checkpoints(TrialDir(self._dir), [record], self._records)
            self.link_best(records.current_records(TrialDir(self._dir)), monitors)
        return cited

    def drop(self, unwanted: set[str]) -> set[str]:
        """Delete checkpoints, except each monitor's best; return the names of those spared.

        Args:
            unwanted: The names of their records.
        """
        with TrialDir(self._dir).locked():
            monitors = TrialDir(self._dir).read().monitors
            current = records.current_records(TrialDir(self._dir))
            bests = [records.best_record(current, *monitor) for monitor in monitors.items()]
            best_weights = {best.sha256 for best in bests if best}
            doomed = [record for record in current if record.name in unwanted]
            spared = [
                r for r in doomed if r.sha256 in best_weights and r.locate(TrialDir(self._dir))
            ]
            doomed = [record for record in doomed if record not in spared]
            records.delete_checkpoints(
                TrialDir(self._dir), doomed, records.read_records(TrialDir(self._dir))
            )
            self._rehouse([record for record in spared if not (self._dir / record.path).exists()])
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
            link_or_copy(self._dir / BEST_CHECKPOINT, draft, may_link=True)
        relative, modified_ns = path.relative_to(self._dir).as_posix(), records.measure(path)[1]
        for old in homeless:
            new = dataclasses.replace(old, path=relative, modified_ns=modified_ns, registered=False)
            with new.writing(TrialDir(self._dir)):
                self._records = [new if known == old else known for known in self._records]

    def _add(self, file: Path, path: Path, fields: dict[str, Any]) -> CheckpointRecord:
        self._rows.open()
        self._rows.flush(wait=True)
        self._rows.sync()
        history = History.of(TrialDir(self._dir))
        fields |= {"lines": self._line_counts(history), "follows_other_weights": True}
        self._publish(file, path, history, **fields)
        return self._records[-1]


def _copy(source: Path, draft: Path) -> None:
    """Not a hard link: the next run with the same output folder would write through it."""
    draft.parent.mkdir(exist_ok=True)
    if source.is_dir():
        files.copy(source, draft)
    else:
        shutil.copyfile(source, draft)
    for file in records.files_of(draft):
        files.sync(file)
