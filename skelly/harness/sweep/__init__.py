"""A script as a sweep: its axes, its flags and the job that each trial is given."""
