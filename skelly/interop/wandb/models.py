"""Model artifacts as checkpoints, and which rows each one's metadata names.

A score in the metadata is not enough. Libraries pass the last score that they know, which may be
of earlier weights, and two steps can score the same. In doubt, a checkpoint is tied to no row.
"""

from __future__ import annotations

import contextlib
import filecmp
import itertools
import json
import math
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from skelly.base.messages import warn
from skelly.base.metric_names import (
    Mode,
    guess_mode,
    ranking_candidates,
    split_of,
    warn_if_contrary,
)
from skelly.base.values import decode, is_real, unwrapped
from skelly.folder import journal
from skelly.folder.checkpoints import records
from skelly.folder.checkpoints.records import CheckpointRecord
from skelly.folder.history import RowHistory
from skelly.folder.journal import Row
from skelly.interop.wandb.lightning_file import saved_at
from skelly.tracking.checkpoints.adopting import Adopter
from skelly.tracking.recorder import Recorder

_LIGHTNING_STEP, _TRANSFORMERS_STEP = "trainer/global_step", "train/global_step"
_SAVES_OF_ROOM = 3  # For the library's next save, the copy of that, and all else.
_WEIGHTS = (".safetensors", ".bin")


class _Score(NamedTuple):
    """A row that some weights scored. With a mode, the caller chooses checkpoints by `name`."""

    row: Row
    name: str
    mode: Mode | None


# The rows that some weights scored, or why there are none.
_Found = list[_Score] | Literal["no_score", "other_weights", "several_rows"]


class _Rows:
    """A trial's rows of numbers. Iterating gives the newest first."""

    def __init__(self, recorder: Recorder) -> None:
        recorder.rows.flush(wait=True)
        trial = recorder.trial
        journals = RowHistory.of(trial).journals
        ordered = sorted(journals, key=lambda each: (each == recorder.journal, each))
        self._lines = {p: journals[each] for each in ordered if (p := trial.journal(each)).exists()}
        self.last = next(iter(self), None)

    def __iter__(self) -> Iterator[Row]:
        for path in reversed(self._lines):
            yield from journal.training_rows_backwards(path, self._lines[path])

    def oldest_first(self) -> Iterator[Row]:
        for path, lines in self._lines.items():
            yield from filter(None, itertools.islice(journal.rows_after(path, 0), lines))


class _Claim(NamedTuple):
    """What an artifact says of itself.

    Attributes:
        iteration: Where it was saved, if that is known.
        find: Looks for its rows.
        may_wait: Whether its row may be logged straight after it.
    """

    iteration: int | None
    find: Callable[[_Rows], _Found]
    may_wait: bool = False


