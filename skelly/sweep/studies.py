"""Optuna's studies, in memory and silent."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import optuna


def new_study(
    *, seed: int = 0, tpe: bool = False, pruner: optuna.pruners.BasePruner | None = None
) -> optuna.Study:
    """Return a study that minimises. The sweep has a display of its own, so Optuna's log is off."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = (
        # The caller draws the first samples itself.
        optuna.samplers.TPESampler(seed=seed, n_startup_trials=1, constant_liar=True)
        if tpe
        else optuna.samplers.RandomSampler(seed=seed)
    )
    return optuna.create_study(direction="minimize", sampler=sampler, pruner=pruner)
