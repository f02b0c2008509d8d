"""Any command as a sweep's point: `skelly sweep ... -- COMMAND`.

`sweeping` is the way in, and `placeholders` fills the command in. `job` runs it once and judges how
it ended, while `tracking/assignment.py` makes whatever trial it opens the point's. `repeating` runs
such a trial's command again, and `tidying` settles what only several trials can show.
"""
