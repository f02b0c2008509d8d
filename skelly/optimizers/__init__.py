"""Optimizers by name, LARS, and learning-rate schedules."""

from skelly.optimizers.catalog import add_optimizer, build_optimizer
from skelly.optimizers.lars import LARS
from skelly.optimizers.schedules import polynomial_schedule

__all__ = ["LARS", "add_optimizer", "build_optimizer", "polynomial_schedule"]
