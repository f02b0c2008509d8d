"""A script as a sweep: its axes, its points and the job that each trial is given."""