class ModelKeeper:
    """Records the models that one process logs."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self._adopter = Adopter(recorder.trial, recorder.journal, recorder.rows)
        self._waiting: list[tuple[CheckpointRecord, _Claim, _Found]] = []
        self._last_row: Row | None = None
        self._own: dict[str, None] = {}  # The checkpoints' paths, oldest first.

    def keep(self, contents: Path, metadata: Mapping[str, Any], config: Any, made_at: float) -> str:
        """Move a file or folder in as a checkpoint, and return its path in the trial.

        Args:
            made_at: When the script began the artifact.
        """
        rows = self.look_again()
        logged_at: list[float] = []
        claim = _claim(contents, metadata, config) or _Claim(
            None, lambda rows: _named_row(rows, metadata, made_at, *logged_at), may_wait=True
        )
        if isinstance(found := claim.find(rows), str):
            last = rows.last["iteration"] if rows.last else 0
            iteration = last if claim.iteration is None else claim.iteration
            record = self._adopter.take(contents, iteration, found)
        else:
            record = self._tie(self._adopter.take(contents, found[0].row["iteration"], None), found)
        if claim.may_wait:
            self._waiting.append((record, claim, found))
        self._leave_room(record)
        logged_at.append(time.time())
        return record.path

    def _leave_room(self, newest: CheckpointRecord) -> None:
        """W&B would have uploaded the old versions. Here they must not fill the disk."""
        trial = self.recorder.trial
        self._own[newest.path] = None
        for path in [path for path in self._own if path != newest.path]:
            if shutil.disk_usage(trial.path).free >= _SAVES_OF_ROOM * newest.size:
                return
            old = {each.name for each in records.current_records(trial) if each.path == path}
            is_waiting = any(record.path == path for record, *_ in self._waiting)
            if not is_waiting and not self._adopter.drop(old):
                del self._own[path]
                warn(
                    f"The disk of {trial.path} is nearly full, so this run's oldest models are "
                    "deleted as new ones come. The best and the latest stay."
                )

    def look_again(self) -> _Rows:
        """Let the rows that came straight after the latest checkpoints decide; return all rows."""
        rows = _Rows(self.recorder)
        if rows.last != self._last_row:
            waiting, self._waiting, self._last_row = self._waiting, [], rows.last
            for record, claim, before in waiting:
                if isinstance(found := claim.find(rows), list) and found != before:
                    self._tie(record, found)
                elif isinstance(found, str) and isinstance(before, list):
                    self._adopter.untie(record, found)
        return rows

    def _tie(self, record: CheckpointRecord, scores: list[_Score]) -> CheckpointRecord:
        known = records.current_records(self.recorder.trial)
        cited = {(r.logged_at, r.monitor) for r in known if r.sha256 == record.sha256}
        for row, name, mode in scores:
            if (row["logged_at"], name) not in cited:
                record = self._adopter.cite(record, row, name, mode)
        return record


def _claim(contents: Path, metadata: Mapping[str, Any], config: Any) -> _Claim | None:
    """Recognise a library's artifact."""
    if {"score", "original_filename"} <= metadata.keys():
        return _of_lightning(contents, metadata)
    if (state := _trainer_state(contents)) and "model/num_parameters" in metadata:
        return _of_transformers(state["global_step"], metadata, config, state)
    if metadata.get("final_model") is not True or config.get("output_dir") is None:
        return None
    if config.get("load_best_model_at_end"):
        return _Claim(None, lambda rows: _of_reloaded_best(rows, contents, metadata, config))
    return _of_transformers(metadata.get(_TRANSFORMERS_STEP), metadata, config, None)


def _value(row: Row, name: str) -> Any:
    return decode(row["values"].get(name))


def _step(row: Row, name: str) -> Any:
    return row["values"].get(name, row["iteration"])


def _of_lightning(file: Path, metadata: Mapping[str, Any]) -> _Claim:
    """The score may be an earlier validation's, so the file's own step has to be the row's."""
    if (moment := saved_at(file)) is None:
        return _Claim(None, lambda rows: "other_weights")
    iteration = max(moment.steps, default=moment.global_step - 1)
    callback = next((v for v in metadata.values() if isinstance(v, Mapping) and "mode" in v), {})
    monitor, is_mid_batch = callback.get("monitor"), moment.is_mid_batch
    if not monitor:
        return _Claim(iteration, lambda rows: "no_score")
    warn_if_contrary(monitor, callback["mode"], "ModelCheckpoint", "give it mode={mode!r}")
    if callback.get("_every_n_train_steps") if is_mid_batch is None else is_mid_batch:
        return _Claim(iteration, lambda rows: "other_weights")

    def scores(rows: _Rows) -> _Found:
        found = [
            _Score(row, name, callback["mode"])
            for row in rows
            if _step(row, _LIGHTNING_STEP) in moment.steps
            for name in row["values"]
            if name == monitor or name.endswith(f"-{monitor}")  # The logger's `prefix`.
            if _value(row, name) == metadata["score"]
            if _value(row, name.removesuffix(monitor) + "epoch") in (None, moment.epoch)
        ]
        return "several_rows" if len(found) > 1 else found or "other_weights"

    # An epoch's mean of a training metric is logged after the epoch's checkpoint.
    return _Claim(iteration, scores, may_wait=True)


def _trainer_state(folder: Path) -> dict[str, Any] | None:
    with contextlib.suppress(OSError, ValueError):
        state = json.loads((folder / "trainer_state.json").read_bytes())
        if isinstance(state, dict) and {"global_step", "log_history"} <= state.keys():
            return state
    return None


