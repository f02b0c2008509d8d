"""Saving a checkpoint: tying it to its rows, keeping `best.ckpt` right, pruning old ones."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import numbers
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from skelly.base import files
from skelly.base.messages import warn
from skelly.base.metric_names import Mode, checked_mode, guess_mode, warn_if_contrary
from skelly.base.text import brief, storable
from skelly.base.values import decode, iteration_number
from skelly.errors import SkellyError, suggest
from skelly.folder import journal
from skelly.folder.checkpoints import best_link, records, retention
from skelly.folder.checkpoints.records import CheckpointRecord
from skelly.folder.history import RowHistory
from skelly.folder.kinds import is_reserved
from skelly.folder.trial_dir import TrialDir
from skelly.tracking.checkpoints.numbering import Moment, warn_if_out_of_step
from skelly.tracking.rows import RowWriter

_ROWS_FOR_HINTS = 200


class SaveRequest(NamedTuple):
    """The arguments of `save_checkpoint`, besides the state."""

    iteration: Any
    monitor: str | None = None
    mode: str | None = None
    keep_last: Any = None
    background: bool = False

    def checked(self, state: Any) -> SaveRequest:
        """Return them with the iteration as an int, or raise."""
        iteration = iteration_number(self.iteration)
        _check_options(state, self.monitor, self.mode, self.keep_last)
        if not isinstance(self.background, bool):
            raise SkellyError(f"background must be True or False, not {brief(self.background)}.")
        return self._replace(iteration=iteration)


@contextlib.contextmanager
def explaining(folder: object, iteration: int) -> Iterator[None]:
    """Report a fault of the disk as a save that failed."""
    try:
        yield
    except OSError as error:
        raise SkellyError(
            f"Cannot save the checkpoint of iteration {iteration} in {folder}: "
            f"{error.strerror or error}. Earlier checkpoints are unharmed; free some space or "
            "mend the folder's permissions.",
            kind="io",
        ) from None


class CheckpointSaver:
    """Records one process's checkpoints in a trial.

    Attributes:
        releases_rows: Whether a save ends the rows that may yet change.
    """

    releases_rows = True

    def __init__(self, trial: TrialDir, own: journal.Journal, rows: RowWriter) -> None:
        self.trial, self.journal, self.rows = trial, own, rows
        self._records: list[CheckpointRecord] = []
        self._counted: dict[str, tuple[int, int]] = {}
        self._linked: CheckpointRecord | None = None
        self._saved_last: Moment | None = None

    def begin(self, request: SaveRequest) -> Save:
        """Tie a checkpoint to the rows as they are now, and choose its name."""
        if not self._settle_rows(sync=not request.background):
            raise OSError(0, "the rows before it could not be written")
        record, iteration = self.trial.read(), request.iteration
        if record.fork is not None and not self.journal.is_reopened:
            from skelly.tracking.forking import warn_if_unrestored

            warn_if_unrestored(self.trial)
        history = RowHistory.of(self.trial, record)
        fields: dict[str, Any] = {"iteration": iteration, "lines": self._line_counts(history)}
        monitors = {}
        if (monitor := request.monitor) is not None:
            monitors[monitor] = direction(monitor, request.mode, record.monitors)
            fields |= self._monitored(history, monitor, iteration)
        return Save(self, request, fields, monitors, self._free_name(iteration))

    def register(self, given: files.StrPath, request: SaveRequest) -> Path:
        """Record a file or folder that the script wrote. It may write there again at once."""
        save = self.begin(request)
        save.path = save.file = self._own_file(given)
        save.seal(None)
        save.publish()
        save.warn_if_out_of_step()
        return save.path

    def _settle_rows(self, *, sync: bool = True) -> bool:
        """Put the rows so far on the disk, and say whether all of them could be written."""
        self.rows.open()
        is_complete = self.rows.flush(wait=True, releases=self.releases_rows)
        if sync:
            self.rows.sync()
        return is_complete

    @contextlib.contextmanager
    def _drafting(self) -> Iterator[Path]:
        """Yield a hidden name for a checkpoint's file, and leave nothing under it."""
        draft = files.aside(self.trial.checkpoint(0))
        try:
            yield draft
        finally:
            if draft.parent.is_dir():
                files.remove(draft)

    def _line_counts(self, history: RowHistory) -> dict[str, int]:
        counts = {}
        for source, limit in history.journals.items():
            if limit is None:
                before, offset = self._counted.get(source.name, (0, 0))
                added, offset = journal.count_lines(self.trial.journal(source), offset)
                limit = before + added
                self._counted[source.name] = limit, offset
            counts[source.name] = limit
        return counts

    def _monitored(self, history: RowHistory, monitor: str, iteration: int) -> dict[str, Any]:
        """Find the latest row with the monitored value, in the journals rather than in memory."""
        # This process's own journal first: it nearly always ends with that row.
        sources = sorted(history.journals, key=lambda j: (j == self.journal, j))
        seen: dict[str, int] = {}
        for source in reversed(sources):
            rows = journal.rows_backwards(self.trial.journal(source), history.journals[source])
            for age, row in enumerate(rows):
                if monitor in row["values"] and row["iteration"] == iteration:
                    value = decode(row["values"][monitor])
                    if not isinstance(value, int | float):
                        raise SkellyError(
                            f"monitor={monitor!r} was logged as {brief(value)}, which is not a "
                            "number. Monitor a numeric metric."
                        )
                    return {"monitor": monitor, "value": value, "logged_at": row["logged_at"]}
                if age < _ROWS_FOR_HINTS or monitor in row["values"]:
                    seen = dict.fromkeys(row["values"], row["iteration"]) | seen
        hint = f"It was last logged at iteration {seen[monitor]}." if monitor in seen else ""
        raise SkellyError(
            f"monitor={monitor!r} has not been logged at iteration {iteration}. "
            f"{hint or (suggest(monitor, seen) if seen else 'Nothing has been logged yet.')} "
            "Call metric() with the same iteration before save_checkpoint().",
            kind="unknown_name",
        )

    def _own_file(self, given: files.StrPath) -> Path:
        """Check a file or folder that the script wrote, named from here or from the trial."""
        inside, places = self.trial.path.resolve(), (files.absolute(given), self.trial.path / given)
        found = [place.resolve() for place in places if place.exists()]
        within = [path.relative_to(inside) for path in found if inside in path.parents]
        if not within:
            problem = "is not inside the trial's folder" if found else "does not exist"
            raise SkellyError(
                f"The checkpoint {os.fspath(given)!r} {problem}. Write it under "
                "skelly.trial_dir(), then register it.",
                kind="invalid" if found else "no_checkpoint",
            )
        path, name = self.trial.path / within[0], within[0].as_posix()
        if is_reserved(name) or name != storable(name):
            raise SkellyError(f"{name!r} cannot be a checkpoint's name. Use another.")
        for file in records.files_of(path):
            files.sync(file)
        return path

    def _free_name(self, iteration: int) -> Path:
        """Name the file after its iteration. No name is used again while a record holds it."""
        options = (self.trial.checkpoint(iteration, copy) for copy in itertools.count(1))
        return next(filter(self._is_free, options))

    def _is_free(self, path: Path) -> bool:
        if path.exists():
            return False
        self._records = records.read_records(self.trial, self._records)
        name = path.relative_to(self.trial).as_posix()
        return all(record.path != name for record in self._records)

    def _publish(
        self, file: Path, path: Path, history: RowHistory, **fields: Any
    ) -> CheckpointRecord:
        self._records = records.read_records(self.trial, self._records)
        attempt = self.journal.attempt
        number = 1 + max((r.order[1] for r in self._records if r.attempt == attempt), default=0)
        # Noted now, because pruning may delete the evidence that this iteration is ambiguous.
        fields["follows_other_weights"] = fields.get("follows_other_weights") or any(
            earlier.sha256 != fields["sha256"] or earlier.follows_other_weights
            for earlier in records.in_history(self._records, history)
            if earlier.iteration == fields["iteration"]
        )
        relative = path.relative_to(self.trial).as_posix()
        record = CheckpointRecord(attempt=attempt, number=number, path=relative, **fields)
        try:
            with record.writing(self.trial):
                if file != path:
                    file.rename(path)
                    files.sync(path.parent)
        finally:
            # After an error or Ctrl-C, nothing would say that the file is ours.
            if file != path and not (self.trial.path / record.file).exists():
                files.remove(path)
        self._records.append(record)
        return record

    def link_best(self, current: list[CheckpointRecord], monitors: dict[str, Mode]) -> None:
        """Make `best.ckpt` the best of `current` by the trial's first monitor."""
        best = best_link.due(self.trial, current, monitors)
        if best is None or best == self._linked:
            return
        if best_link.point_at(self.trial, best, may_be_users=self._linked is None):
            self._linked = best


