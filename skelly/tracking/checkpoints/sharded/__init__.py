"""Checkpoints that several ranks write together, as a folder."""
