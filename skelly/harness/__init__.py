"""Running a function as a trial, with values from flags and config files."""
