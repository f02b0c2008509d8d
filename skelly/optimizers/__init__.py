"""Optimizers by name, LARS, and learning-rate schedules."""

from skelly.base import extras as _extras

with _extras.needing_torch("skelly.optimizers"):
    from skelly.optimizers.catalog import add_optimizer, build_optimizer
    from skelly.optimizers.lars import LARS
    from skelly.optimizers.schedules import cosine_schedule, polynomial_schedule

__all__ = ["LARS", "add_optimizer", "build_optimizer", "cosine_schedule", "polynomial_schedule"]


def __dir__() -> list[str]:
    return __all__
