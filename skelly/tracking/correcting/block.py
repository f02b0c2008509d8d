"""A block that replaces values. They wait in a draft folder, unseen, until it ends cleanly."""

from __future__ import annotations

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import orjson

from skelly.base import files
from skelly.base.messages import warn
from skelly.base.text import brief
from skelly.base.values import RESERVED_NAMES, decode, iteration_number, metric_items, metric_value
from skelly.errors import SkellyError, suggest
from skelly.folder import corrections
from skelly.folder.checkpoints import best_link, records
from skelly.folder.history import RowHistory
from skelly.folder.journal import Journal, Row, media_in, rows_after
from skelly.folder.trial_dir import TrialDir
from skelly.index.cursor import Cursor
from skelly.tracking.background import Repeater
from skelly.tracking.correcting.placing import NewValues, place
from skelly.tracking.evaluating.evaluator import Evaluator, runs_elsewhere
from skelly.tracking.media.value import listed
from skelly.tracking.rows import RowWriter, given_twice, merged

_NAMES_FILE = "names"
_TOUCH_INTERVAL_S = 10.0


def checked_names(replace: Any) -> list[str]:
    """Return the metrics that `replace` names."""
    is_many = isinstance(replace, Iterable) and not isinstance(replace, str | bytes)
    names = list(replace) if is_many else [replace]
    for name in names:
        if not isinstance(name, str) or not name or name in RESERVED_NAMES:
            raise SkellyError(
                f"replace takes the names of metrics, not {brief(name)}. For example: "
                "skelly.reopen(trial_dir, replace=['val_loss'])."
            )
    return list(dict.fromkeys(names))


class Corrector(Evaluator):
    """Writes as `reopen` does, except that the values to replace go to the block's draft folder."""

    def __init__(self, trial: TrialDir, attempt: int, draft: Path) -> None:
        self._draft = draft
        try:
            self._names = frozenset(orjson.loads((draft / _NAMES_FILE).read_bytes()))
        except FileNotFoundError:
            raise _ended(trial) from None
        first = self.first_iteration(trial, attempt)
        super().__init__(trial, Journal.of_guest(attempt, reopened=True), first)
        self.address = f"replacing{draft.name}:{attempt}:{trial}"

    def _open(self, journal: Journal, next_iteration: int) -> None:
        super()._open(journal, next_iteration)
        self._held = RowWriter(self._draft / journal.name, trial=self.trial)
        self.log_row = self._log

    def after_fork(self) -> None:
        """Leave the parent's files to the parent."""
        self._held.abandon()
        super().after_fork()

    def _log(self, values: Any, iteration: Any, named: dict[str, Any]) -> None:
        held, others = {}, {}
        for name, value in metric_items(named if values is None else merged(values, named)):
            if name in held or name in others:
                raise given_twice(name)
            if name in self._names:
                held[name] = value if listed(name, value) is not None else metric_value(name, value)
            else:
                others[name] = value
        if not held:
            self.rows.log(values, iteration, named)
            return
        if iteration is None:
            raise SkellyError(
                f"This block replaces {next(iter(held))!r}, so it must be told which value. Pass "
                "iteration= to metric()."
            )
        if not self._draft.exists():
            raise _ended(self.trial)
        if others:
            self.rows.log(others, iteration, {})
        self._held.log(held, iteration, {})
        if any(listed(name, value) is None for name, value in held.items()):
            self.rows.next_iteration = iteration_number(iteration) + 1
        # The process that ends the block cannot know of rows that wait in this one.
        if not self._held.flush(wait=True) or self._held.lost_rows:
            raise _unwritten(self.trial, "the new values could not be written")

    def save_checkpoint(self, state: Any, iteration: Any, *options: Any) -> Path:
        """Write or register a checkpoint, unless it would be ranked by a value that is to go."""
        if isinstance(monitor := options[0], str) and monitor in self._names:
            raise SkellyError(
                f"monitor={monitor!r} cannot be used in the block that replaces it, as the new "
                "values do not count yet. Save the checkpoint in a later block.",
                kind="conflict",
            )
        return super().save_checkpoint(state, iteration, *options)

    def close(self) -> None:
        """Write what is held back, and refuse further rows."""
        self._held.close()
        super().close()


@contextlib.contextmanager
def replacing(trial: TrialDir, attempt: int, names: list[str]) -> Iterator[Corrector]:
    """Yield the block's recorder, which the caller closes; then store the correction."""
    before, opener = RowHistory.of(trial), os.getpid()
    draft = files.aside(trial.path / "replacing")
    # `skelly gc` takes a draft that has not changed for a while for one that a kill left.
    toucher = Repeater("toucher", _TOUCH_INTERVAL_S, lambda: os.utime(draft / _NAMES_FILE))
    try:
        with _explained(trial):
            draft.mkdir()
            (draft / _NAMES_FILE).write_bytes(orjson.dumps(names))
        toucher.start()
        corrector = Corrector(trial, attempt, draft)
        yield corrector
        if os.getpid() == opener:
            with _explained(trial):
                new, media = _held_in(draft)
                _store(trial, new, media, before.attempt)
            _review(trial, [name for name in names if name not in media], new, corrector.journal)
    finally:
        if os.getpid() == opener:
            toucher.stop()
            with contextlib.suppress(OSError):
                files.remove(draft)


def carry_over(trial: TrialDir, before: RowHistory) -> None:
    """Correct a trial's rows as the ones were that they have superseded, as in a new import."""
    if made := before.corrections:
        new, media = (_values_of(each.values()) for each in (made.entries, made.media_entries))
        _store(trial, new, media, RowHistory.of(trial).attempt)


