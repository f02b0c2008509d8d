"""What a study shows, in plain words."""

from __future__ import annotations

import functools
from collections import Counter
from typing import Any

from skelly.base.text import brief
from skelly.folder.identity import value_keys
from skelly.postprocess.statistics.importance import importance
from skelly.postprocess.statistics.significance import ALPHA, Contest, contest
from skelly.postprocess.statistics.summary import LEFT_OUT, Configuration, Study

_MAX_NAMED_PARAMS = 4


class Verdict:
    """The conclusions that a study supports."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.scored = [each for each in study.configurations if each.runs]

    @functools.cached_property
    def contest(self) -> Contest | None:
        """The test of the leader, if there are enough seeds for one."""
        return contest(self.study) if self.scored else None

    @property
    def has_winner(self) -> bool:
        """Whether the leader is ahead of every other configuration by more than noise."""
        found = self.contest
        return bool(found and found.p_value < ALPHA and found.tested == len(self.scored) - 1)

    @functools.cached_property
    def importance(self) -> dict[str, float]:
        """The share of the variance that each parameter explains, if more than chance."""
        return importance(self.study)

    def document(self, top: int | None = None) -> dict[str, Any]:
        """Return everything as plain values, with the first `top` configurations."""
        return {
            "at": self.study.criterion.at,
            "by": self.study.by,
            "sentence": self.sentence,
            "winner": self.scored[0].params if self.has_winner else None,
            "p_value": self.contest and self.contest.p_value,
            "left_out": self.left_out,
            "configurations": [
                {"params": each.params} | each.statistics()
                for each in self.study.configurations[:top]
            ],
            "importance": [{"name": n, "share": share} for n, share in self.importance.items()],
        }

    @property
    def sentence(self) -> str:
        """Whether the leader can be told apart from the others."""
        criterion = self.study.criterion
        if not self.scored:
            return f"No completed trial has a value for the {criterion}: nothing to compare."
        leader = self.scored[0]
        if all(each.evidence.n == 1 for each in self.scored):
            subject = "a difference" if self.scored[1:] else "this result"
            return (
                f"With one seed per configuration, skelly cannot tell how much of {subject} is "
                "noise. Run several values of a `seed` parameter, as `skelly sweep --seeds 5` does."
            )
        if len(self.scored) == 1:
            claim = (
                f"Only one configuration has a score, so there is nothing to compare: its "
                f"{criterion} is {_score(leader)} over {leader.evidence.n} seeds."
            )
            return " ".join([claim, *self._caveats(leader)])
        lead = f"{self._label(leader)} leads on the {criterion}, with {_score(leader)}"
        if criterion.at_mode:
            lead = (
                f"{self._label(leader)} is chosen by {criterion.at}. Its {criterion.metric} there "
                f"is {_score(leader)}"
            )
        if self.contest is None:
            who = "it has" if leader.evidence.n == 1 else "the others have"
            claim = f"{lead}, but {who} one seed, so skelly cannot tell whether that is noise."
        else:
            claim = self._tested(lead, self.contest)
        return " ".join([claim, *self._caveats(leader)])

    def _tested(self, lead: str, found: Contest) -> str:
        count, rival = len(self.scored), found.closest
        p_value = "p < 0.001" if found.p_value < 0.001 else f"p = {found.p_value:.2g}"
        test = f"{p_value}, allowing for {count:,} configurations"
        versus = f"{self._label(rival)} at {_score(rival)}"
        if self.has_winner:
            return f"{lead}, and beats every other by more than noise ({test}). Closest: {versus}."
        if found.p_value < ALPHA:
            return (
                f"{lead}, and beats all that have several seeds ({test}). Another "
                f"{count - 1 - found.tested:,} had one seed, so there skelly cannot tell."
            )
        text = f"No clear winner: {lead}, but cannot be told apart from {versus} ({test})."
        if self._is_outscored_by(rival):
            text = f"No clear winner: {lead}, which is no better than {versus}."
        if found.clearly_behind:
            text += f" It is clearly ahead of {found.clearly_behind:,} of the {count - 1:,} others."
        if self.scored[0].evidence.std == rival.evidence.std == 0:
            text += " Neither score changes with the seed, so their noise cannot be measured."
        return text

    def _label(self, configuration: Configuration) -> str:
        pairs = [
            f"{name}={value:.6g}" if isinstance(value, float) else f"{name}={brief(value, 30)}"
            for name, value in configuration.params.items()
            if name in self._telling_params
        ]
        return _listed(pairs) or "the configuration without those parameters"

    @functools.cached_property
    def _telling_params(self) -> set[str]:
        """Leave out parameters that only follow another, as LARS's eta follows the optimizer."""
        groupings: dict[tuple[int, ...], str] = {}
        for name in self.study.by:
            levels: dict[object, int] = {}
            values = value_keys([each.params.get(name) for each in self.study.configurations])
            grouping = tuple(levels.setdefault(value, len(levels)) for value in values)
            # Sampled values are all distinct, which does not make one follow another.
            groupings.setdefault(
                grouping if len(levels) < len(grouping) else (-len(groupings),), name
            )
        return set(groupings.values())

    def _is_outscored_by(self, rival: Configuration) -> bool:
        lead = (self.scored[0].scores.mean or 0) - (rival.scores.mean or 0)
        return lead > 0 if self.study.criterion.mode == "min" else lead < 0

    def _caveats(self, leader: Configuration) -> list[str]:
        caveats = []
        if lost := leader.left_out["diverged"] + leader.left_out["failed"]:
            caveats.append(f"The leader's mean omits {lost:,} that diverged or failed.")
        if mixed := self.study.pooled:
            caveats.append(f"Each group averages over {_listed(mixed)}.")
        return caveats

    @property
    def left_out(self) -> str | None:
        """Which trials are not in the means as a result of their own, if any."""
        study = self.study
        counts: Counter[str] = Counter()
        for each in study.configurations:
            counts.update(each.left_out)
        words = {"missing": f"without a value for the {study.criterion}"}
        parts = [f"{counts[r]:,} {words.get(r, r)}" for r in LEFT_OUT if counts[r]]
        notes = [f"Trials left out of the means: {', '.join(parts)}."] if parts else []
        if study.diverged_later:
            notes.append(f"Counted, although they diverged later: {study.diverged_later:,}.")
        if study.repeats:
            notes.append(f"Repeats of a seed, averaged with it and not in n: {study.repeats:,}.")
        return " ".join(notes) or None


def _score(configuration: Configuration) -> str:
    scores = configuration.scores
    return f"{scores.mean:.4g}" + ("" if scores.std is None else f" ± {scores.std:.2g}")


def _listed(items: list[str]) -> str:
    return ", ".join(items[:_MAX_NAMED_PARAMS] + ["..."] * (len(items) > _MAX_NAMED_PARAMS))