@dataclasses.dataclass
class Save:
    """A checkpoint on its way: it is drafted, sealed and published, perhaps by another thread.

    Attributes:
        fields: Those of its record that are known so far.
        monitors: Its monitor, with the direction.
        path: Where it will be.
        file: Where it is.
    """

    saver: CheckpointSaver
    request: SaveRequest
    fields: dict[str, Any]
    monitors: dict[str, Mode]
    path: Path
    file: Path = dataclasses.field(init=False)

    @contextlib.contextmanager
    def drafting(self) -> Iterator[Path]:
        """Yield the hidden name under which to write it."""
        with self.saver._drafting() as self.file:
            self.file.parent.mkdir(exist_ok=True)
            yield self.file

    def seal(self, digests: Mapping[str, str] | None) -> None:
        """Note what was written, given the hashes that its writers took."""
        self.saver.rows.sync()
        self.fields = self.fields | records.fingerprint(self.file, digests)

    def publish(self) -> None:
        """Make it count, then bring `best.ckpt` up to date and prune."""
        saver, trial, is_registered = self.saver, self.saver.trial, self.file == self.path
        with trial.locked():
            record = trial.read()
            if self.monitors.keys() - record.monitors.keys():
                with trial.updating() as record:
                    record.monitors |= self.monitors
            if not is_registered:
                self._keep_or_change_name()
            history = RowHistory.of(trial, record)
            saver._publish(self.file, self.path, history, registered=is_registered, **self.fields)
            current = records.in_history(saver._records, history)
            saver.link_best(current, record.monitors)
            if (keep_last := self.request.keep_last) is not None:
                doomed = retention.beyond_last(trial, current, record.monitors, keep_last)
                retention.delete(trial, doomed, saver._records)

    def _keep_or_change_name(self) -> None:
        if self.saver._is_free(self.path):
            return
        taken, self.path = self.path, self.saver._free_name(self.request.iteration)
        warn(f"Another save took the name {taken} meanwhile, so this one is {self.path.name}.")

    def warn_if_out_of_step(self) -> None:
        """Compare its number with those of the latest rows, before any more are logged."""
        saver = self.saver
        moment = Moment(*map(self.fields.get, Moment._fields))  # type: ignore[arg-type]
        previous, saver._saved_last = saver._saved_last, moment
        warn_if_out_of_step(
            saver.rows.path, moment, previous, next(iter(self.monitors.values()), None)
        )


