"""Moved to `tables`."""

from skelly.postprocess.tables.columns import exact_array

__all__ = ["exact_array"]
