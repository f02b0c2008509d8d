"""Which trials are the same work, and which are seeds of one configuration.

`earlier_forms` extends this to parameters that an earlier release stored differently.
"""

from __future__ import annotations

import copy
import functools
import operator
import re
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

from skelly.base.messages import warn
from skelly.base.secrets import has_mask
from skelly.base.values import value_key
from skelly.folder.earlier_forms import Given, warn_of_unsure
from skelly.folder.forks import Start, start_of_work
from skelly.folder.launch import Launch
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import Record
from skelly.folder.trial_dir import TrialDir

# The harness records its own as `skelly_seed` where a script's `seed` is something else.
SEEDS = ("seed", "skelly_seed")
# Whichever node runs a trial may choose these, so they make no difference unless they are swept.
PLACEMENT = frozenset(("cuda", "device", "local_rank"))
# A resume may also find the same data in another place.
MACHINE_PARAMS = PLACEMENT | {"dataroot"}
# Where each rank of a launch has a W&B run, this keeps them from counting as seeds.
RANK_PARAM = "wandb_rank"
# These say where a run writes, or what it is called there.
_OUTPUT_PATHS = frozenset(("out_dir", "output_dir", "log_dir"))
_OUTPUT_PARAMS = _OUTPUT_PATHS | {"run_name", "run_id"}
# So do these, in code that was written for another tool. A native trial's are settings.
_FOREIGN_PATHS = _OUTPUT_PATHS | {"OUTPUT_DIR", "default_root_dir", "save_dir"}
_FOREIGN_PATHS |= {"logdir", "logging_dir", "tensorboard_log"}
_FOREIGN_PARAMS = _OUTPUT_PARAMS | _FOREIGN_PATHS
_FOREIGN_PARAMS |= {"wandb_id", "wandb_run_id", "wandb_resume_id", "wandb_name", "wandb_run_name"}

_OWN_KEYS = frozenset({float, int, str, type(None)})
_PROCESSOR = r"(?i)(auto|cpu|cuda|gpu|hpu|mps|npu|tpu|xla|xpu|\d+)(:\d+)?"

_RUN_AGAIN = "It is kept, and this work is run as a new trial."
_SKIPPED = (
    "It is taken for this work, which is skipped. If the two differ, add a parameter that says how."
)


def is_output(name: str, *, is_native: bool = False) -> bool:
    """Say whether a parameter, be it in a section, is one that names a run's output.

    Args:
        is_native: Whether that is its trial's `maker_of`.
    """
    return name.rpartition(".")[2] in (_OUTPUT_PARAMS if is_native else _FOREIGN_PARAMS)


def is_output_path(name: str) -> bool:
    """Say whether it is one of those that name a folder or a file."""
    return name.rpartition(".")[2] in _FOREIGN_PATHS


