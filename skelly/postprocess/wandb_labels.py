"""A W&B run's project, group and job type, which are tags, as columns that group trials."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from skelly.index.queries import TrialEntry
from skelly.postprocess.catalog import column_names
from skelly.postprocess.versions import Versions

_KEYS = ["project", "group", "job_type"]


class WandbLabels:
    """The labels of a project's trials. Tags of trials that were no W&B runs mean nothing here.

    Attributes:
        project: The name of that column. A parameter of the same name keeps it.
        columns: Each column that some trial has, with its values by the trials' ids.
    """

    def __init__(
        self, trials: Sequence[TrialEntry], versions: Versions, params: Iterable[str]
    ) -> None:
        names = column_names(_KEYS, params, "trial.")
        self.project = names["project"]
        found: dict[str, dict[str, str]] = {column: {} for column in names.values()}
        for trial in trials:
            for tag in sorted(trial.tags):
                key, _, value = tag.partition("=")
                if value and key in names and versions.maker(trial) == "wandb":
                    own = found[names[key]]
                    own[trial.id] = f"{own[trial.id]}, {value}" if trial.id in own else value
        self.columns = {column: values for column, values in found.items() if values}
        # A seed that `skelly compare` added repeats a trial, even if its launch named a new group.
        for values in self.columns.values():
            for trial in trials:
                if trial.circumstances.like in values:
                    values[trial.id] = values[trial.circumstances.like]
