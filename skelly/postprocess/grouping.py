"""Sorting trials into configurations, by their parameters and their code.

The report, `summary`, `compare`, `skelly plot` and the dashboard all group through here.
"""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from skelly.base.text import brief
from skelly.errors import SkellyError, suggest
from skelly.folder.code.version import Code
from skelly.folder.identity import RANK_PARAM, ParamTable
from skelly.index.queries import TrialEntry
from skelly.postprocess.catalog import Labels
from skelly.postprocess.lineage import ForkColumn
from skelly.postprocess.same_rows import RowMatcher
from skelly.postprocess.versions import Versions
from skelly.postprocess.wandb_labels import WandbLabels

CONFIG = "config"

# A version's completed trials, by their parameters and seed. There are none where it only raised.
_Runs = dict[Hashable, list[str]]


class Membership(NamedTuple):
    """Where one trial stands.

    Attributes:
        group: What the trials of its configuration share.
        task: Its value of `per`.
        setting: Its values of the pooled columns.
        seed: Its seeds, or its id if it has none and so drew its own random numbers.
    """

    group: Hashable
    task: Hashable
    setting: Hashable
    seed: Hashable


class Grouping:
    """Some trials, each in its configuration.

    Args:
        known: The project's parameters and W&B labels, some of which these trials may lack.
        by: Columns, where `config` stands for the default: all that vary and make a difference.
        rows: Tells which trials gave the same rows.
        merging: Whether versions of the code that did so count as one.

    Attributes:
        by: The columns that tell configurations apart.
        pooled: Those that vary within configurations, so that means are taken over them.
        overlooked: Those that vary and that skelly ignores unasked.
        of_task: Those whose value follows from `per`, and which so belong to the task.
        labelled: The W&B labels that split configurations unasked.
        forks: Where each fork branched off.
        merged: The pairs of versions that count as one.
        places: Each trial's place, by its id.
        deaf: Each `group` and `task` in which all seeds that were added only repeated one run.
    """

    def __init__(
        self,
        trials: Sequence[TrialEntry],
        params: ParamTable,
        versions: Versions,
        known: Sequence[str],
        *,
        wandb: WandbLabels | None = None,
        by: Sequence[str] | None = None,
        ignore: Sequence[str] = (),
        per: str | None = None,
        rows: RowMatcher | None = None,
        merging: bool = True,
    ) -> None:
        self.trials, self.versions, self.labels = trials, versions, Labels.beside(known)
        self.wandb = wandb = wandb or WandbLabels((), versions, known)
        self.table = table = params.copy()
        self.per = next(iter(column_list([per or ""], "per", known)), None)
        self.merged: list[tuple[str, str]] = []
        asked = column_list([CONFIG] if by is None else by, "by", known)
        ignored = column_list(ignore, "ignore", known)
        is_default = CONFIG in asked and CONFIG not in known
        if self.per in asked and not is_default and len(asked) == 1:
            raise SkellyError(
                f"{per!r} is both `per` and all of `by`, which leaves nothing to compare within a "
                "task. Group by what you compare, such as the algorithm.",
                kind="conflict",
            )
        if self.per in table.seeds:
            raise SkellyError(
                f"`per` names {per!r}, which leaves one run to compare in each task. Name the "
                "parameter that holds the task. Shared seeds are paired without it.",
                kind="conflict",
            )

        self._set_codes(_known_codes(trials, versions))
        self.forks = ForkColumn(trials, ignored)
        table.add(self.labels.fork, [self.forks.texts.get(trial.id) for trial in trials])
        for name, values in wandb.columns.items():
            table.add(name, [values.get(trial.id) for trial in trials])
        extras = [*wandb.columns, self.labels.fork, self.labels.code]
        varying = [*table.varying, *filter(table.varies, extras)]
        incidental = table.incidental(varying, self._is_native)
        self.overlooked = [name for name in incidental if name not in (*asked, *ignored, per)]
        unwanted = {*ignored, *self.overlooked}.difference(asked, [per])
        defining = [name for name in varying if name not in unwanted]
        self.of_task = [name for name in defining if name not in asked and self._follows_task(name)]
        defining = [name for name in defining if name not in self.of_task]
        for name in reversed(wandb.columns):
            # A group that is named after the settings says no more than they do.
            others = [other for other in defining if other != name]
            if name not in (wandb.project, per, *asked) and self._follows(name, others):
                defining = others
        if rows and merging and self.labels.code in defining:
            others = [name for name in defining if name != self.labels.code]
            shared = [name for name in others if name != per and (is_default or name in asked)]
            self._merge_versions(shared, others, rows)
            defining = list(filter(table.varies, defining))

        default = [*defining, *self._single_runs()] if is_default else [CONFIG]
        chosen = (each for name in asked for each in (default if name == CONFIG else [name]))
        ranks = [name for name in defining if name == RANK_PARAM]  # They are never repeats.
        self.by = [name for name in dict.fromkeys([*chosen, *ranks]) if name != per]
        if self.labels.name in self.by:
            table.add(self.labels.name, [trial.name for trial in trials])
        if self.labels.tags in self.by:
            table.add(self.labels.tags, [sorted(trial.tags) for trial in trials])
        self.pooled = [n for n in defining if n not in (*self.by, per) and not self._is_told(n)]
        self.labelled = [name for name in wandb.columns if name in self.by and name not in asked]
        keys = map(table.keys, (self.by, [per] if per else [], self.pooled))
        places = map(Membership, *keys, self._seeds)
        self.places = dict(zip((trial.id for trial in trials), places, strict=True))
        self.deaf = self._deaf(rows) if rows else set()

    def _follows_task(self, name: str) -> bool:
        return bool(self.per) and name != self.per and self._follows(name, [self.per or ""])

    def _follows(self, name: str, others: list[str]) -> bool:
        return len(set(self.table.keys([*others, name]))) == len(set(self.table.keys(others)))

    def _is_told(self, name: str) -> bool:
        """Say whether `by` names a W&B label in other words. A project may be another task."""
        if name not in self.wandb.columns:
            return False
        is_free = name != self.wandb.project and self._follows(name, self.by)
        return is_free or self.labels.tags in self.by

    def _is_native(self, name: str) -> bool:
        return any(name in t.params and self.versions.maker(t) == "native" for t in self.trials)

    def _deaf(self, rows: RowMatcher) -> set[tuple[Hashable, Hashable]]:
        found = set()
        for trials in self.groups() if any(t.circumstances.added for t in self.trials) else ():
            completed = [trial for trial in trials if trial.status == "completed"]
            if added := [trial for trial in completed if trial.circumstances.added]:
                alike = [trial for trial in completed if rows.match(trial.id, added[0].id)]
                seeds = {self.places[trial.id].seed for trial in alike}
                if len(seeds) > 1 and all(trial in alike for trial in added):
                    found.add(self.places[added[0].id][:2])
        return found

    def _set_codes(self, codes: list[str | None]) -> None:
        self._codes = dict(zip((trial.id for trial in self.trials), codes, strict=True))
        self.table.add(self.labels.code, codes)

    @functools.cached_property
    def _seeds(self) -> list[Hashable]:
        seeds = zip(self.trials, self.table.keys(self.table.seeds), strict=True)
        own = [trial.id if key.count(None) == len(key) else key for trial, key in seeds]
        roots = self.forks.root_seeds(self.table.seeds)
        return [roots.get(trial.id, key) for trial, key in zip(self.trials, own, strict=True)]

    def _single_runs(self) -> list[str]:
        """Nothing says that runs with no parameters and no seed are seeds of one thing."""
        ids = [None if trial.params else trial.id for trial in self.trials]
        if len(bare := set(ids) - {None}) < 2:
            return []
        # A seed that `skelly compare` added to such a run does repeat it.
        likes = (trial.circumstances.like for trial in self.trials)
        ids = [like if like in bare else own for own, like in zip(ids, likes, strict=True)]
        self.table.add(self.labels.trial_id, ids)
        return [self.labels.trial_id]

    def _merge_versions(self, shared: list[str], params: list[str], rows: RowMatcher) -> None:
        """Within a configuration, let the most used of some versions stand for them all.

        Args:
            shared: The parameters that make a configuration, which may span tasks and settings.
        """
        uses = Counter(self._codes.values())
        configurations = self.table.keys(shared)
        cells = zip(self.table.keys(params), self._seeds, strict=True)
        runs: dict[Hashable, dict[str, _Runs]] = defaultdict(dict)
        for trial, key, cell in zip(self.trials, configurations, cells, strict=True):
            if (code := self._codes[trial.id]) and trial.status in ("completed", "failed"):
                own = runs[key].setdefault(code, {}).setdefault(cell, [])
                own += [trial.id] * (trial.status == "completed")
        stand_ins: dict[tuple[Hashable, str | None], str] = {}
        for configuration, by_version in runs.items():
            for twins in _twins(by_version, rows) if len(by_version) > 1 else ():
                chosen = max(twins, key=uses.__getitem__)
                stand_ins |= {(configuration, version): chosen for version in twins}
                self.merged += [(chosen, version) for version in twins if version != chosen]
        self.merged = list(dict.fromkeys(self.merged))
        pairs = zip(configurations, self._codes.values(), strict=True)
        self._set_codes([stand_ins.get(pair, pair[1]) for pair in pairs])

    @functools.cached_property
    def confounded(self) -> list[str]:
        """The parameters that vary only together with the code, so that neither can have credit."""
        code = self.labels.code
        if code not in self.by:
            return []
        count = len(set(self.table.keys([code])))
        params = (name for name in self.by if name not in self.labels)
        varying = (name for name in params if name in self.table.varying)
        return [name for name in varying if len(set(self.table.keys([code, name]))) == count]

    def code(self, trial: TrialEntry) -> str | None:
        """Return the version that a trial counts as."""
        return self._codes[trial.id] or self.versions.id(trial)

    def values(self, trial: TrialEntry, columns: Iterable[str]) -> dict[str, Any]:
        """Return a trial's value in each of these columns that it has."""
        labels: dict[str, Callable[[], object]] = {
            self.labels.code: lambda: self.code(trial),
            self.labels.fork: lambda: self.forks.texts.get(trial.id),
            self.labels.name: lambda: trial.name,
            self.labels.tags: lambda: sorted(trial.tags),
            self.labels.trial_id: lambda: None if trial.params else trial.id,
        }
        own = trial.params
        if self.wandb.columns:
            own = own | {n: of[trial.id] for n, of in self.wandb.columns.items() if trial.id in of}
        return {
            name: labels[name]() if name in labels else own[name]
            for name in columns
            if name in labels or name in own
        }

    def text(self, column: str, value: object) -> str:
        """Write a column with its value, for a sentence."""
        if column == self.labels.code:
            return f"code {self.versions.label(value if isinstance(value, str) else None)}"
        if column == self.labels.fork:
            return "no fork" if value is None else f"fork {value}"
        if column == self.labels.tags and isinstance(value, list):
            return f"tags {brief(', '.join(value), 80)}" if value else "no tags"
        if isinstance(value, float):
            return f"{column}={value:.{self._digits(column)}g}"
        return f"{column}={brief(value, 30)}"

    @functools.cached_property
    def _digits(self) -> Callable[[str], int]:
        """How many digits, from six up, tell the numbers of a column apart."""

        @functools.cache
        def digits(column: str) -> int:
            values = (trial.params.get(column) for trial in self.trials)
            numbers = {x for x in values if type(x) in (int, float) and x is not None and x == x}
            for n in range(6, 17):
                texts = {f"{x:.{n}g}" if isinstance(x, float) else str(x) for x in numbers}
                if len(texts) == len(numbers):
                    return n
            return 17

        return digits

    def groups(self) -> list[list[TrialEntry]]:
        """Return the trials of each configuration in each task, in the order that they started."""
        groups = defaultdict(list)
        for trial in self.trials:
            groups[self.places[trial.id][:2]].append(trial)
        return list(groups.values())