class ParamTable:
    """Several trials' parameters, compared by what their values mean.

    Attributes:
        names: Every parameter, in the order first seen.
    """

    def __init__(self, params: Sequence[Mapping[str, Any]]) -> None:
        self.names = list(dict.fromkeys(chain.from_iterable(params)))
        self._params, self._count = params, len(params)

    @functools.cached_property
    def _columns(self) -> dict[str, Sequence[Hashable]]:
        columns = param_values(self._params, self.names)
        return {name: value_keys(values) for name, values in columns.items()}

    def keys(self, names: Sequence[str]) -> list[tuple[Hashable, ...]]:
        """Return, for each trial, a key that it shares with those that agree in these names."""
        if not names:
            return [()] * self._count
        absent = [None] * self._count
        return list(zip(*(self._columns.get(name, absent) for name in names), strict=True))

    @functools.cached_property
    def differing(self) -> list[str]:
        """What a table shows: all that is not the same in every trial, the most used first."""
        uses = Counter(chain.from_iterable(self._params)).most_common()
        return [n for n, count in uses if count < self._count or len(set(self._columns[n])) > 1]

    @functools.cached_property
    def seeds(self) -> list[str]:
        """The names that may hold a seed, be it in a section, as `train.seed` is."""
        return [*SEEDS, *(name for name in self.names if name.endswith(".seed"))]

    @functools.cached_property
    def varying(self) -> list[str]:
        """The parameters that differ between trials, the seeds aside."""
        return [n for n in self.names if n not in self.seeds and self.varies(n)]

    def varies(self, name: str) -> bool:
        """Say whether some trials differ in a column."""
        return len(set(self._columns[name])) > 1

    def copy(self) -> ParamTable:
        """Return a table to which columns can be added."""
        table = copy.copy(self)
        table._columns = dict(self._columns)
        return table

    def add(self, name: str, values: Sequence[Any]) -> None:
        """Add a column that is no parameter, such as the trials' code."""
        self._columns[name] = value_keys(values)

    def incidental(
        self, defining: Sequence[str], is_native: Callable[[str], bool] = lambda _: False
    ) -> list[str]:
        """Return those of some columns that say where a trial ran or wrote, and not what it did.

        Args:
            is_native: Says whether a native trial has a column.
        """
        outputs = [n for n in filter(is_output, defining) if is_output(n, is_native=is_native(n))]
        machine = [name for name in defining if self._is_of_the_machine(name)]
        others = [name for name in defining if name not in (*outputs, *machine)]
        return outputs + [name for name in machine if not self._is_swept(name, others)]

    def _is_of_the_machine(self, name: str) -> bool:
        """A `device` such as "pixel" is the subject of the work."""
        if name not in PLACEMENT:
            return name in MACHINE_PARAMS
        texts = (value for value in set(self._columns[name]) if isinstance(value, str))
        return all(re.fullmatch(_PROCESSOR, text) for text in texts)

    def _is_swept(self, name: str, others: list[str]) -> bool:
        """Say whether some trials that agree in the others, and in their seed, differ in this."""
        rest = [*others, *self.seeds]
        return len(set(self.keys([*rest, name]))) > len(set(self.keys(rest)))


class Match(NamedTuple):
    """An earlier trial that fits some work.

    Attributes:
        unsure: What it does not record in full.
        guesses: Those of them that fit only by an earlier form, as other settings would.
    """

    trial: TrialDir
    is_done: bool
    unsure: list[str]
    guesses: list[str]


