"""A callback for the `Trainer` of Hugging Face's transformers."""

from __future__ import annotations

import contextlib
import json
import traceback
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from skelly.base import files
from skelly.base.extras import require
from skelly.base.messages import warn
from skelly.base.metric_names import warn_if_contrary
from skelly.interop.loggers.media_calls import MediaCalls, has_media
from skelly.interop.loggers.shards import has_every_shard
from skelly.interop.loggers.trial_link import TrialLink
from skelly.tracking import ranks
from skelly.tracking.checkpoints.adopting import Pairing

__all__ = ["SkellyCallback"]

_Callback: Any = require("transformers", purpose="This callback").TrainerCallback
# Places and labels would make equal configurations look different, and label maps are long.
_NOT_PARAMS = frozenset(
    {"output_dir", "logging_dir", "run_name", "resume_from_checkpoint", "id2label", "label2id"}
)
_ADDED_TO_EVERY_ROW = {"epoch", "num_input_tokens_seen", "train_runtime", "train_tokens_per_second"}
_BESIDE_WEIGHTS = ("optimizer", "scheduler", "scaler", "rng_state", "training_args", "tokenizer")


class SkellyCallback(MediaCalls, _Callback):  # type: ignore[misc]
    """Records parameters, metrics and checkpoints: `Trainer(callbacks=[SkellyCallback()])`.

    Inside a running trial it writes to that one. Otherwise each `train()` starts its own, with
    these arguments, which are those of `skelly.trial`.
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
        self._name = name
        self._link = TrialLink(
            "huggingface", project, params, name=name, tags=tags, resume=resume, must_end=True
        )
        self._checkpoints: Pairing | None = None
        self._has_trained = False
        self._state: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_checkpoints": None, "_state": None}

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        """Start or join the trial."""
        self._link.end_abandoned()
        if self._has_trained:
            self._link.renew()
        self._has_trained = True
        if not self._begin(args, state, kwargs.get("model")):
            return
        self._checkpoints = self._link.checkpoints()
        if monitor := args.metric_for_best_model:
            monitor = monitor if monitor.startswith("eval_") else f"eval_{monitor}"
            mode = self._checkpoints.monitors[monitor] = "max" if args.greater_is_better else "min"
            remedy = f"give TrainingArguments greater_is_better={not args.greater_is_better}"
            warn_if_contrary(monitor, mode, "The Trainer", remedy)
        if state.global_step:
            self._checkpoints.resumed_from(lambda record: record.iteration == state.global_step)

    def _begin(self, args: Any, state: Any, model: Any) -> bool:
        self._state = state
        self._link.name = self._name or state.trial_name or args.run_name
        if state.is_world_process_zero or ranks.is_follower():
            self._link.open()
        if state.is_world_process_zero:
            self._link.add_params(_params(args, state, model))
        return bool(state.is_world_process_zero)

    def on_log(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        """Log a row at `global_step`."""
        logs = kwargs.get("logs") or {}
        values = dict(logs)
        # The Trainer writes its history as JSON into each checkpoint, and scripts so save scores.
        for kept in (logs, *state.log_history[-1:]):
            for name in [name for name, value in kept.items() if has_media(value)]:
                del kept[name]
        if len(logs) < len(values) and logs.keys() <= _ADDED_TO_EVERY_ROW:
            values = {name: value for name, value in values.items() if name not in logs}
        self._log(args, state, values, kwargs.get("model"))

    def _is_writing_rank(self) -> bool:
        if self._state is None:
            return not ranks.is_follower()
        return bool(self._state.is_world_process_zero)

    def _log_media(self, key: str, step: int | None, make: Callable[[], object]) -> None:
        super()._log_media(key, step, make)
        if not self._has_trained:
            self._link.end()  # No training may follow.

    def _present_step(self) -> int | None:
        return None if self._state is None else int(self._state.global_step)

    def on_predict(self, args: Any, state: Any, control: Any, metrics: Any, **kwargs: Any) -> None:
        """Log the scores of `predict()`, which the Trainer itself does not."""
        self._log(args, state, metrics or {}, kwargs.get("model"))

    def _log(self, args: Any, state: Any, values: Mapping[str, Any], model: Any) -> None:
        if self._has_trained:
            if state.is_world_process_zero:
                self._link.log(values, state.global_step)
            return
        if self._begin(args, state, model):
            self._link.log(values, state.global_step)
        self._link.end()  # No training may follow.

    def on_evaluate(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        """Note that the row just logged scores the weights of this step."""
        if self._checkpoints is not None and _is_inside_train():
            self._checkpoints.last_row_scored(state.global_step)

    def on_save(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        """Take in the checkpoint that the Trainer has just written."""
        if self._checkpoints is None:
            return
        folder = _checkpoint_folder(Path(args.output_dir), state)
        if folder is None:
            warn(
                f"Checkpoints in {args.output_dir} are not this run's, and are not recorded. Give "
                "each run an output_dir of its own, such as skelly.trial_dir() / 'output'."
            )
        elif self._checkpoints.writes.is_written(folder, _is_weights) and has_every_shard(folder):
            # Other ranks may still be adding files, which would make it look changed since.
            is_shared = args.world_size > 1
            self._checkpoints.saved(state.global_step, folder, state.global_step, copy=is_shared)

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        """End the callback's own trial. Later evaluations are added to it."""
        if self._checkpoints is not None:
            self._checkpoints.tidy()
        self._checkpoints = None
        self._link.end()


def _is_inside_train() -> bool:
    """No event says that `train()` raised, after which a script may evaluate other weights."""
    return any(
        frame.f_code.co_name == "_inner_training_loop" for frame, _ in traceback.walk_stack(None)
    )


def _params(args: Any, state: Any, model: Any) -> dict[str, Any]:
    config: Any = getattr(model, "config", None)
    settings = config.to_diff_dict() if hasattr(config, "to_diff_dict") else {}
    given = {**args.to_dict(), **(state.trial_params or {})}
    given |= {f"model.{name}": value for name, value in settings.items()}
    return {k: v for k, v in given.items() if k.removeprefix("model.") not in _NOT_PARAMS}


def _checkpoint_folder(output_dir: Path, state: Any) -> Path | None:
    """A search saves in a folder per run, which it does not tell. The saved state shows whose."""
    name = f"checkpoint-{state.global_step}"
    folders = output_dir.glob(f"*/{name}") if state.is_hyper_param_search else [output_dir / name]
    ours = _signature(state.trial_params, state.log_history)
    for folder in folders:
        with contextlib.suppress(OSError, KeyError, ValueError):
            saved = json.loads((folder / "trainer_state.json").read_bytes())
            if _signature(saved["trial_params"], saved["log_history"]) == ours:
                return folder
    return None


def _is_weights(file: Path) -> bool:
    """The Trainer writes its own files at once, even if a subclass saves the model later."""
    return file.suffix != ".json" and not file.name.startswith(_BESIDE_WEIGHTS)


def _signature(trial_params: object, log_history: list[Any]) -> str:
    return json.dumps([trial_params, log_history[-3:]], sort_keys=True, default=str)
