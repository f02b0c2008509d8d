"""Taking in the checkpoints that a training framework writes, overwrites and deletes.

A logger tells a `Pairing` of each score, and of each save that its `WriteWatch` finds whole. That
has an `Adopter` record the file with the rows that the same weights scored.
"""

from __future__ import annotations

import dataclasses
import os
import shutil
import time
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import Any

from skelly.base import files
from skelly.base.messages import only_warning, warn
from skelly.base.metric_names import Mode, guess_mode
from skelly.base.values import decode
from skelly.folder.checkpoints import records, retention
from skelly.folder.checkpoints.records import CheckpointRecord, link_or_copy
from skelly.folder.history import RowHistory
from skelly.folder.journal import Row, training_rows_backwards
from skelly.tracking.checkpoints.restoring import go_on_from
from skelly.tracking.checkpoints.saving import CheckpointSaver
from skelly.tracking.param_changes import changes_between, warn_if_unseen

_CLOCK_TICK_NS = 20_000_000  # File times come from a coarser clock.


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

    def take(self, source: Path, iteration: int, untied: str | None) -> CheckpointRecord:
        """Move in a copy that nobody else has, unless the trial has these very weights.

        Args:
            untied: Why it will cite no row, if that is so.
        """
        fields = records.fingerprint(source)
        for known in reversed(records.current_records(self.trial)):
            is_same = known.sha256 == fields["sha256"] and not known.registered
            if is_same and known.matches(known.home(self.trial)):
                return known
        fields |= {"iteration": iteration, "registered": False, "untied": untied}
        with self._drafting() as draft:
            draft.parent.mkdir(exist_ok=True)
            shutil.move(source, draft)
            for file in records.files_of(draft):
                files.sync(file)
            with self.trial.locked():
                return self._add(draft, self._free_name(iteration), fields)

    def cite(
        self, record: CheckpointRecord, row: Row, name: str, mode: Mode | None
    ) -> CheckpointRecord:
        """Record that a checkpoint's weights scored a row. With `mode`, monitor `name` too."""
        fields = _carried_over(record) | {"untied": None}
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

    def untie(self, record: CheckpointRecord, why: str) -> None:
        """Take back a `cite`, which a later row has put in doubt."""
        trial, path = self.trial, self.trial.path / record.path
        fields = _carried_over(record) | dict.fromkeys(("monitor", "value", "logged_at"))
        with trial.locked():
            self._add(path, path, fields | {"untied": why})
            retention.delete(trial, [record], self._records)
            if self._linked == record:
                files.discard(trial.best_checkpoint)
                self._linked = None
            self.link_best(records.current_records(trial), trial.read().monitors)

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
            stored = records.read_records(trial)
            retention.delete(trial, doomed, stored)
            self._rehouse([r for r in stored if r in spared and not r.home(trial).exists()])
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


def _carried_over(record: CheckpointRecord) -> dict[str, Any]:
    """Return the fields for another record of the same file."""
    return {k: v for k, v in vars(record).items() if k not in ("attempt", "number", "path")}


def _copy(source: Path, draft: Path) -> None:
    """Not a hard link: the next run with the same output folder would write through it."""
    draft.parent.mkdir(exist_ok=True)
    if source.is_dir():
        files.copy(source, draft)
    else:
        shutil.copyfile(source, draft)
    for file in records.files_of(draft):
        files.sync(file)


class WriteWatch:
    """Follows a writer that cannot be waited for, through one stretch of training."""

    def __init__(self) -> None:
        self._started_ns = time.time_ns() - _CLOCK_TICK_NS
        self._announced: dict[Path, set[tuple[int, ...]]] = {}
        self._late: set[Path] = set()

    def is_written(
        self, checkpoint: files.StrPath, is_weights: Callable[[Path], bool] = lambda _: True
    ) -> bool:
        """Say whether a file or folder has new weights and is closed. If not, warn.

        A name that was late once stays so: what turns up there next may be an earlier save.
        """
        path = Path(os.path.realpath(checkpoint))
        now = _versions(path, is_weights)
        new = now - self._announced.get(path, set())
        self._announced[path] = now
        if not any(modified >= self._started_ns for modified, *_ in new) or _is_open(path):
            self._late.add(path)
        if path in self._late:
            warn(
                f"{checkpoint} was not written yet when it was announced, so it is not recorded: "
                "it may hold other weights. To have such checkpoints recorded, let each save "
                "finish before it returns.",
                key="late write",
            )
        return path not in self._late


def _versions(path: Path, is_weights: Callable[[Path], bool]) -> set[tuple[int, ...]]:
    try:
        found = [file.stat() for file in records.files_of(path) if is_weights(file)]
    except OSError:  # Not there yet, or being moved about.
        return set()
    return {(each.st_mtime_ns, each.st_ino, each.st_size) for each in found}


