"""A study as rows of plain values, which `Project.summary` and the report's CSV both hold."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from skelly.postprocess.catalog import column_names
from skelly.postprocess.statistics.summary import COLUMNS, LEFT_OUT, Configuration

if TYPE_CHECKING:
    from skelly.postprocess.statistics.verdict import Verdict

FURTHER = ("mean", "std", "n")


class SummaryRow(NamedTuple):
    """A configuration in one task."""

    configuration: Configuration
    cells: list[Any]


class SummaryTable(NamedTuple):
    """The task and the grouping columns, the statistics, then those of each further metric.

    Attributes:
        key_count: How many columns come before the statistics.
        counts: The columns that hold counts.
    """

    columns: list[str]
    key_count: int
    counts: set[str]
    rows: list[SummaryRow]


def summary_table(verdicts: Sequence[Verdict], top: int | None = None) -> SummaryTable:
    """Return the first `top` configurations of each task. The first verdict gives their order."""
    first, *also = verdicts
    grouping = first.study.grouping
    keys = [*([grouping.per] if grouping.per else []), *grouping.by]
    further = [f"{each.study.criterion.metric}.{title}" for each in also for title in FURTHER]
    statistics = [*COLUMNS, *further]
    rows = []
    for (_, task), *others in zip(*(each.parts for each in verdicts), strict=True):
        for configuration in task.study.configurations[:top]:
            values = grouping.values(configuration.trials[0], keys)
            cells = [*map(values.get, keys), *configuration.statistics().values()]
            for _, other in others:
                scores = other.study.by_key[configuration.key].scores
                cells += scores.mean, scores.std, scores.n
            rows.append(SummaryRow(configuration, cells))
    columns = [*column_names(keys, statistics, "param.").values(), *statistics]
    return SummaryTable(columns, len(keys), {"n", *LEFT_OUT, *further[2 :: len(FURTHER)]}, rows)
