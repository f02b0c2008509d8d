"""Saying whether a rerun reproduced its trial."""

from __future__ import annotations

from collections.abc import Iterator

from skelly.base.metric_names import is_surely_timing, is_timing, may_be_timing
from skelly.base.text import brief, counted, printable
from skelly.postprocess.stored_trial import StoredTrial
from skelly.postprocess.trial_diff import (
    Difference,
    MetricDiff,
    differences,
    environment_differences,
)

_MAX_LISTED = 5


def verdict_lines(old: StoredTrial, new: StoredTrial, comparison: MetricDiff) -> list[str]:
    """Return the verdict, followed by whatever may explain it."""
    lines = [*_verdict(old, new, comparison), *_history(old, is_match=not comparison.partings)]
    if comparison.ignored:
        lines.append(f"Ignored, and different: {', '.join(comparison.ignored)}")
    if reopened := comparison.reopened:
        lines.append(f"Added by skelly.reopen, and not compared: {', '.join(reopened)}")
    if corrected := comparison.corrected:
        lines.append(f"Corrected since, and compared as first logged: {', '.join(corrected)}")
    if unsure := [each.name for each in comparison.partings if may_be_timing(each.name)]:
        lines.append(f"If these measure the machine, name them with --ignore: {', '.join(unsure)}")
    params = differences(old.params, new.params)
    lines += _listed("Parameters that differ", params)
    if changed := environment_differences(old.provenance, new.provenance):
        lines += _listed("The environment differs", changed)
    elif comparison.partings and not params:
        lines.append(
            "Nothing recorded of the environment differs. Look for changed data, a random "
            "generator without a seed, or an operation that is not deterministic."
        )
    return [printable(line) for line in lines]


def _verdict(old: StoredTrial, new: StoredTrial, comparison: MetricDiff) -> Iterator[str]:
    if not comparison.partings:
        # What is left out on a guess from its name, such as `survival_time`, may be a result.
        is_guess = any(is_timing(n) and not is_surely_timing(n) for n in comparison.ignored)
        subject = "The other metrics" if is_guess else "The metrics"
        yield f"{subject} match: {counted(comparison.equal, 'value')} of {old.id}, in {new.id}."
        return
    yield f"The metrics differ between {old.id} and its rerun {new.id}. They first part at:"
    for name, iteration, *values in comparison.partings[:_MAX_LISTED]:
        was, now = ("not logged" if value is None else brief(value) for value in values)
        yield f"  {name}, iteration {iteration}: was {was}, now {now}"
    if unlisted := comparison.partings[_MAX_LISTED:]:
        yield f"  and later in {counted(len(unlisted), 'other metric')}"


def _history(old: StoredTrial, *, is_match: bool) -> Iterator[str]:
    if old.status != "completed":
        yield f"The original is {old.status}, so only the rows that it logged are compared."
    if len(old.attempts) > 1 and not is_match:
        changed = sorted({name for attempt in old.attempts for name in attempt["changed_params"]})
        if changed:
            yield f"The original changed {', '.join(changed)} midway; the rerun began with those."
        else:
            yield "The original was resumed. State that its checkpoints leave out would show here."


def _listed(title: str, found: list[Difference]) -> Iterator[str]:
    if found:
        yield f"{title}:"
    for name, *values in found:
        was, now = ("not set" if value is None else brief(value) for value in values)
        yield f"  {name}: was {was}, now {now}"