def _is_open(path: Path) -> bool:
    import psutil

    # Only Linux tells the mode. An upload may be reading the checkpoint.
    return any(
        Path(file.path).is_relative_to(path) and getattr(file, "mode", "w") != "r"
        for file in psutil.Process().open_files()
    )


@dataclasses.dataclass(eq=False)
class _Saved:
    source: Path
    records: list[CheckpointRecord] = dataclasses.field(default_factory=list)
    is_overwritten: bool = False


class Pairing:
    """Follows one stretch of training, in which a save may come before or after its scores.

    Each call names the `weights` of that moment by any value that changes when they may have.

    Args:
        adopter: None on a rank that writes nothing.
        log: Logs a row at an iteration.

    Attributes:
        monitors: The metrics that the framework chooses checkpoints by.
        may_guess: Whether, with no monitors, to take the first score whose name has a direction.
        writes: What to ask before `saved`, unless the writer is known to have finished.
    """

    def __init__(
        self,
        adopter: Adopter | None,
        log: Callable[[Mapping[str, Any], int], None],
        *,
        may_guess: bool,
    ) -> None:
        self.monitors: dict[str, Mode] = {}
        self.may_guess = may_guess
        self.writes = WriteWatch()
        self._adopter, self._log = adopter, log
        self._held: list[_Saved] = []
        self._weights: Hashable = None
        self._rows: list[Row] = []
        self._saved: list[_Saved] = []

    def resumed_from(self, is_it: Callable[[CheckpointRecord], bool]) -> None:
        """In a resumed trial, keep the rows that led to what the framework has loaded."""
        if self._adopter is not None and (attempt := self._adopter.journal.attempt) > 1:
            with only_warning():
                earlier = records.read_records(self._adopter.trial)
                if found := [r for r in earlier if r.attempt < attempt and is_it(r)]:
                    go_on_from(self._adopter, found[-1])
                record = self._adopter.trial.read()
                then = record.params_at(found[-1].attempt if found else attempt - 1)
                warn_if_unseen(changes_between(then, record.params))

    def scored(self, weights: Hashable, values: Mapping[str, Any], iteration: int) -> None:
        """Log the scores of these weights."""
        before = self._last_row()
        try:
            self._log(values, iteration)
        finally:  # A pruned trial stops at this row, which may be its best.
            if self._last_row() != before:
                self.last_row_scored(weights)

    def last_row_scored(self, weights: Hashable) -> None:
        """Note that the row just logged holds scores of these weights."""
        self._move_to(weights)
        if row := self._last_row():
            self._rows.append(row)
            with only_warning():
                for saved in self._saved:
                    self._cite(saved, row)

    def saved(
        self, weights: Hashable, file: files.StrPath, iteration: int, *, copy: bool = False
    ) -> None:
        """Take in a checkpoint of these weights that the framework has just written."""
        if self._adopter is None:
            return
        self._move_to(weights)
        saved = _Saved(files.absolute(file))
        with only_warning():
            saved.records.append(self._adopter.adopt(saved.source, iteration, copy=copy))
            for earlier in self._held:
                earlier.is_overwritten |= earlier.source == saved.source
            self._held.append(saved)
            self._saved.append(saved)
            for row in self._rows:
                self._cite(saved, row)
        self.tidy()

    def tidy(self) -> None:
        """Let go of what the framework has deleted or overwritten, except the best."""
        gone = [s for s in self._held if s.is_overwritten or not s.source.exists()]
        if self._adopter is None or not gone:
            return
        with only_warning():
            spared = self._adopter.drop({record.name for s in gone for record in s.records})
            dropped = [s for s in gone if spared.isdisjoint(record.name for record in s.records)]
            self._held = [saved for saved in self._held if saved not in dropped]
            self._saved = [saved for saved in self._saved if saved not in gone]

    def _move_to(self, weights: Hashable) -> None:
        if weights != self._weights:
            self._weights, self._rows, self._saved = weights, [], []

    def _last_row(self) -> Row | None:
        if self._adopter is None or not self._adopter.rows.flush(wait=True):
            return None
        path = self._adopter.rows.path
        return next(training_rows_backwards(path, None), None) if path.exists() else None

    def _cite(self, saved: _Saved, row: Row) -> None:
        names = [
            name for name, value in row["values"].items() if not isinstance(decode(value), str)
        ]
        if not names or self._adopter is None:
            return
        if not self.monitors and self.may_guess:
            directed = [(name, mode) for name in names if (mode := guess_mode(name))]
            self.monitors = dict(directed[:1])
        name = next((monitor for monitor in self.monitors if monitor in names), names[0])
        cited = self._adopter.cite(saved.records[-1], row, name, self.monitors.get(name))
        saved.records = [*(record for record in saved.records if record.monitor), cited]
