"""A logger for ignite's engines."""

from __future__ import annotations

import functools
import traceback
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

from skelly.base import files
from skelly.base.extras import require
from skelly.base.messages import warn
from skelly.base.metric_names import Mode, contradicts_name, warn_if_contrary
from skelly.base.text import brief
from skelly.base.values import is_array, is_real
from skelly.errors import SkellyError
from skelly.interop.loggers.media_calls import MediaCalls, has_media
from skelly.interop.loggers.trial_link import TrialLink
from skelly.tracking import ranks
from skelly.tracking.checkpoints.adopting import Pairing

__all__ = ["SkellyLogger"]

_ignite = require("ignite", purpose="This logger", package="pytorch-ignite")


class SkellyLogger(MediaCalls):
    """Records metrics and checkpoints: `SkellyLogger().attach(trainer, val=evaluator)`.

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
        self._link = TrialLink("ignite", project, params, name=name, tags=tags, resume=resume)
        self._trainer: Any = None
        self._checkpoints: Pairing | None = None

    def attach(self, trainer: Any, /, *, every: int = 1, **evaluators: Any) -> SkellyLogger:
        """Follow a trainer, and return the logger.

        Args:
            trainer: The engine that trains. Its iteration is that of every row.
            every: Log the trainer's output at every this many iterations.
            **evaluators: Engines by name. The metric `acc` of `val=evaluator` is `val/acc`.
        """
        for role, engine in [("trainer", trainer), *evaluators.items()]:
            if not isinstance(engine, _ignite.engine.Engine):
                raise SkellyError(
                    f"{role} must be an ignite Engine, not {brief(engine)}. For example: "
                    "attach(trainer, val=evaluator)."
                )
        if type(every) is not int or every < 1:
            raise SkellyError(f"every must be a whole number, 1 or more, not {brief(every)}.")
        if self._trainer is not None:
            raise SkellyError(
                "This logger follows a trainer already. Make one for each trainer.", kind="conflict"
            )
        self._trainer = trainer
        events, saves = _ignite.engine.Events, _ignite.handlers.checkpoint.CheckpointEvents
        trainer.add_event_handler(events.ITERATION_COMPLETED(every=every), self._log_output)
        trainer.add_event_handler(events.EPOCH_COMPLETED, self._log_epoch)
        for name, evaluator in evaluators.items():
            evaluator.add_event_handler(events.COMPLETED, self._log_scores, f"{name}/")
        for prefix, engine in [("", trainer), *((f"{n}/", e) for n, e in evaluators.items())]:
            if not engine.has_registered_events(saves.SAVED_CHECKPOINT):
                engine.register_events(*saves)
            engine.add_event_handler(saves.SAVED_CHECKPOINT, self._take_checkpoint, prefix)
        # A handler of EXCEPTION_RAISED would swallow the exception, and no handler runs last.
        trainer.run = functools.partial(self._run_in_trial, trainer.run)
        return self

    def _run_in_trial(self, run: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if _is_rank_zero() or ranks.is_follower():
            self._checkpoints = self._link.checkpoints(may_guess=False)
            if start := self._trainer.state.iteration:
                self._checkpoints.resumed_from(lambda record: record.iteration == start)
        error = None
        try:
            return run(*args, **kwargs)
        except BaseException as raised:
            error = raised
            raise
        finally:
            if self._checkpoints is not None:
                self._checkpoints.tidy()
            self._checkpoints = None
            self._link.end(error)

    def _log(self, values: Mapping[str, Any]) -> None:
        if values and _is_rank_zero():
            self._link.log(values, self._trainer.state.iteration)

    def _is_writing_rank(self) -> bool:
        return _is_rank_zero()

    def _present_step(self) -> int | None:
        return None if self._trainer is None else int(self._trainer.state.iteration)

    def _log_output(self, trainer: Any) -> None:
        output = trainer.state.output
        named = output if isinstance(output, Mapping) else {"loss": output}
        # An output may hold predictions for the metrics, which are not meant to be logged.
        self._log(
            {name: value for name, value in named.items() if _is_number(value) or has_media(value)}
        )

    def _log_epoch(self, trainer: Any) -> None:
        self._log({**trainer.state.metrics, "epoch": trainer.state.epoch})

    def _log_scores(self, evaluator: Any, prefix: str) -> None:
        scores = {f"{prefix}{name}": value for name, value in evaluator.state.metrics.items()}
        if self._checkpoints is None:
            self._log(scores)
        else:
            self._checkpoints.scored(self._weights(), scores, self._trainer.state.iteration)

    def _weights(self) -> Hashable:
        """Handlers of COMPLETED commonly load the best weights, so nothing is certain there."""
        state = self._trainer.state
        return object() if state.times.get("COMPLETED") else (state.epoch, state.iteration)

    def _take_checkpoint(self, engine: Any, prefix: str) -> None:
        if self._checkpoints is None or not _is_rank_zero():
            return
        save = _running_save()
        folder = getattr(save["self"].save_handler, "dirname", None) if save else None
        if folder is None or save is None:
            warn("Only the checkpoints that a DiskSaver writes are recorded.")
            return
        if save["self"].score_function is not None:
            for name, mode in _monitors(engine.state.metrics, save["priority"]).items():
                self._checkpoints.monitors.setdefault(f"{prefix}{name}", mode)
                sign = -1 if mode == "max" else 1
                remedy = f"negate its score_function, as score_sign={sign} does"
                warn_if_contrary(f"{prefix}{name}", mode, "Checkpoint", remedy)
        file, saver = folder / save["filename"], save["self"].save_handler
        has_finished = type(saver) is _ignite.handlers.DiskSaver and saver.save_on_rank == 0
        if has_finished or self._checkpoints.writes.is_written(file):
            self._checkpoints.saved(self._weights(), file, self._trainer.state.iteration)


def _monitors(metrics: Mapping[str, Any], score: Any) -> dict[str, Mode]:
    """Find the metric behind a score, which ignite maximises, by its value."""
    found: dict[str, Mode] = {
        name: "max" if value == score else "min"
        for name, value in metrics.items()
        if _is_number(value) and value and abs(value) == abs(score)
    }
    # At an accuracy of 0.5, the error has the score's value too.
    return {name: mode for name, mode in found.items() if not contradicts_name(name, mode)} or found


def _running_save() -> dict[str, Any] | None:
    """Return the variables of the `Checkpoint` call in progress: its event names no file."""
    for frame, _ in traceback.walk_stack(None):
        if frame.f_code is _ignite.handlers.Checkpoint.__call__.__code__:
            return dict(frame.f_locals)
    return None


def _is_number(value: Any) -> bool:
    return is_real(value) or (is_array(value) and not value.shape)


def _is_rank_zero() -> bool:
    return bool(_ignite.distributed.get_rank() == 0)
