"""Saving and restoring a trial's checkpoints, and taking in those of a framework."""
