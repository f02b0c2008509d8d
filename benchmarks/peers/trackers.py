"""Who is measured, and on how much.

Each has a file in adapters/ with:

- `run(project, number, train)`: start trial `number`, call `train(log)`, and close the trial.
  `log(step, row)` logs a dict of values.
- `frame(project)`: every value, in the DataFrame that comes most cheaply. Its columns are
  `trial`, `step` and either one per metric or `name` and `value`, once renamed by `COLUMNS`.
- `best(project)`: the number of the trial with the lowest `loss`, and that loss.
- Optionally `run_in_bulk(project, number, rows)`, to fill a project sooner, and `recover(project)`,
  if a killed trial cannot be read without.
"""

from dataclasses import dataclass

ROWS = 50_000
TRIALS = 100
ROWS_PER_TRIAL = 2_000
KILLED_ROWS = 3_000
STEPS = 4_000
SLOW = {"rows": 2_000, "trials": 4, "steps": 1_000}
SLOWEST = {"rows": 300, "trials": 4, "steps": 200, "killed_rows": 300}


@dataclass(frozen=True)
class Tracker:
    """A contender. The slow ones are given less work, and the table marks their figures."""

    name: str
    label: str
    requirements: tuple[str, ...] = ()
    rows: int = ROWS
    trials: int = TRIALS
    killed_rows: int = KILLED_ROWS
    steps: int = STEPS

    @property
    def is_peer(self) -> bool:
        return bool(self.requirements)

    @property
    def is_slow(self) -> bool:
        return self.trials < TRIALS


SKELLY = Tracker("skelly", "**skelly**")
JSON_FLOOR = Tracker("json_floor", "*Floor: `json.dumps` and a write*")
PARQUET = Tracker("parquet", "*Floor: pandas, one Parquet file*")
TRACKIO = Tracker("trackio", "Trackio", ("trackio==0.47.0", "pandas"))
TRACKERS = (
    SKELLY,
    JSON_FLOOR,
    Tracker(
        "sqlite_floor", "*Floor: SQLite, a commit per row*", rows=20_000, trials=20, steps=1_000
    ),
    TRACKIO,
    Tracker("sacred", "Sacred, files", ("sacred==0.8.7", "setuptools<81", "pandas")),
    Tracker("wandb", "W&B, offline", ("wandb==0.32.0", "pandas"), **SLOW),
    Tracker(
        "tensorboardx",
        "tensorboardX, read by tbparse",
        ("tensorboardX==2.6.5", "tbparse==0.0.9"),
        **SLOW,
    ),
    Tracker("aim", "Aim", ("aim==3.29.1", "pandas"), **SLOW),
    Tracker("mlflow", "MLflow, SQLite", ("mlflow==3.18.2",), **SLOWEST),
)
