"""Rows and trials as tables: their columns' names and types, DataFrames, Parquet and CSV cells."""
