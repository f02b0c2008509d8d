"""What a study shows, in plain words."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

from skelly.base.text import counted, first_few
from skelly.folder.identity import value_keys
from skelly.postprocess.statistics import caveats, foreign
from skelly.postprocess.statistics.caveats import Caveat
from skelly.postprocess.statistics.importance import Importance, importance
from skelly.postprocess.statistics.sequential import ALPHA, MIN_PAIRS
from skelly.postprocess.statistics.significance import Contest, Lead, chance_of_tie, contest
from skelly.postprocess.statistics.summary import LEFT_OUT, Configuration, Study

VerdictKind = Literal["winner", "no_clear_winner", "unfair", "too_few_seeds", "alone", "no_score"]

_DIGITS, _MOST_DIGITS = 4, 12


class Verdict:
    """The conclusions that a study supports.

    Args:
        tasks: How many tasks are judged side by side, any of which could win by chance.
        of_peaks: Whether the parameters' shares are of each trial's best value.
    """

    def __init__(self, study: Study, *, tasks: int = 1, of_peaks: bool = False) -> None:
        self.study, self.scored = study, study.scored
        self._tasks, self._of_peaks = tasks, of_peaks

    @property
    def parts(self) -> Sequence[tuple[Any, Verdict]]:
        """Each task's value and verdict, whose scores are not scaled. Without `per`, this one."""
        return [(None, self)]

    @functools.cached_property
    def contest(self) -> Contest | None:
        """The test of the leader, if there are enough seeds for one."""
        return contest(self.study)

    @property
    def p_value(self) -> float | None:
        """Of the claim that the leader beats every other that has several seeds."""
        return self._p_value(self.contest.closest) if self.contest else None

    def _p_value(self, lead: Lead) -> float:
        return min(1.0, lead.p_value * self._tasks)

    @functools.cached_property
    def kind(self) -> VerdictKind:
        """The verdict in a word."""
        if len(self.scored) < 2:
            return "alone" if self.scored else "no_score"
        if any(caveat.blocks for caveat in self.caveats):
            return "unfair"
        if self.contest and self._p_value(self.contest.closest) >= ALPHA:
            return "no_clear_winner"
        is_tested = self.contest and len(self.contest.leads) == len(self.scored) - 1
        return self._passed() if is_tested else "too_few_seeds"

    def _passed(self) -> VerdictKind:
        """Return the kind of a leader that has passed every test here."""
        return "winner"

    @property
    def has_winner(self) -> bool:
        """Whether the leader is fairly ahead of every other configuration, by more than noise."""
        return self.kind == "winner"

    @functools.cached_property
    def tied(self) -> set[Configuration]:
        """The leader, and those that cannot be told from it. Empty if none fairly leads."""
        if self.kind == "unfair" or self.study.criterion.mode is None:
            return set()
        leads = self.contest.leads if self.contest else []
        return set(self.scored) - {lead.rival for lead in leads if self._p_value(lead) < ALPHA}

    @functools.cached_property
    def caveats(self) -> list[Caveat]:
        """The reservations, those that rule out a winner first."""
        if not self.scored:
            return []
        study, leads = self.study, self.contest.leads if self.contest else []
        is_paired = bool(leads) and all(lead.test != "unpaired" for lead in leads)
        has_rivals = len(self.scored) > 1
        leader = "The leader" if has_rivals else "It"
        found = [
            *caveats.coverage(study, self.label, is_paired=is_paired),
            *foreign.of_study(study),
            *caveats.losses(self.scored[0], leader, may_win=has_rivals),
            *self._own_caveats(),
        ]
        if self.contest:
            found += self._of_test(self.contest.closest)
        return sorted(found, key=lambda caveat: not caveat.blocks)

    def _of_test(self, closest: Lead) -> list[Caveat]:
        leader, rival = self.scored[0], closest.rival
        sides = {each: self.label(each) for each in (leader, rival) if self.study.grouping.deaf}
        found = list(caveats.seeds_ignored(self.study, sides))
        if not found and chance_of_tie(leader, rival):
            found.append(caveats.CONSTANT)
        told = len(leader.lost | leader.killed | leader.unscored)  # These have their own caveats.
        most = max(leader.evidence.n, rival.evidence.n - told)
        if closest.test != "unpaired" and closest.n < most:
            text = f"The test uses only {counted(closest.n, 'paired seed')}, and the means use all."
            found.append(Caveat("unpaired", text))
        return found

    def _own_caveats(self) -> list[Caveat]:
        # A task leaves what holds for all tasks to the verdict over them.
        is_task = self.study.grouping.per is not None
        return [
            *([] if is_task else caveats.of_grouping(self.study)),
            *caveats.of_trials(self.study),
        ]

    @functools.cached_property
    def importance(self) -> Importance:
        """The share of the variance that each parameter explains, if more than chance."""
        return importance(self.study, of_peaks=self._of_peaks)

    def document(self, top: int | None = None) -> dict[str, Any]:
        """Return everything as plain values, with the first `top` configurations."""
        study, grouping = self.study, self.study.grouping
        winner = self.scored[0] if self.has_winner else None
        credited = winner and self.params(winner).items()
        shares, sample = self.importance
        return {
            "at": study.criterion.at,
            "by": grouping.by,
            "kind": self.kind,
            "sentence": self.sentence,
            "winner": winner and {k: v for k, v in credited or () if k not in grouping.confounded},
            "code": winner and study.code(winner),
            "p_value": self.p_value,
            "test": self.contest and self.contest.closest.test,
            "caveats": [caveat._asdict() for caveat in self.caveats],
            "left_out": self.left_out,
            "configurations": list(map(self._row, study.configurations[:top])),
            "importance": [{"name": name, "share": share} for name, share in shares.items()],
            "importance_sample": sample,
        }

    def _row(self, configuration: Configuration) -> dict[str, Any]:
        values, labels = self.study.values(configuration), self.study.grouping.labels
        return {
            "params": self.params(configuration),
            **{key: values[column] for key, column in labels._asdict().items() if column in values},
            "code": self.study.code(configuration),
            **configuration.statistics(),
            "tied": configuration in self.tied,
        }

    def params(self, configuration: Configuration) -> dict[str, Any]:
        """Return a configuration's values of the grouping columns that are parameters."""
        values, labels = self.study.values(configuration), self.study.grouping.labels
        return {name: value for name, value in values.items() if name not in labels}

    @property
    def sentence(self) -> str:
        """Whether the leader can be told apart from the others, and with what reservations."""
        return " ".join([self.claim, *(caveat.text for caveat in self.caveats)])

    @property
    def claim(self) -> str:
        """The sentence without its caveats."""
        criterion = self.study.criterion
        if not self.scored:
            return f"No completed trial has a value for the {criterion}: nothing to compare."
        leader = self.scored[0]
        if self.kind == "unfair":
            return "No winner: the comparison is not fair."
        if all(each.evidence.n == 1 for each in self.scored):
            subject = "a difference" if self.scored[1:] else "this result"
            runs = f"{counted(len(self.scored), 'run')} with no recorded parameters or seed"
            is_bare = not any(each.trials[0].params for each in self.scored)
            text = (
                f"With {runs if is_bare else 'one seed per configuration'}, skelly cannot tell how "
                f"much of {subject} is noise."
            )
            if any(caveat.kind == "run_names" for caveat in self.caveats):
                return text
            return (
                f"{text} Run several values of a `seed` parameter, as `skelly sweep --seeds 5` "
                "does."
            )
        if len(self.scored) == 1:
            return (
                f"Only one configuration has a score, so there is nothing to compare: its "
                f"{criterion} is {_score(leader)} over {counted(leader.evidence.n, leader.unit)}."
            )
        if self.contest is None:
            who = "it has" if leader.evidence.n == 1 else "the others have"
            return (
                f"{self._lead()}, but {who} one seed, so skelly cannot tell whether that is noise."
            )
        return self._tested(self._lead(), self.contest)

    def _lead(self) -> str:
        criterion, leader = self.study.criterion, self.scored[0]
        if criterion.at_mode:
            return (
                f"{self.label(leader)} is chosen by {criterion.at}. Its {criterion.metric} there "
                f"is {_score(leader)}"
            )
        return f"{self.label(leader)} leads on the {criterion}, with {_score(leader)}"

    def _tested(self, lead: str, found: Contest) -> str:
        others, rival = len(self.scored) - 1, found.closest.rival
        test = self._test_text(found.closest)
        versus = f"{self.label(rival)} at {_score(rival)}"
        if self.has_winner:
            return f"{lead}, and beats every other by more than noise ({test}). Closest: {versus}."
        if self.kind == "too_few_seeds":
            return (
                f"{lead}, and beats all that have several seeds ({test}). Another "
                f"{others - len(found.leads):,} had one seed, so there skelly cannot tell."
            )
        text = f"No clear winner: {lead}, but cannot be told apart from {versus} ({test})."
        if self._is_outscored_by(rival):
            text = f"No clear winner: {lead}, which is no better than {versus}."
        if found.closest.n < MIN_PAIRS and found.closest.test == "unpaired":
            text += " Two seeds are too few to tell much: add more."
        if found.clearly_behind and self._tasks == 1:
            text += f" It is clearly ahead of {found.clearly_behind:,} of the {others:,} others."
        return text

    def _test_text(self, lead: Lead) -> str:
        p_value = self._p_value(lead)
        parts = ["p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"]
        if lead.test != "unpaired":
            parts[0] += f" over {counted(lead.n, 'paired seed')}"
        if lead.test == "sequential":
            parts.append("allowing for the looks of `skelly compare`")
        if self._tasks > 1:
            parts.append(f"allowing for {self._tasks:,} tasks")
        return ", ".join(parts)

    def label(self, configuration: Configuration) -> str:
        """Name a configuration in a sentence."""
        grouping, values = self.study.grouping, self.study.values(configuration)
        if trial_id := values.get(grouping.labels.trial_id):
            return f"run {configuration.trials[0].name or trial_id}"
        texts = [grouping.text(n, value) for n, value in values.items() if n in self._telling]
        return first_few(texts) or "the configuration without those parameters"

    @functools.cached_property
    def _telling(self) -> set[str]:
        """Leave out parameters that only follow another, as LARS's eta follows the optimizer."""
        grouping = self.study.grouping
        patterns: dict[object, str] = {}
        rows = list(map(self.study.values, self.study.configurations))
        for name in grouping.by:
            if name in (*grouping.confounded, grouping.labels.trial_id):
                continue
            levels: dict[object, int] = {}
            values = value_keys([row.get(name) for row in rows])
            pattern = tuple(levels.setdefault(value, len(levels)) for value in values)
            # Sampled values are all distinct, which does not make one follow another.
            is_own = len(levels) == len(pattern) or name == grouping.labels.code
            patterns.setdefault(name if is_own else pattern, name)
        return set(patterns.values())

    def _is_outscored_by(self, rival: Configuration) -> bool:
        lead = (self.scored[0].scores.mean or 0) - (rival.scores.mean or 0)
        return self.study.criterion.sign * lead < 0

    @property
    def left_out(self) -> str | None:
        """Which trials are not in the means as a result of their own, if any."""
        study = self.study
        counts: Counter[str] = Counter()
        for each in study.configurations:
            counts.update(each.left_out)
        words = {"missing": f"without a value for the {study.criterion}"}
        if any(reading.trial.status == "dead" for reading in study.readings):
            words["failed"] = "failed or dead"
        parts = [f"{counts[r]:,} {words.get(r, r)}" for r in LEFT_OUT if counts[r]]
        notes = [f"Trials left out of the means: {', '.join(parts)}."] if parts else []
        if later := sum(r.ended_badly or r.trial.status == "failed" for r in study.used):
            notes.append(f"Counted, although they diverged or raised later: {later:,}.")
        if repeats := len(study.used) - sum(len(each.runs) for each in self.scored):
            notes.append(f"Repeats of a seed, averaged with it and not in n: {repeats:,}.")
        return " ".join(notes) or None