def _has_scored(state: Mapping[str, Any], name: str, value: Any) -> bool:
    """Say whether a checkpoint's own history has a score at the checkpoint's step."""
    key, step = name.replace("eval/", "eval_", 1), state["global_step"]
    return any(row.get("step") == step and row.get(key) == value for row in state["log_history"])


def _transformers_monitor(config: Any) -> tuple[str | None, Mode]:
    name = config.get("metric_for_best_model")
    mode: Mode = "max" if config.get("greater_is_better") else "min"
    return name and f"eval/{name.removeprefix('eval_')}", mode


def _of_transformers(
    step: Any, metadata: Mapping[str, Any], config: Any, state: Mapping[str, Any] | None
) -> _Claim:
    """The metadata has the latest of every score. Only those of this very step count."""
    monitor, mode = _transformers_monitor(config)

    def scores(rows: _Rows) -> _Found:
        found = []
        for row in itertools.takewhile(lambda row: _step(row, _TRANSFORMERS_STEP) == step, rows):
            names = [
                name
                for name in row["values"]
                if name.startswith("eval/") and _value(row, name) == metadata.get(name)
                if state is None or _has_scored(state, name, metadata[name])
            ]
            if monitor in names:
                found.append(_Score(row, str(monitor), mode))
            elif name := next(filter(guess_mode, names), None):
                found.append(_Score(row, name, None if monitor else guess_mode(name)))
        is_scored = any(str(name).startswith("eval/") for name in metadata)
        return found[::-1] or ("other_weights" if is_scored else "no_score")

    return _Claim(step if isinstance(step, int) else None, scores)


def _of_reloaded_best(
    rows: _Rows, folder: Path, metadata: Mapping[str, Any], config: Any
) -> _Found:
    """The metadata has the best score even if no checkpoint of it was saved, and so loaded."""
    monitor, mode = _transformers_monitor(config)
    best = metadata.get(f"eval/{config.get('metric_for_best_model')}")
    weights = [f for f in folder.glob("*") if f.suffix in _WEIGHTS and "model" in f.name]
    if monitor is None or best is None or not weights:
        return "no_score"
    for row in reversed([row for row in rows if _value(row, monitor) == best]):
        saved = Path(config.get("output_dir"), f"checkpoint-{_step(row, _TRANSFORMERS_STEP)}")
        if (state := _trainer_state(saved)) and _has_scored(state, monitor, best):
            with contextlib.suppress(OSError):
                if all(filecmp.cmp(file, saved / file.name, shallow=False) for file in weights):
                    return [_Score(row, monitor, mode)]
    return "other_weights"


def _named_row(
    rows: _Rows, metadata: Mapping[str, Any], made_at: float, logged_at: float = math.inf
) -> _Found:
    """Find the one score that a script's own metadata names, up to the first after the artifact.

    There has to be a score: an epoch alone may be counted from 0 here and from 1 there.
    """
    given = {name: unwrapped(value) for name, value in metadata.items() if isinstance(name, str)}
    given = {name: value for name, value in given.items() if is_real(value)}
    if not any(map(guess_mode, given)):
        return "no_score"
    latest: dict[str, Row] = {}
    matches: list[_Score] = []
    for _, together in itertools.groupby(rows.oldest_first(), lambda r: r["iteration"]):
        known = len(latest)
        own = {name: row for row in together for name in given if name in row["values"]}
        latest |= own
        matches = matches if len(latest) == known else []  # They lacked one of the names.
        if not any(map(guess_mode, own)):
            continue
        if all(_value(row, name) == given[name] for name, row in latest.items()):
            name = next(ranking_candidates(own))[0]
            mode = guess_mode(name) if split_of(name) == "validation" else None
            matches.append(_Score(own[name], name, mode))
        if any(row["logged_at"] > logged_at for row in own.values()):
            break
    if len(matches) == 2:
        earlier, later = (match.row["logged_at"] for match in matches)
        # The script logs and then saves, and its next evaluation happened to score the same.
        if later - logged_at > made_at - earlier >= 0:
            del matches[1]
    if not matches:
        return "other_weights" if any(map(guess_mode, latest)) else "no_score"
    return matches if len(matches) == 1 else "several_rows"
