"""A logger for Lightning, as `lightning.pytorch` or as `pytorch_lightning`."""

from __future__ import annotations

import functools
import importlib.util
import sys
import weakref
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from skelly.base import files
from skelly.base.extras import require
from skelly.base.messages import only_warning, warn
from skelly.base.metric_names import warn_if_contrary
from skelly.folder.checkpoints.records import digest
from skelly.interop.loggers.media_calls import MediaCalls, has_media
from skelly.interop.loggers.shards import has_every_shard
from skelly.interop.loggers.trial_link import TrialLink
from skelly.interop.tensorboard import BorrowedWriter, SummaryWriter
from skelly.tracking import ranks
from skelly.tracking.checkpoints.adopting import Pairing

__all__ = ["SkellyLogger"]

_AFTER_THE_LAST_BATCH = ("on_train_epoch_end", "on_train_end", "on_fit_end")
_PACKAGES = ("lightning.pytorch", "pytorch_lightning")


def _package() -> Any:
    found = [name for name in _PACKAGES if sys.modules.get(name)] or [
        name for name in _PACKAGES if importlib.util.find_spec(name.partition(".")[0])
    ]
    return require([*found, _PACKAGES[0]][0], purpose="This logger")


_lightning = _package()
_Logger: Any = _lightning.loggers.Logger


class SkellyLogger(MediaCalls, _Logger):  # type: ignore[misc]
    """Records a Trainer's parameters, metrics and checkpoints: `Trainer(logger=SkellyLogger())`.

    Inside a running trial it writes to that one. Otherwise it starts its own, with these
    arguments, which are those of `skelly.trial`.
    """

    def __init__(
        self,
        project: files.StrPath | None = None,
        params: object = None,
        *,
        name: str | None = None,
        tags: Iterable[str] | str = (),
        resume: files.StrPath | None = None,
    ) -> None:
        super().__init__()
        for package in filter(None, map(sys.modules.get, _PACKAGES)):
            if not isinstance(self, package.loggers.Logger):
                package.loggers.Logger.register(SkellyLogger)
        self._link = TrialLink("lightning", project, params, name=name, tags=tags, resume=resume)
        self._trainer: Any = None  # A weak reference, as the Trainer holds this logger.
        self._checkpoints: Pairing | None = None
        self._is_fitting = False

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_trainer": None, "_checkpoints": None}

    @property
    def name(self) -> str:
        """Empty, so that Lightning saves in `checkpoints/` right under `save_dir`."""
        return ""

    @property
    def version(self) -> str:
        """Empty, like `name`."""
        return ""

    @property
    def save_dir(self) -> str | None:
        """The trial's directory on rank 0, which Lightning tells the other ranks."""
        return str(self._link.dir) if _is_rank_zero() else None

    log_dir = root_dir = save_dir

    @property
    def experiment(self) -> SummaryWriter:
        """A `SummaryWriter` for this trial. Lightning asks for it first, which starts the trial."""
        is_setting_up = sys._getframe(1).f_code.co_name == "_call_setup_hook"
        if is_setting_up and (_is_rank_zero() or ranks.is_follower()):
            self._link.open()
        return BorrowedWriter(self._link if _is_rank_zero() else None)

    def log_graph(self, model: Any, input_array: Any = None) -> None:
        """Meet the Trainer: no other call to a logger leads to it."""
        trainer = getattr(model, "_trainer", None)
        if trainer is None or not _is_rank_zero():
            return
        self._link.open()
        self._trainer, self._is_fitting = weakref.ref(trainer), trainer.state.fn == "fit"
        if not self._is_fitting:
            return
        self._checkpoints = self._link.checkpoints()
        for callback in trainer.checkpoint_callbacks:
            if getattr(callback, "monitor", None):
                self._checkpoints.monitors.setdefault(callback.monitor, callback.mode)
        _check_directions(trainer)
        if trainer.ckpt_path and (loaded := Path(trainer.ckpt_path)).exists():
            sha256 = functools.cache(lambda: digest(loaded))
            self._checkpoints.resumed_from(lambda record: record.sha256 == sha256())

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """Record parameters."""
        if _is_rank_zero():
            self._link.add_params(params)

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        """Log a row at Lightning's step."""
        if not _is_rank_zero():
            return
        trainer, checkpoints = self._trainer and self._trainer(), self._checkpoints
        if metrics and all(map(has_media, metrics.values())):
            self._link.log(metrics, self._present_step() if step is None else step)
            return
        if trainer:
            metrics = _with_dtensors(trainer, metrics)
        if (
            trainer
            and checkpoints
            and step is not None
            and _are_scores(trainer, metrics, checkpoints)
        ):
            checkpoints.scored(_weights(trainer), metrics, step)
        else:
            self._link.log(metrics, step)

    def _is_writing_rank(self) -> bool:
        return _is_rank_zero()

    def _present_step(self) -> int | None:
        """Return the step at which Lightning would log a number from the running hook."""
        if not (trainer := self._trainer and self._trainer()):
            return None
        step: int = trainer.fit_loop.epoch_loop._batches_that_stepped
        hook = trainer.lightning_module._current_fx_name
        return max(step - 1, 0) if hook in _AFTER_THE_LAST_BATCH else step

    def after_save_checkpoint(self, checkpoint_callback: Any) -> None:
        """Take in the checkpoint that a `ModelCheckpoint` has just written."""
        trainer = self._trainer and self._trainer()
        file = checkpoint_callback._last_checkpoint_saved
        if trainer is None or self._checkpoints is None:
            warn("Checkpoints are recorded only with Trainer(enable_autolog_hparams=True).")
        elif "://" in str(file):
            warn(
                f"Checkpoints such as {file} are not local files, and are not recorded.", key="url"
            )
        elif _wait_until_written(trainer.strategy, file, self._checkpoints) and has_every_shard(
            file
        ):
            self._checkpoints.saved(_weights(trainer), file, trainer.global_step - 1)

    def finalize(self, status: str) -> None:
        """End the logger's own trial. A later `fit` or `test` goes on with it."""
        # With "finished", Slurm is about to requeue the job, and training goes on until then.
        if status == "finished" or not (_is_rank_zero() or self._link.is_open):
            return
        if self._checkpoints is not None:
            self._checkpoints.tidy()
        error = None
        if status == "failed":
            error = sys.exc_info()[1] or RuntimeError("Lightning reported a failure.")
            with only_warning():
                self._link.open()  # A spawned rank 0 does not live to record its own failure.
        self._link.end(error, keep_status=self._trainer is not None and not self._is_fitting)
        self._trainer = self._checkpoints = None


