"""Moved to `tables`."""

from skelly.postprocess.tables.parquet import save_project

__all__ = ["save_project"]
