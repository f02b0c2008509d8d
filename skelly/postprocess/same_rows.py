"""Whether two trials gave the same rows, timings aside, at a cost that does not grow with them.

`trial_diff` reads every value, to say where two trials part. A report cannot afford that.
"""

from __future__ import annotations

from collections.abc import Collection

from skelly.base.metric_names import is_timing
from skelly.index.queries import Reader
from skelly.index.series import Summary

_VALUES_COMPARED = 1000


class RowMatcher:
    """Compares each metric's count, exact sum, extremes and their iterations, and last values.

    Args:
        judged: The metrics that are asked about, which count even if they are timings.
    """

    def __init__(self, reader: Reader, judged: Collection[str] = ()) -> None:
        self._reader = reader
        self._summaries: dict[str, dict[str, Summary]] = {}
        self._timings = dict.fromkeys(judged, False)

    def metrics(self, trial_id: str) -> dict[str, Summary]:
        """Return the summaries of a trial's metrics that are no timings."""
        if trial_id not in self._summaries:
            logged = self._reader.trial_summaries(trial_id)
            self._timings |= {name: is_timing(name) for name in logged.keys() - self._timings}
            self._summaries[trial_id] = {n: s for n, s in logged.items() if not self._timings[n]}
        return self._summaries[trial_id]

    def signature(self, trial_id: str, names: Collection[str] | None = None) -> str:
        """Return text that trials with the same rows share, or "" for a trial with none."""
        summaries = self.metrics(trial_id)
        parts = [_outline(summaries[name]) for name in sorted(names or summaries)]
        return repr(parts) if parts else ""

    def match(self, one: str, other: str) -> bool:
        """Say whether two trials agree in all that the one with fewer metrics logged."""
        fewer, more = sorted(map(self.metrics, (one, other)), key=len)
        if not fewer or not fewer.keys() <= more.keys():
            return False
        if self.signature(one, fewer) != self.signature(other, fewer):
            return False
        return all(self._ending(fewer[name]) == self._ending(more[name]) for name in fewer)

    def _ending(self, summary: Summary) -> str:
        return repr(self._reader.last_values(summary.id, _VALUES_COMPARED))  # So NaN is NaN.


def _outline(summary: Summary) -> tuple[object, ...]:
    extremes = [(each.value, each.iteration) for each in (summary.low, summary.high) if each]
    return summary.name, summary.numbers, summary.total, summary.last, extremes
