"""Moved to `tables`."""

from skelly.postprocess.tables.spreadsheet import cell_text, csv_cell

__all__ = ["cell_text", "csv_cell"]
