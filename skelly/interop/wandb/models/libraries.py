"""Which rows the models of Lightning and Transformers scored.

They pass the last score that they know, which may be of earlier weights, so the files are checked.
"""

from __future__ import annotations

import contextlib
import filecmp
import itertools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from skelly.base.metric_names import Mode, guess_mode, warn_if_contrary
from skelly.folder.journal import Row
from skelly.interop.wandb.models.claims import Found, ModelClaim, RowsSoFar, ScoredRow, value_in
from skelly.interop.wandb.models.lightning_file import saved_at

_LIGHTNING_STEP, _TRANSFORMERS_STEP = "trainer/global_step", "train/global_step"
_WEIGHTS = (".safetensors", ".bin")


def claim_of(contents: Path, metadata: Mapping[str, Any], config: Any) -> ModelClaim | None:
    """Recognise a library's artifact."""
    if {"score", "original_filename"} <= metadata.keys():
        return _of_lightning(contents, metadata)
    if (state := _trainer_state(contents)) and "model/num_parameters" in metadata:
        return _of_transformers(state["global_step"], metadata, config, state)
    if metadata.get("final_model") is not True or config.get("output_dir") is None:
        return None
    if config.get("load_best_model_at_end"):
        return ModelClaim(None, lambda rows: _of_reloaded_best(rows, contents, metadata, config))
    return _of_transformers(metadata.get(_TRANSFORMERS_STEP), metadata, config, None)


def _step(row: Row, name: str) -> Any:
    return row["values"].get(name, row["iteration"])


def _of_lightning(file: Path, metadata: Mapping[str, Any]) -> ModelClaim:
    """The score may be an earlier validation's, so the file's own step has to be the row's."""
    if (moment := saved_at(file)) is None:
        return ModelClaim(None, lambda rows: "other_weights")
    iteration = max(moment.steps, default=moment.global_step - 1)
    callback = next((v for v in metadata.values() if isinstance(v, Mapping) and "mode" in v), {})
    monitor, is_mid_batch = callback.get("monitor"), moment.is_mid_batch
    if not monitor:
        return ModelClaim(iteration, lambda rows: "no_score")
    warn_if_contrary(monitor, callback["mode"], "ModelCheckpoint", "give it mode={mode!r}")
    if callback.get("_every_n_train_steps") if is_mid_batch is None else is_mid_batch:
        return ModelClaim(iteration, lambda rows: "other_weights")

    def scores(rows: RowsSoFar) -> Found:
        found = [
            ScoredRow(row, name, callback["mode"])
            for row in rows
            if _step(row, _LIGHTNING_STEP) in moment.steps
            for name in row["values"]
            if name == monitor or name.endswith(f"-{monitor}")  # The logger's `prefix`.
            if value_in(row, name) == metadata["score"]
            if value_in(row, name.removesuffix(monitor) + "epoch") in (None, moment.epoch)
        ]
        return "several_rows" if len(found) > 1 else found or "other_weights"

    # An epoch's mean of a training metric is logged after the epoch's checkpoint.
    return ModelClaim(iteration, scores, may_wait=True)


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
) -> ModelClaim:
    """The metadata has the latest of every score. Only those of this very step count."""
    monitor, mode = _transformers_monitor(config)

    def scores(rows: RowsSoFar) -> Found:
        found = []
        for row in itertools.takewhile(lambda row: _step(row, _TRANSFORMERS_STEP) == step, rows):
            names = [
                name
                for name in row["values"]
                if name.startswith("eval/") and value_in(row, name) == metadata.get(name)
                if state is None or _has_scored(state, name, metadata[name])
            ]
            if monitor in names:
                found.append(ScoredRow(row, str(monitor), mode))
            elif name := next(filter(guess_mode, names), None):
                found.append(ScoredRow(row, name, None if monitor else guess_mode(name)))
        is_scored = any(str(name).startswith("eval/") for name in metadata)
        return found[::-1] or ("other_weights" if is_scored else "no_score")

    return ModelClaim(step if isinstance(step, int) else None, scores)


def _of_reloaded_best(
    rows: RowsSoFar, folder: Path, metadata: Mapping[str, Any], config: Any
) -> Found:
    """The metadata has the best score even if no checkpoint of it was saved, and so loaded."""
    monitor, mode = _transformers_monitor(config)
    best = metadata.get(f"eval/{config.get('metric_for_best_model')}")
    weights = [f for f in folder.glob("*") if f.suffix in _WEIGHTS and "model" in f.name]
    if monitor is None or best is None or not weights:
        return "no_score"
    for row in reversed([row for row in rows if value_in(row, monitor) == best]):
        saved = Path(config.get("output_dir"), f"checkpoint-{_step(row, _TRANSFORMERS_STEP)}")
        if (state := _trainer_state(saved)) and _has_scored(state, monitor, best):
            with contextlib.suppress(OSError):
                if all(filecmp.cmp(file, saved / file.name, shallow=False) for file in weights):
                    return [ScoredRow(row, monitor, mode)]
    return "other_weights"