def summary_document(verdicts: Sequence[Verdict], top: int | None = None) -> dict[str, Any]:
    """Return the first verdict as plain values, with each further metric beside its scores."""
    first, *also = verdicts
    document = first.document(top)
    tables = [(document, verdicts)]
    if "tasks" in document:
        by_task = zip(*([task for _, task in each.parts] for each in verdicts), strict=True)
        tables += zip(document["tasks"], by_task, strict=True)
    for table, (own, *others) in tables if also else ():
        for row, each in zip(table["configurations"], own.study.configurations, strict=False):
            row["also"] = {
                other.study.criterion.metric: twin.statistics() | {"tied": twin in other.tied}
                for other in others
                for twin in [other.study.by_key[each.key]]
            }
    return document


def _score(configuration: Configuration) -> str:
    mean, std = configuration.scores.mean or 0.0, configuration.scores.std
    text = _number(mean, _mean_digits(mean, std))
    return text if std is None else f"{text} ± {_number(std, 2)}"


def _number(value: float, digits: int) -> str:
    # Rounded first, since two digits of 126 would be written as 1.3e+02.
    return f"{float(f'{value:.{digits}g}'):.{max(digits, 6)}g}"


def _mean_digits(mean: float, std: float | None) -> int:
    """Return four, or more where those would move a mean by more than its deviation."""

    def rounded(digits: int) -> float:
        return float(_number(mean, digits))

    if std and abs(rounded(_DIGITS) - mean) > std:
        orders = math.floor(math.log10(abs(mean))) - math.floor(math.log10(std))
        return min(orders + 2, _MOST_DIGITS)
    if std or abs(mean) > 100 or mean.is_integer():
        return _DIGITS
    # With no deviation to go by, 0.99996 must still not read as a perfect 1.
    return next((n for n in range(_DIGITS, _MOST_DIGITS) if rounded(n) % 1), _DIGITS)
