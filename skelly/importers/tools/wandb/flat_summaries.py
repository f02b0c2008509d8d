"""A table with a row for each run, which does not say which columns are settings."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from skelly.base.messages import warn
from skelly.base.metric_names import is_setting
from skelly.base.text import first_few, words_of
from skelly.base.values import value_key
from skelly.importers.runs import SourceRow, SourceRun

_COUNTERS = frozenset({"epoch", "step", "iter", "iteration", "correct"})
_REACHED = frozenset({"train", "trainer", "global", "best", "last", "final", "stopped", "n", "num"})


def as_summaries(runs: Sequence[SourceRun]) -> Iterator[SourceRun]:
    """Yield a table's runs, marked so that a later download of it finds their trials."""
    names = Counter(run.name for run in runs)
    for run in runs:
        run.is_summary = True
        run.mark = run.name if names[run.name] == 1 and not run.own_id else None
        yield run


def move_counters(runs: Sequence[SourceRun]) -> None:
    """Make metrics of the parameters such as `best_epoch`, which would keep seeds apart.

    They stay if nothing else tells two runs apart, since `--epoch 10` is a setting.
    """
    numeric = {x: None for run in runs for x, v in run.params.items() if type(v) in (int, float)}
    counters = list(filter(_is_counter, numeric))
    if _count_kinds(runs, counters) < _count_kinds(runs, []):
        counters = []
    for run in runs:
        if reached := {name: run.params.pop(name) for name in counters if name in run.params}:
            row = next(iter(run.rows()), (0, None, {}))
            assert isinstance(row, tuple)
            rows: list[SourceRow] = [(row[0], row[1], row[2] | reached)]
            run.rows = rows.copy
    doubtful = [
        name
        for name in numeric
        if name not in counters and (_is_counter(name) or not is_setting(name))
        if len({value_key(run.params.get(name)) for run in runs}) > max(2, len(runs) / 2)
    ]
    if doubtful:
        warn(
            f"{runs[0].origin} does not say which columns are settings. These differ between most "
            f"runs, and were taken for parameters: {first_few(doubtful, 5)}. If one is a result, "
            f"seeds are not grouped until you report with --ignore, as in --ignore {doubtful[0]}."
        )


def _is_counter(name: str) -> bool:
    """Recognise `trainer/global_step`, but not `warmup_step` or `max_iter`."""
    *before, last = words_of(name) or [""]
    return last in _COUNTERS and _REACHED.issuperset(before)


def _count_kinds(runs: Sequence[SourceRun], without: list[str]) -> int:
    def kind(params: dict[str, Any]) -> Hashable:
        own = (name for name in params if name not in without and not name.startswith("wandb."))
        return frozenset((name, value_key(params[name])) for name in own)

    return len({kind(run.params) for run in runs})
