"""Importing from Lightning."""
