"""Importing from Weights & Biases."""
