"""`wandb.integration.sb3`. Stable-Baselines3's metrics arrive by `sync_tensorboard`."""

from __future__ import annotations

import importlib
import os
from typing import Any

from skelly.base.messages import warn
from skelly.base.signatures import signature_of
from skelly.interop.wandb import boards
from skelly.interop.wandb.errors import UsageError
from skelly.interop.wandb.integration import open_run

_BaseCallback: Any = importlib.import_module("stable_baselines3.common.callbacks").BaseCallback

# Arguments of an algorithm that are no hyper-parameters.
_NOT_SETTINGS = ("policy", "env", "tensorboard_log", "verbose", "device")


class WandbCallback(_BaseCallback):  # type: ignore[misc]
    """Records an algorithm's hyper-parameters, and on request its gradients and the model.

    Args:
        model_save_path: The folder for `model.zip`, of which the trial keeps a copy.
        model_save_freq: Save every so many steps, and not only at the end.
        gradient_save_freq: How often to log what `log` names, as for `watch`.
    """

    def __init__(
        self,
        verbose: int = 0,
        model_save_path: str | os.PathLike[str] | None = None,
        model_save_freq: int = 0,
        gradient_save_freq: int = 0,
        log: str | None = "all",
    ) -> None:
        super().__init__(verbose)
        open_run("WandbCallback")
        self.model_save_path, self.model_save_freq = model_save_path, model_save_freq
        self.gradient_save_freq, self.log = gradient_save_freq, log
        if model_save_path is not None:
            os.makedirs(model_save_path, exist_ok=True)
            self.path = os.path.join(model_save_path, "model.zip")
        elif model_save_freq:
            raise UsageError("model_save_freq needs a model_save_path to save to.")

    def _init_callback(self) -> None:
        run = open_run("WandbCallback")
        run.config.setdefaults(_settings_of(self.model))
        if self.gradient_save_freq > 0:
            run.watch(self.model.policy, log=self.log, log_freq=self.gradient_save_freq)
        if not run.disabled and not boards.has_writer(run):
            warn(
                "The trial gets none of Stable-Baselines3's metrics. They need both "
                "wandb.init(sync_tensorboard=True) and the algorithm's tensorboard_log."
            )

    def _on_step(self) -> bool:
        if self.model_save_freq > 0 and self.n_calls % self.model_save_freq == 0:
            self.save_model()
        return True

    def _on_training_end(self) -> None:
        if self.model_save_path is not None:
            self.save_model()

    def save_model(self) -> None:
        """Save the model. It is no checkpoint: the rewards so far were earned by other weights."""
        self.model.save(self.path)
        open_run("WandbCallback").save(self.path, base_path=self.model_save_path, policy="now")


def _settings_of(model: Any) -> dict[str, Any]:
    """Only what its constructors take: its clocks and buffers would keep seeds from pooling."""
    state = vars(model)
    taken = {name for kind in type(model).__mro__[:-1] for name in _arguments_of(kind)}
    settings = {name: state[name] for name in sorted(taken - {*_NOT_SETTINGS}) if name in state}
    named = {"algo": type(model).__name__, "policy_class": model.policy_class.__name__}
    return named | settings | {"_total_timesteps": model._total_timesteps}


def _arguments_of(kind: type) -> list[str]:
    return list(signature_of(kind.__init__).parameters)  # type: ignore[misc]
