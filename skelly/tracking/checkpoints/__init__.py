"""Saving, adopting and restoring a trial's checkpoints."""