def column_list(texts: Iterable[str], argument: str, known: Sequence[str]) -> list[str]:
    """Check the names given to `by`, `ignore` or `per`. Commas split all but a parameter's own."""
    labels = Labels.beside(known)
    ignorable = [labels.code, labels.fork]
    others = {"by": [*ignorable, labels.name, labels.tags, CONFIG], "ignore": ignorable}
    choices = [*known, *others.get(argument, ())]
    names: list[str] = []
    for text in texts:
        is_whole = text in known or argument == "per"
        names += filter(None, [text] if is_whole else map(str.strip, text.split(",")))
    for name in names:
        if name not in choices:
            raise SkellyError(
                f"`{argument}` names {name!r}, and no trial has such a parameter. "
                + suggest(name, choices),
                kind="unknown_name",
            )
    return list(dict.fromkeys(names))


def _known_codes(trials: Sequence[TrialEntry], versions: Versions) -> list[str | None]:
    """Return each trial's version. An unknown one stands apart only beside several known ones."""
    ids = versions.ids(trials)
    firsts = {key: trial for trial, key in zip(trials[::-1], ids[::-1], strict=True) if key}
    notebooks: list[Code] = []
    stand_ins: dict[str | None, str] = {}
    for key in filter(None, dict.fromkeys(ids)):
        if (code := versions.code(firsts[key])) and not code.script:
            at = next((at for at, each in enumerate(notebooks) if each.may_be(code)), None)
            if at is None:
                notebooks.append(code)
            else:
                notebooks[at] = notebooks[at]._replace(files=notebooks[at].files | code.files)
                stand_ins[key] = notebooks[at].id
    ids = [stand_ins.get(key, key) for key in ids]
    known = set(ids) - {None}
    return [next(iter(known))] * len(ids) if len(known) == 1 else ids


