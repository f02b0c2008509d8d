"""A run as it is written: which trial it gets, and its history, config and summary there."""
