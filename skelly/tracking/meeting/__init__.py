"""How the ranks of a launch come to share one trial, which rank 0 owns."""