def _twins(by_version: dict[str, _Runs], rows: RowMatcher) -> list[list[str]]:
    """Return the sets of versions that gave the same rows for each seed that they share.

    Args:
        by_version: Oldest first.
    """
    uses = Counter(cell for runs in by_version.values() for cell in runs)
    alike = defaultdict(list)
    for version, runs in by_version.items():
        for cell, ids in runs.items():
            if ids and uses[cell] > 1 and (signature := rows.signature(ids[0])):
                alike[cell, signature].append(version)

    def agree(versions: list[str]) -> bool:
        seen: dict[Hashable, str] = {}
        for version in filter(versions.__contains__, by_version):
            for cell, ids in by_version[version].items():
                if not ids and cell in seen:  # An edit broke it. One that mends it changes no row.
                    return False
                signatures = map(rows.signature, ids if uses[cell] > 1 else ())
                if any(seen.setdefault(cell, each) != each for each in signatures):
                    return False
        return True

    sets = {version: [version] for version in by_version}
    for (cell, _), versions in alike.items():
        for one, other in pairwise(versions):
            both, samples = sets[one] + sets[other], (by_version[v][cell][0] for v in (one, other))
            if sets[one] is not sets[other] and agree(both) and rows.match(*samples):
                sets |= dict.fromkeys(both, both)
    return [twins for version, twins in sets.items() if len(twins) > 1 and version == twins[0]]
