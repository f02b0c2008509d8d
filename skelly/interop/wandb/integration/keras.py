"""`wandb.integration.keras`, for Keras on any back end."""

from __future__ import annotations

import importlib
import os
from typing import Any

from skelly.base.messages import warn
from skelly.interop.wandb.artifact import Artifact
from skelly.interop.wandb.errors import UsageError
from skelly.interop.wandb.integration import open_run

_callbacks = importlib.import_module("keras").callbacks
_Callback: Any = _callbacks.Callback
_ModelCheckpoint: Any = _callbacks.ModelCheckpoint


class WandbMetricsLogger(_Callback):  # type: ignore[misc]
    """Logs each epoch's metrics as `epoch/NAME`, and on request batches' as `batch/NAME`.

    Args:
        log_freq: "epoch", "batch", or a number of batches.
        initial_global_step: Has no effect, as the optimizer knows its own learning rate.
    """

    def __init__(self, log_freq: str | int = "epoch", initial_global_step: int = 0) -> None:
        super().__init__()
        every = {"epoch": 0, "batch": 1}.get(str(log_freq), log_freq)
        if not isinstance(every, int):
            raise UsageError(f"log_freq is 'epoch', 'batch' or a number, and not {log_freq!r}.")
        self._every, self._batches = every, 0
        run = open_run("WandbMetricsLogger")
        run.define_metric("epoch/*", step_metric="epoch/epoch")
        if every:
            run.define_metric("batch/*", step_metric="batch/batch_step")

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        self._log("epoch", {**(logs or {}), "epoch": epoch})

    def on_train_batch_end(self, batch: int, logs: dict[str, Any] | None = None) -> None:
        if self._every and batch % self._every == 0:
            self._log("batch", {**(logs or {}), "batch_step": self._batches})
            self._batches += self._every

    def _log(self, prefix: str, values: dict[str, Any]) -> None:
        rate = getattr(self.model.optimizer, "learning_rate", None)
        if hasattr(rate, "shape"):  # In Keras 2, a schedule stays a schedule.
            values["learning_rate"] = float(rate)  # type: ignore[arg-type]
        row = {f"{prefix}/{name}": value for name, value in values.items()}
        open_run("WandbMetricsLogger").log(row)


class WandbModelCheckpoint(_ModelCheckpoint):  # type: ignore[misc]
    """Keras's `ModelCheckpoint`, each of whose files the trial keeps as a checkpoint."""

    def _save_model(self, epoch: int, batch: int | None, logs: dict[str, Any] | None) -> None:
        path = self._get_file_path(epoch, batch, logs or {})
        before = _written_at(path)
        super()._save_model(epoch=epoch, batch=batch, logs=logs)
        if _written_at(path) == before:  # With `save_best_only`, most calls save nothing.
            return
        run = open_run("WandbModelCheckpoint")
        # Only at an epoch's end do the logs hold scores of these very weights.
        row = {**(logs or {}), "epoch": epoch} if batch is None else {}
        metadata = {f"epoch/{name}": value for name, value in row.items()}
        artifact = Artifact(f"run_{run.id}_model", "model", metadata=metadata)
        (artifact.add_dir if os.path.isdir(path) else artifact.add_file)(path)
        run.log_artifact(artifact)


class WandbCallback(_Callback):  # type: ignore[misc]
    """W&B's older callback, which logs each epoch's metrics under their own names."""

    def __init__(self, *args: Any, save_model: bool = True, **options: Any) -> None:
        super().__init__()
        open_run("WandbCallback")
        if save_model or any(options.get(name) for name in options if name.startswith("log_")):
            warn("Keras's WandbCallback logs only metrics. Keep models with WandbModelCheckpoint.")

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        open_run("WandbCallback").log({"epoch": epoch, **(logs or {})})


def _written_at(path: str) -> int | None:
    return os.stat(path).st_mtime_ns if os.path.exists(path) else None
