"""`skelly compare --run`: adding seeds to both sides of a comparison until it is settled.

`command` is the way in. `rounds` decides what to run and when to stop, a `TrialTemplate` says how a
side runs with another seed, and `job` is the process of one added trial.
"""