def _values_of(entries: Iterable[corrections.Entry]) -> NewValues:
    new: dict[str, dict[int, list[Any]]] = defaultdict(dict)
    for entry in entries:
        new[entry.name][entry.iteration] = entry.values
    return new


def _held_in(draft: Path) -> tuple[NewValues, NewValues]:
    """Return the new values, and the new media."""
    (draft / _NAMES_FILE).stat()  # With that gone, some values may be too.
    journals = (path for path in draft.iterdir() if Journal.from_name(path.name))
    rows = [row for path in journals for row in _timed(rows_after(path, 0))]
    new: dict[str, dict[int, list[Any]]] = {}
    media: dict[str, dict[int, list[Any]]] = {}
    for _, row in sorted(rows, key=lambda timed: timed[0]):
        for found, logged in ((new, row["values"]), (media, media_in(row))):
            for name, value in logged.items():
                found.setdefault(name, {}).setdefault(row["iteration"], []).append(value)
    return new, media


def _timed(rows: Iterable[Row | None]) -> Iterator[tuple[float, Row]]:
    """Give each row a time that never steps back."""
    clock = 0.0
    for row in filter(None, rows):
        yield (clock := max(clock, row["logged_at"])), row


def _store(trial: TrialDir, new: NewValues, media: NewValues, attempt: int) -> None:
    if not (new or media):
        return
    history = RowHistory.of(trial)
    # Slow in a long trial, so it is done before locking.
    entries, of_media = place(trial, history, new), place(trial, history, media, of_media=True)
    with trial.locked():
        if {history.attempt, RowHistory.of(trial).attempt} != {attempt}:
            raise SkellyError(
                f"Trial {trial.id} was resumed during the block, so its iterations may stand for "
                "other weights now. Nothing is replaced; run the block again.",
                kind="changed",
            )
        corrections.write(trial, entries, of_media)


def _review(trial: TrialDir, names: list[str], new: NewValues, own: Journal) -> None:
    """Move `best.ckpt`, and tell of whatever the caller would not expect."""
    if new:
        try:
            _follow(trial, new)
        except OSError as error:
            warn(
                f"The values are replaced, but {trial.best_checkpoint} could not be updated: "
                f"{error.strerror}. `skelly check` says what it should hold."
            )
    if not (unused := [name for name in names if name not in new]):
        return
    added = _names_in(trial, [own])
    earlier = _names_in(trial, [journal for journal in trial.journals() if journal != own])
    for name in unused:
        if name in earlier:
            warn(f"The block logged no {name!r}, so trial {trial.id} keeps the values it had.")
            continue
        unknown = f"Neither trial {trial.id} nor the block logged {name!r}."
        if rivals := sorted(added & earlier):
            raise SkellyError(
                f"{unknown} {suggest(name, earlier)} The block's values of {', '.join(rivals)} "
                "were added beside the earlier ones. To replace both, name them in replace= and "
                "run it again.",
                kind="unknown_name",
            )
        warn(f"{unknown} {suggest(name, earlier)}")


def _names_in(trial: TrialDir, journals: list[Journal]) -> set[str]:
    paths = filter(Path.exists, map(trial.journal, journals))
    rows = (row for path in paths for row in rows_after(path, 0) if row)
    return {name for row in rows for name in (*row["values"], *media_in(row))}


def _follow(trial: TrialDir, new: NewValues) -> None:
    if runs_elsewhere(trial):  # No monitor is among them, and `best.ckpt` is the trainer's to move.
        return
    linked = best_link.follow_corrections(trial)
    current = records.current_records(trial)
    for order, (name, mode) in enumerate(trial.read().monitors.items()):
        if name not in new:
            continue
        best = (min if mode == "min" else max)(_numbers(trial, name), key=_value, default=None)
        saved = (r for r in records.ranked(current, name, mode) if (r.iteration, r.value) == best)
        if best is None or any(record.locate(trial) for record in saved):
            continue
        link, instead = trial.best_checkpoint.name, ""
        if linked and order == 0:
            instead = f" {link} holds the best of the others, from iteration {linked.iteration}."
        warn(
            f"The best {name} of trial {trial.id} is now {best[1]:.6g}, at iteration {best[0]}, "
            f"and no monitored checkpoint that is left is known to have scored it.{instead}"
        )
    if any(record.is_named_best and record.monitor in new for record in current):
        warn(f"{trial.best_checkpoint} is the script's own file, so it does not follow the change.")


def _value(point: tuple[int, float]) -> float:
    return point[1]


def _numbers(trial: TrialDir, name: str) -> Iterator[tuple[int, float]]:
    """Yield a metric's corrected numbers with their iterations, leaving out NaN."""
    history, cursor, has_more = RowHistory.of(trial), Cursor(), True
    while has_more:
        rows, has_more = cursor.read(trial, history, closed=True)
        for row in rows:
            value = decode(row["values"].get(name))
            if isinstance(value, int | float) and value == value:
                yield row["iteration"], value


@contextlib.contextmanager
def _explained(trial: TrialDir) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _unwritten(trial, f"{error.filename}: {error.strerror}") from None


def _unwritten(trial: TrialDir, cause: str) -> SkellyError:
    return SkellyError(
        f"Cannot replace values in {trial} ({cause}). The old ones still count. Free some space "
        "or mend the folder's permissions, then run the block again.",
        kind="io",
    )


def _ended(trial: TrialDir) -> SkellyError:
    return SkellyError(
        f"The block that replaces values in trial {trial.id} has ended. Wait for its workers "
        "inside the block.",
        kind="outside_trial",
    )
