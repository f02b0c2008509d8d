"""Sweeps: many trials of one script, on local processes, Ray or Slurm."""
