"""Which runs a comparison lacks. A round is one seed, on both sides and in every task."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from skelly.base.text import brief, first_few
from skelly.base.values import value_key
from skelly.errors import SkellyError
from skelly.folder.record import DONE
from skelly.harness.flags.harness_flags import is_seed
from skelly.harness.settling.template import TrialTemplate, seeds_of, with_seed
from skelly.index.queries import TrialEntry
from skelly.postprocess.comparing import Contender, Sides
from skelly.postprocess.view import View

SIDES = "AB"


class Lane(NamedTuple):
    """One side in one task.

    Attributes:
        task: The value of `per`, by its name.
        is_borrowed: Whether the side has no trial of this task, so that the template is another's.
        duration_s: How long one of its trials may take, if any has completed.
    """

    side: str
    task: dict[str, Any]
    template: TrialTemplate
    is_borrowed: bool
    duration_s: float | None


class Run(NamedTuple):
    """A trial to add.

    Attributes:
        begun: The ids of unfinished trials that an earlier command added for it.
    """

    lane: Lane
    seeds: dict[str, Any]
    begun: tuple[str, ...]


class SeedRound(NamedTuple):
    """The runs that one seed lacks.

    Attributes:
        is_cut_short: Whether an earlier command was stopped while it ran them.
    """

    runs: list[Run]
    is_cut_short: bool


def seed_key(params: dict[str, Any]) -> Hashable:
    """Return what trials share if they are paired."""
    return value_key({k: v for k, v in sorted(seeds_of(params).items()) if v is not None})


def is_fresh(sides: Sides) -> bool:
    """Say whether only seeds count that were added for a selected side."""
    first, second = (
        {seed_key(each.params) for each in side.members if each.circumstances.added == "fresh"}
        for side in sides[:2]
    )
    return sides.a.is_selected or sides.b.is_selected or bool(first & second)


@contextlib.contextmanager
def blaming(side: str) -> Iterator[None]:
    """Name the side in any refusal of the block."""
    try:
        yield
    except SkellyError as error:
        raise type(error)(f"Cannot add seeds to {side}. {error}", kind=error.kind) from None


def lanes_of(view: View, sides: Sides, scored: set[str], ignored: Sequence[str]) -> list[Lane]:
    """Choose a template for each side in each task. Raise if a side cannot be run again."""
    grouping, lanes = sides.grouping, []
    if grouping.per in grouping.wandb.columns:
        raise SkellyError(
            f"--run cannot choose a trial's W&B {grouping.per}, which is no parameter. Settle one "
            "at a time, without --per.",
            kind="not_repeatable",
        )
    tasks = {grouping.places[t.id].task: t for side in sides[:2] for t in side.members}
    for (task, example), (name, side) in itertools.product(
        tasks.items(), zip(SIDES, sides[:2], strict=True)
    ):
        own = [each for each in side.members if grouping.places[each.id].task == task]
        value = grouping.values(example, [grouping.per] if grouping.per else [])
        if not own and (not value or grouping.of_task or set(ignored) - {grouping.labels.code}):
            lacking = grouping.text(grouping.per or "", next(iter(value.values()), None))
            raise SkellyError(
                f"{name} has no trial with {lacking}, and its other parameters for that task are "
                "unknown. Run one such trial first.",
                kind="not_repeatable",
            )
        with blaming(name):
            template = _template(view, side, own or side.members, scored, ignored)
        times = [each.duration_s for each in own or side.members if each.status == "completed"]
        lanes.append(Lane(name, value, template, not own, max(times, default=None)))
    _require_same_seeds(lanes)
    return lanes


def _template(
    view: View, side: Contender, trials: list[TrialEntry], scored: set[str], ignored: Sequence[str]
) -> TrialTemplate:
    code = view.versions.id(side.trial)

    def rank(trial: TrialEntry) -> tuple[object, ...]:
        # A script's later blocks can only be reached by running the earlier ones.
        block = view.project.trial(trial.id).read().launch.block or 0
        is_added, is_other = bool(trial.circumstances.added), trial.id != side.trial.id
        return view.versions.id(trial) != code, is_added, trial.id not in scored, block, is_other

    chosen = min(trials, key=rank)
    if chosen.status == "running":
        raise SkellyError(f"Trial {chosen.id} is still running. Wait for its end.", kind="busy")
    return TrialTemplate(view.project.trial(chosen.id), ignored)


def _require_same_seeds(lanes: list[Lane]) -> None:
    shapes = [with_seed(lane.template.params, 1) for lane in lanes]
    for lane, shape in zip(lanes, shapes, strict=True):
        if seed_key(shape) != seed_key(shapes[0]):
            one, other = (
                f"trial {each.template.id} has "
                + first_few([f"{k}={brief(v)}" for k, v in seeds.items()])
                for each, seeds in ((lanes[0], shapes[0]), (lane, shape))
            )
            raise SkellyError(
                f"The sides keep their seeds in different parameters, so added trials would not "
                f"pair up: for seed 1, {one}, and {other}. Give both the same, and run each once "
                "more.",
                kind="not_repeatable",
            )


def rounds_of(view: View, sides: Sides, lanes: list[Lane], max_seeds: int) -> list[SeedRound]:
    """List the rounds in order: seeds that some lane lacks, and then new ones, up to the limit."""
    fresh, example = is_fresh(sides), lanes[0].template.params
    by_seed: dict[Hashable, list[tuple[str, TrialEntry]]] = defaultdict(list)
    for name, side in zip(SIDES, sides[:2], strict=True):
        for trial in side.members:
            by_seed[seed_key(trial.params)].append((name, trial))
    whole, rounds = 0, []
    for found in sorted(by_seed.values(), key=lambda found: _numbers(found[0][1].params)):
        trials = [trial for _, trial in found]
        if fresh and any(trial.circumstances.added != "fresh" for trial in trials):
            continue
        params = trials[0].params
        if not _numbers(params):  # Such runs pair up in the order that they started.
            whole += min(sum(name == side for name, _ in found) for side in SIDES)
        elif seed_key(with_seed(params, 1)) != seed_key(with_seed(example, 1)):
            continue
        elif not (lacking := _round(lanes, seeds_of(params), found)).runs:
            whole += 1
        elif _is_worth_filling(trials):
            rounds.append(lacking)
    rounds.sort(key=lambda each: not each.is_cut_short)
    taken = view.trials if fresh else [*sides.a.members, *sides.b.members]
    used = {number for trial in taken for number in _numbers(trial.params)}
    used |= _unrecorded_seeds(view, [*sides.a.members, *sides.b.members], lanes)
    unused = (seed for seed in itertools.count(1) if seed not in used)
    new = (_round(lanes, with_seed(example, seed), []) for seed in unused)
    return list(itertools.islice(itertools.chain(rounds, new), max(0, max_seeds - whole)))


def _is_worth_filling(trials: list[TrialEntry]) -> bool:
    """Pass over a seed that someone else is running, or that was only ever stopped early."""
    if any(each.status == "running" and not each.circumstances.added for each in trials):
        return False
    return any(
        each.circumstances.added or each.status in ("completed", "failed") for each in trials
    )


def _round(
    lanes: list[Lane], seeds: dict[str, Any], found: list[tuple[str, TrialEntry]]
) -> SeedRound:
    runs = []
    for lane in lanes:
        own = [
            trial
            for name, trial in found
            if name == lane.side
            if all(value_key(trial.params.get(k)) == value_key(v) for k, v in lane.task.items())
        ]
        ends = [each.status for each in own if each.status != "pruned" or each.circumstances.added]
        if not any(status in DONE for status in ends):
            runs.append(Run(lane, seeds, tuple(t.id for t in own if t.circumstances.added)))
    added = (trial for _, trial in found if trial.circumstances.added)
    return SeedRound(runs, any(trial.status not in (*DONE, "failed") for trial in added))


def _numbers(params: dict[str, Any]) -> list[int]:
    return list(filter(is_seed, seeds_of(params).values()))


def _unrecorded_seeds(view: View, trials: Sequence[TrialEntry], lanes: list[Lane]) -> set[int]:
    """A script may take a seed and not record it. Running that again would count one run twice."""
    found: set[int] = set()
    for trial in (each for each in trials if not _numbers(each.params)):
        words = view.project.trial(trial.id).read().provenance.get("command") or ()
        given = re.findall(r"(?i)seed[= ](\d{1,10})\b", " ".join(map(str, words)))
        defaults = (seed for lane in lanes for seed in lane.template.hidden_seeds())
        found.update(map(int, given or defaults))
    return found
