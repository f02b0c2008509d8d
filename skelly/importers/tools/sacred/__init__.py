"""Importing from Sacred."""
