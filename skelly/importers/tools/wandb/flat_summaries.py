"""A table with a row for each run, which does not say which columns are settings."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from skelly.base.messages import warn
from skelly.base.metric_names import is_setting
from skelly.base.text import first_few
from skelly.base.values import Value, value_key
from skelly.importers.runs import SourceRun

# As a rule these say how far a run came, but a script may have a flag `--epoch`.
_EITHER = ("epoch", "step", "iter", "iteration")


def as_summaries(runs: Sequence[SourceRun]) -> Iterator[SourceRun]:
    """Yield a table's runs, marked so that a later download of it finds their trials."""
    names = Counter(run.name for run in runs)
    for run in runs:
        run.is_summary = True
        run.mark = run.name if names[run.name] == 1 and not run.own_id else None
        yield run


def _summary_of(run: SourceRun) -> dict[str, Value]:
    return next((row[2] for row in run.rows() if isinstance(row, tuple)), {})


def check_settings(runs: Sequence[SourceRun]) -> None:
    """Keep apart the runs that only an `epoch` may tell apart, and warn of doubtful parameters."""
    rows = list(map(_summary_of, runs))
    kinds = [value_key({k: x for k, x in run.params.items() if k[:6] != "wandb."}) for run in runs]
    for name in _EITHER:
        pairs = {(kind, value_key(row.get(name))) for kind, row in zip(kinds, rows, strict=True)}
        if len(pairs) > len(set(kinds)) and not any(f"{name}s" in run.params for run in runs):
            for run, row in zip(runs, rows, strict=True):
                run.params |= {name: row.pop(name)} if name in row and len(row) > 1 else {}
    numeric = {x: None for run in runs for x, v in run.params.items() if type(v) in (int, float)}
    doubtful = [
        name
        for name in numeric
        if not is_setting(name)
        if len({value_key(run.params.get(name)) for run in runs}) > max(2, len(runs) / 2)
    ]
    if doubtful:
        warn(
            f"{runs[0].origin} does not say which columns are settings. These differ between most "
            f"runs, and were taken for parameters: {first_few(doubtful, 5)}. If one is a result, "
            f"seeds are not grouped until you report with --ignore, as in --ignore {doubtful[0]}."
        )
