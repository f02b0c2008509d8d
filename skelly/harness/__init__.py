"""Running a function as a trial, with values from flags and config files.

`execution` and `decorator` are the ways in. A `Program` turns a command line into a `TrialPlan`,
and `plan` runs that. The flags that every script gets are in `flags/harness_flags.py`.
"""
