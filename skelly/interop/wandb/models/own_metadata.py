"""Which row the metadata of a script's own model names.

Scripts pass the best score so far, the last one that they know, and epochs that count from 1, and
two epochs can score the same. So only two rows can be the model's: that score's last before it,
with no training since, and its first after it. Only the order of the calls decides, never a clock.
"""

from __future__ import annotations

import dataclasses
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from skelly.base import metric_names
from skelly.base.metric_names import guess_mode, ranking_candidates, split_of
from skelly.base.values import is_real, unwrapped
from skelly.folder.journal import Row
from skelly.interop.wandb.models.claims import Found, RowsSoFar, ScoredRow, value_in

_COUNTER = re.compile(r"(?i)(.*[/.])?_?(global_|current_)?(epoch|step|iter|iteration)")
_SO_FAR = {"best", "max", "min", "highest", "lowest"}


@dataclasses.dataclass
class _Around:
    """One name's rows, as seen from a model.

    Attributes:
        count: How many came before it.
        equal: Those of them that have the metadata's value.
    """

    count: int = 0
    before: Row | None = None
    after: Row | None = None
    equal: list[Row] = dataclasses.field(default_factory=list)


class OwnMetadata:
    """One model's metadata, and what the run's earlier models have shown of the script's habits.

    Args:
        step: W&B's last step that has values.

    Attributes:
        awaited: The scores whose next value could change the answer.
    """

    def __init__(
        self, metadata: Mapping[Any, Any], step: int, earlier: Sequence[OwnMetadata]
    ) -> None:
        given = {name: unwrapped(v) for name, v in metadata.items() if isinstance(name, str)}
        self._scores = list(dict(ranking_candidates(given)))
        self._given = {n: v for n, v in given.items() if is_real(v) or n in self._scores}
        self._counters = list(filter(_COUNTER.fullmatch, self._given))
        self._step, self.awaited = step, set(self._scores)
        self._counts: dict[str, int] = {}
        self._fresh: set[str] = set()
        # What this model shows, once `find` has seen enough.
        self._saves_first: bool | None = None
        self._is_of_first_score = False
        self._placeholders: set[str] = set()
        self._orders = {each._saves_first for each in earlier} - {None}
        self._began_at_first_score = any(each._is_of_first_score for each in earlier)
        self._lagging = {name for each in earlier for name in each._placeholders}

    def find(self, rows: RowsSoFar) -> Found:
        """Look for its row. The first call must come as the model is logged."""
        if not self._scores:
            return "no_score"
        around = self._look(rows)
        logged = [name for name in self._scores if name in around]
        found: Found = "other_weights" if logged else "no_score"
        for name in logged:
            is_usable = name not in self._lagging and is_real(self._given[name])
            if is_usable and (found := self._by_score(name, around, rows)) != "other_weights":
                break
        return found

    def _look(self, rows: RowsSoFar) -> dict[str, _Around]:
        """Return the rows around the model, for each name of the metadata that is logged."""
        around = {name: _Around() for name in self._given}
        for row in rows.oldest_first():
            for name in around.keys() & row["values"].keys():
                if (own := around[name]).count == self._counts.get(name):
                    own.after = own.after or row
                else:
                    own.count, own.before = own.count + 1, row
                    own.equal += [row] * self._has(row, name)
        if not self._counts:
            self._counts = {name: own.count for name, own in around.items()}
            self._fresh = {n for n in self._scores if _is_fresh(around[n].before, n, rows)}
        for name in self._scores:
            if (after := around[name].after) is not None and after not in rows.open:
                self.awaited.discard(name)
            # A script that has a "score" before its first evaluation always passes the last one.
            if after is not None and not around[name].count and not self._has(after, name):
                self._placeholders.add(name)
        return {name: own for name, own in around.items() if own.before or own.after}

    def _by_score(self, name: str, around: dict[str, _Around], rows: RowsSoFar) -> Found:
        own = around[name]
        before, after = own.before, own.after
        self._is_of_first_score |= own.count <= 1 and self._has(before or after, name)
        if before and not (name in self._fresh and self._agrees(before, name, around, rows)):
            before = None
        if after and not self._agrees(after, name, around, rows):
            after = None
        if before and after and (self._orders == {False} or _follows_training(after, name, rows)):
            after = None
        if (row := before or after) is None:
            return "several_rows" if len(own.equal) > 1 else "other_weights"
        saves_first, rivals = row is after, [each for each in own.equal if each is not row]
        if before and (after or self._orders == {True}):
            self._saves_first = None
            return "several_rows"
        if not rivals:
            self._saves_first = saves_first
        # An epoch that counts from 1 names the next row of a plateau.
        elif (saves_first and self._orders != {True}) or not self._singles_out(row, name, rivals):
            return "several_rows"
        return [ScoredRow(row, name, guess_mode(name) if split_of(name) == "validation" else None)]

    def _has(self, row: Row | None, name: str) -> bool:
        given = self._given[name]
        return row is not None and is_real(given) and bool(value_in(row, name) == given)

    def _agrees(self, row: Row, score: str, around: dict[str, _Around], rows: RowsSoFar) -> bool:
        """Say whether nothing in the metadata contradicts a score's row."""
        is_after = row is around[score].after
        for name, value in self._given.items():
            if name in row["values"]:
                agrees = self._has(row, name) or (not is_real(value) and name != score)
            elif name in around and is_real(value):
                may_follow = is_after or name not in self._counters
                agrees = self._has(around[name].before, name)
                agrees |= may_follow and self._has(around[name].after, name)
            elif name not in self._counters or value == row["iteration"]:
                agrees = True
            elif name.lower().endswith("epoch"):
                # An epoch that is one ahead counts from 1, or is the next one and not yet scored.
                own = around[score]
                passed = own.count + is_after - 1
                is_only_score = not passed and not own.after
                from_one = self._began_at_first_score or is_only_score or (is_after and not passed)
                agrees = value in (passed, passed + from_one) or _follows_training(row, score, rows)
            else:
                agrees = value == self._step and not is_after
            if not agrees:
                return False
        return True

    def _singles_out(self, row: Row, score: str, rivals: list[Row]) -> bool:
        """Say whether an epoch or a step tells a row from the others that have its score."""

        def fits(row: Row) -> bool:
            return all(
                row["values"].get(name, row["iteration"]) == self._given[name]
                for name in self._counters
            )

        return fits(row) and not any(map(fits, rivals)) and not _is_so_far(score)


