"""What a W&B run's labels, keys, config and summary are called in a trial.

The stand-in and the importer both ask here, so that they hold the same values.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from skelly.base.params import flatten_params
from skelly.base.values import MAX_NESTING, RESERVED_NAMES, same
from skelly.folder.identity import MACHINE_PARAMS, is_output
from skelly.folder.record import Record

TOOL = "W&B"
SUMMARY_PREFIX = "summary/"

_LABELS = ("project=", "group=", "job_type=")
_BOOKKEEPING = frozenset({"_step", "_runtime", "_timestamp", "_wandb"})
_AGGREGATES = frozenset({"min", "max", "mean", "last", "first", "best"})


def tags_of(
    project: str | None = None,
    group: str | None = None,
    job_type: str | None = None,
    tags: Iterable[object] | str | None = None,
) -> list[str]:
    """Return a trial's tags: the run's own, then `project=…`, `group=…` and `job_type=…`."""
    own = [tags] if isinstance(tags, str) else map(str, tags or ())
    labels = {"project": project, "group": group, "job_type": job_type}
    return list(dict.fromkeys([*own, *(f"{k}={v}" for k, v in labels.items() if v)]))


def own_tags(tags: Iterable[str]) -> list[str]:
    """Return those of a trial's tags that were the run's own."""
    return [tag for tag in tags if not tag.startswith(_LABELS)]


def flat_items(values: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield a row's values by name, with nested keys joined by `.`, and without W&B's own.

    A name that skelly reserves gains a `_`. An object that W&B stored for media stays whole.
    """
    for key, value in values.items():
        name = f"{prefix}{key}"
        if name in _BOOKKEEPING or value is None:
            continue
        is_nested = type(value) is not float and isinstance(value, Mapping)
        if is_nested and "_type" not in value and prefix.count(".") < MAX_NESTING:
            yield from flat_items(value, f"{name}.")
        else:
            yield metric_name(name), value


def metric_name(key: str) -> str:
    """Return the name under which a flat key is stored, as `define_metric` must know it too."""
    return f"{key}_" if key in RESERVED_NAMES else key


def params_of(config: Mapping[Any, Any]) -> dict[str, Any]:
    """Return a config's parameters, flat and not yet masked."""
    return flatten_params({key: value for key, value in config.items() if key != "_wandb"})


def lasting(params: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out the parameters that a job may be given anew each time that it is started."""
    return {
        name: value
        for name, value in params.items()
        if not (tells_where_to_resume(name) or is_output(name) or name in MACHINE_PARAMS)
    }


def tells_where_to_resume(name: str) -> bool:
    """Recognise a parameter such as `resume_from_checkpoint`."""
    last = name.rpartition(".")[2]
    return "resume" in last.split("_") or last in ("ckpt_path", "start_epoch", "start_step")


def summary_row(summary: Mapping[str, Any], last: Mapping[str, Any]) -> dict[str, Any]:
    """Return what a summary adds to the history.

    A value that takes a logged metric's name is no point of its curve, and is stored as
    `summary/NAME`.

    Args:
        summary: As `flat_items` gives it.
        last: The last value of each name in the history.
    """
    row = {}
    for name, value in summary.items():
        logged, _, ending = name.rpartition(".")
        if name not in last:
            if not (ending in _AGGREGATES and logged in last):
                row[name] = value
        elif not same(value, last[name]):
            row[SUMMARY_PREFIX + name] = value
    return row


def run_id_of(record: Record) -> str | None:
    """Return the W&B id of a trial that the stand-in wrote, or that was imported from W&B."""
    imported = record.launch.imported or {}
    found = record.wandb.get("id") or (imported.get("tool") == TOOL and imported.get("own_id"))
    return found if isinstance(found, str) else None
