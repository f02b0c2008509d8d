"""A floor for reading alone: pandas, given skelly's frame as one Parquet file."""

import pandas as pd

COLUMNS = {"trial_id": "trial", "iteration": "step"}


def frame(project):
    return pd.read_parquet(f"{project}.parquet")
