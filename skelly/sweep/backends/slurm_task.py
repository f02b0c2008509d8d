"""The name by which jobs that an earlier release queued in Slurm unpickle their task."""

from skelly.sweep.backends.slurm.task import Task

__all__ = ["Task"]