def _is_rank_zero() -> bool:
    return bool(_lightning.utilities.rank_zero_only.rank == 0)


def _check_directions(trainer: Any) -> None:
    """Each of these takes the lowest value for the best, unless it is told otherwise."""
    callbacks = [*trainer.checkpoint_callbacks, *trainer.early_stopping_callbacks]
    choosers = [(each, getattr(each, "monitor", None)) for each in callbacks]
    choosers += [(config.scheduler, config.monitor) for config in trainer.lr_scheduler_configs]
    for chooser, monitor in choosers:
        if monitor and (mode := getattr(chooser, "mode", None)) in ("min", "max"):
            warn_if_contrary(monitor, mode, type(chooser).__name__, "give it mode={mode!r}")


def _wait_until_written(strategy: Any, file: str, checkpoints: Pairing) -> bool:
    """Wait for `AsyncCheckpointIO`, and say whether the file now holds what was just saved."""
    plugins = [module.plugins.io for module in map(sys.modules.get, _PACKAGES) if module]
    known = [kind for each in plugins for kind in (each.AsyncCheckpointIO, each.TorchCheckpointIO)]
    io, is_lightnings = strategy.checkpoint_io, type(strategy).__module__.startswith(_PACKAGES)
    while io is not None:
        is_async = any(isinstance(io, each.AsyncCheckpointIO) for each in plugins)
        if is_async and (executor := getattr(io, "_executor", None)):
            executor.submit(int).result()  # Its one thread works in order.
            if getattr(io, "_error", None):  # Lightning raises it at the next save, or the end.
                return False
        is_lightnings &= type(io) in known
        io = getattr(io, "checkpoint_io", None)
    return is_lightnings or checkpoints.writes.is_written(file)


def _with_dtensors(trainer: Any, metrics: Mapping[str, Any]) -> dict[str, Any]:
    """Put back each DTensor that Lightning has read, since it may have read only a part."""
    logged = trainer._logger_connector._logged_metrics
    return {
        name: logged[name] if _is_local_part(logged.get(name), value) else value
        for name, value in metrics.items()
    }


def _is_local_part(tensor: Any, value: Any) -> bool:
    if not hasattr(tensor, "placements") or not isinstance(value, float | int):
        return False
    return bool(tensor.to_local().reshape(-1).tolist() == [value])


def _weights(trainer: Any) -> tuple[int, int]:
    """Batch norm changes with every batch, even one that only accumulates gradients."""
    return trainer.global_step, trainer.fit_loop.total_batch_idx


def _are_scores(trainer: Any, metrics: Mapping[str, Any], checkpoints: Pairing) -> bool:
    """Tell the row that sums up a validation, or a monitored epoch, from that of one batch."""
    is_between_batches = trainer._logger_connector._first_loop_iter is None
    is_monitored = not checkpoints.monitors.keys().isdisjoint(metrics)
    return is_between_batches and (trainer.validating or is_monitored)