class EarlierWork:
    """A project's trials of one script, which `resume="auto"` and sweeps search for the same work.

    Args:
        ignored: Parameters that make no difference. Only a sweep knows of any: the `PLACEMENT`
            that it does not vary.
        indexed: Whether to index the trials, which pays for a sweep but not for one question.
        counts: Says whether a trial may stand for its work. Only those that fit are asked about.

    Attributes:
        records: Those trials' records by id, in the order that they started.
    """

    def __init__(
        self,
        project: ProjectDir,
        launch: Launch,
        *,
        ignored: Collection[str] = (),
        indexed: bool = False,
        counts: Callable[[TrialDir, Record], bool] | None = None,
    ) -> None:
        self._counts = counts
        self._project, self._ignored, self._indexed = project, ignored, indexed
        records = project.records().items()
        self.records = {key: each for key, each in records if each.launch.is_same_script(launch)}
        self._params = {key: each.starting_params() for key, each in self.records.items()}
        self._by_values: dict[tuple[str, ...], dict[Hashable, list[str]]] = {}

    @functools.cached_property
    def masks(self) -> list[dict[str, Any]]:
        """Each distinct set of masked parameters among the trials."""
        masks = ({k: v for k, v in each.items() if has_mask(v)} for each in self._params.values())
        return list({value_key(mask): mask for mask in masks}.values())

    def find(
        self,
        given: Given,
        marks: Mapping[str, list[str]],
        is_contested: Callable[[Match], bool],
        start: Start | None = None,
    ) -> list[Match]:
        """List the trials to take for this work, newest first, and warn of any doubt.

        A guess counts only where nothing fits better, and never lets finished work be skipped.

        Args:
            marks: What the parameters leave out of their dataclasses, as a launch has it.
            is_contested: Says whether other work has a claim on a trial that fits by a guess.
            start: Where the work starts, if it is a fork.
        """
        matches = list(self._matches(given, marks, start))
        chosen = [match for match in matches if not match.guesses]
        chosen = chosen or [m for m in matches if not m.is_done and not is_contested(m)]
        if done := next((match for match in chosen or matches if match.is_done), None):
            names, outcome = (done.unsure, _SKIPPED) if chosen else (done.guesses, _RUN_AGAIN)
            warn_of_unsure(done.trial.id, names, outcome)
        return chosen

    def fits(self, trial: TrialDir, given: Given) -> bool:
        """Say whether a trial's parameters are these, or may be."""
        return given.match(self._stored(trial.id, given)) is not None

    def _matches(
        self, given: Given, marks: Mapping[str, list[str]], start: Start | None
    ) -> Iterator[Match]:
        for trial_id in reversed(self._candidates(given) if self._indexed else self.records):
            record, stored = self.records[trial_id], self._stored(trial_id, given)
            if start_of_work(record) != start or (restated := given.match(stored)) is None:
                continue
            trial = self._project.trial(trial_id)
            if self._counts and not self._counts(trial, record):
                continue
            if (extras := _other_dataclasses(record, marks)) is not None:
                unsure = restated.unsure + extras
                yield Match(trial, record.is_done, unsure, given.guesses(stored))

    def _candidates(self, given: Given) -> list[str]:
        """Narrow the trials by the values that have had only one form."""
        unreliable = set(self._ignored).union(*self.masks)
        names = tuple(name for name in given.plain_names() if name not in unreliable)

        def key(params: Mapping[str, Any]) -> Hashable:
            return value_key([params.get(name) for name in names])

        if names not in self._by_values:
            self._by_values[names] = {}
            for trial_id, params in self._params.items():
                self._by_values[names].setdefault(key(params), []).append(trial_id)
        return self._by_values[names].get(key(given.masked), [])

    def _stored(self, trial_id: str, given: Given) -> dict[str, Any]:
        """Return a trial's parameters, with the ignored ones as they are given."""
        if not self._ignored:
            return self._params[trial_id]
        stored = {k: v for k, v in self._params[trial_id].items() if k not in self._ignored}
        return stored | {k: v for k, v in given.masked.items() if k in self._ignored}


def _other_dataclasses(record: Record, marks: Mapping[str, list[str]]) -> list[str] | None:
    """Name the dataclasses whose other attributes have changed. None if one's class has."""
    # A trial of skelly 0.1.0 has no marks.
    old = {name: mark for name, mark in record.launch.dataclasses.items() if name in marks}
    for name, (kind, _) in old.items():
        if kind != marks[name][0]:
            warn(
                f"The class of {name} is {marks[name][0]} here, and {kind} in a trial with equal "
                "parameters. They count as different work, but reports average them. Add a "
                "parameter that names the choice."
            )
            return None
    return [name for name, mark in old.items() if mark != marks[name]]


def same_seeds(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    """Say whether two trials' parameters agree in all that holds a seed."""
    table = ParamTable([first, second])
    return not any(table.varies(name) for name in table.seeds if name in table.names)


def param_values(params: Iterable[Mapping[str, Any]], names: list[str]) -> dict[str, Sequence[Any]]:
    """Return each parameter's value in every trial, or None where a trial lacks it."""
    # Trial by trial, which is several times as quick as a pass over all of them for each name.
    rows = [tuple(map(each.get, names)) for each in params]
    return dict(zip(names, zip(*rows, strict=True) if rows else [()] * len(names), strict=True))


def value_keys(values: Sequence[Any]) -> Sequence[Hashable]:
    """Return the key of each value. Most parameters need no look at each."""
    if set(map(type, values)) <= _OWN_KEYS and all(map(operator.eq, values, values)):
        return values
    return list(map(value_key, values))


def comparable(value: Any) -> Any:
    """Make 1.0 and 1 alike: an untouched default may be one, and the same value given the other."""
    if isinstance(value, list):
        return [comparable(item) for item in value]
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items()}
    return int(value) if isinstance(value, float) and value.is_integer() else value
