"""The writing side: a trial's life, its rows, checkpoints and artifacts."""
