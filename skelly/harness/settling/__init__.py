"""`skelly compare --run`: adding seeds to both sides of a comparison until it is settled.

`command` is the way in, and decides when to stop. `rounds` lists what to run, a `TrialTemplate`
says how a side runs with another seed, and `job` is the process of one added trial.
"""
