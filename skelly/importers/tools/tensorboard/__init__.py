"""Importing from TensorBoard."""