def _is_so_far(name: str) -> bool:
    return not _SO_FAR.isdisjoint(metric_names.words(name))


def _is_fresh(scored: Row | None, score: str, rows: RowsSoFar) -> bool:
    """Say whether all that was logged since a score's last row belongs to that evaluation."""
    if scored is None:
        return False

    def belongs(row: Row) -> bool:
        if row["iteration"] == scored["iteration"] or row["logged_at"] == scored["logged_at"]:
            return True
        shared = filter(_COUNTER.fullmatch, row["values"].keys() & scored["values"].keys())
        stood_still = {row["values"][name] == scored["values"][name] for name in shared}
        return False not in stood_still and all(
            _is_so_far(name)
            or split_of(name) in ("validation", "test")
            or (stood_still and not guess_mode(name))
            for name in row["values"]
        )

    since, again = itertools.tee(itertools.takewhile(lambda row: score not in row["values"], rows))
    return not _repeats(itertools.chain([scored], since)) and all(map(belongs, again))


def _follows_training(scored: Row, score: str, rows: RowsSoFar) -> bool:
    """Say whether several steps were logged between a score and the one before it."""
    earlier = itertools.dropwhile(lambda row: row["logged_at"] >= scored["logged_at"], rows)
    return _repeats(itertools.takewhile(lambda row: score not in row["values"], earlier))


def _repeats(rows: Iterable[Row]) -> bool:
    """Say whether some metric is logged twice, as it is once training has moved on."""
    seen: set[str] = set()
    for row in rows:
        if not seen.isdisjoint(row["values"]):
            return True
        seen.update(itertools.filterfalse(_COUNTER.fullmatch, row["values"]))
    return False