def _check_options(state: Any, monitor: Any, mode: Any, keep_last: Any) -> None:
    if not isinstance(state, Mapping | str | os.PathLike):
        raise SkellyError(
            f"A checkpoint is a dict or a path, not a {type(state).__name__}. For example: "
            "save_checkpoint({'model': model, 'optimizer': optimizer}, iteration=epoch)."
        )
    if monitor is not None and not isinstance(monitor, str):
        raise SkellyError(f"monitor must be a metric's name, not {brief(monitor)}.")
    if mode is not None and monitor is None:
        raise SkellyError(
            f"mode={mode!r} has no metric to apply to. Pass monitor= too.", kind="conflict"
        )
    is_count = isinstance(keep_last, numbers.Integral) and not isinstance(keep_last, bool)
    if keep_last is not None and not (is_count and keep_last >= 1):
        raise SkellyError(
            f"keep_last must be 1 or more, not {brief(keep_last)}. Leave it out to keep them all."
        )


def direction(monitor: str, mode: str | None, monitors: dict[str, Mode]) -> Mode:
    """Return which end of a monitor is best, or raise if that is unclear or has changed."""
    earlier = monitors.get(monitor)
    chosen = checked_mode(mode) if mode is not None else earlier or guess_mode(monitor)
    if chosen is None:
        raise SkellyError(
            f"Cannot tell whether {monitor!r} is better high or low. Pass mode='max' or "
            "mode='min'.",
            kind="no_direction",
        )
    if earlier not in (None, chosen):
        raise SkellyError(
            f"This trial monitors {monitor!r} with mode={earlier!r}, so it cannot use "
            f"mode={chosen!r} too. Keep to one mode.",
            kind="conflict",
        )
    warn_if_contrary(monitor, chosen, "save_checkpoint", "pass mode={mode!r} in a new trial")
    return chosen
