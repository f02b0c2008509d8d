"""Importing from Ray Tune."""
