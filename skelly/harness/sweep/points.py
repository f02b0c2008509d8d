"""A script as a sweep: checking its points against its flags, and turning each into work."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import hashlib
import itertools
import json
import os
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from skelly.base.messages import say, warn
from skelly.base.params import dataclass_marks, flatten_params
from skelly.base.secrets import announce, masked_params
from skelly.base.text import brief, first_few
from skelly.base.values import encode
from skelly.errors import UsageError
from skelly.folder.earlier_forms import Given, warn_of_unsure
from skelly.folder.forks import Start, start_of_work
from skelly.folder.identity import PLACEMENT, EarlierWork, Match, comparable
from skelly.folder.launch import Launch
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import Record
from skelly.folder.trial_dir import TrialDir
from skelly.harness.config.reading import Config
from skelly.harness.plan import TrialPlan
from skelly.harness.program import Program
from skelly.harness.sweep import job
from skelly.harness.sweep.axes import Template
from skelly.sweep.options import Options
from skelly.sweep.search import DEFAULT_SAMPLES
from skelly.sweep.space import Space
from skelly.sweep.work import Point, Work
from skelly.tracking.provenance.present import PresentCode

if TYPE_CHECKING:
    from skelly.sweep.progress import SweepProgress


class Sweep:
    """A sweep whose values the script's flags have accepted. Making one writes nothing.

    Attributes:
        project: Where its trials go.
        changed_files: Where other code, whose trials stand for the points so far, differs.
    """

    def __init__(
        self,
        program: Program,
        argv: Sequence[str],
        config: Config | None,
        options: Options,
        arguments: Sequence[str],
    ) -> None:
        self._program, self._argv, self._arguments = program, argv, tuple(arguments)
        if program.command_line.peek("resume", argv, config) not in (None, "auto"):
            raise UsageError(
                "--resume names one trial, and this is a sweep. Leave it out: running a sweep "
                "again resumes whatever is unfinished.",
                kind="conflict",
            )
        self._template = Template(program.command_line, argv, config, options)
        grid, ranges = self._template.grid, self._template.ranges
        self._ignored = PLACEMENT - {*grid, *ranges}
        self._plans: dict[str, TrialPlan] = {}
        self._seed = {} if options.seeds is None else {"seed": 1}
        space = Space(grid, ranges, identity="")
        space.refuse_too_large(options.seeds, options.samples or DEFAULT_SAMPLES)
        for name, values in grid.items():
            refuse_secrets(name, values)
        plans = map(self._plan, self._examples())
        first = next(plans)
        for plan in plans:
            if plan.project.path != first.project.path:
                raise UsageError(
                    f"the trials would go to both {first.project} and {plan.project}. A sweep "
                    "has one project: give it with --project.",
                    kind="conflict",
                )
        # A config that is too large for a job is refused before anything starts.
        job.payload(first, self._template.config(next(self._examples())), {})
        self.project = first.project
        if first.fork and "fork" not in grid:
            say(f"the trials are forks of {first.fork}")
        self.options = dataclasses.replace(options, remote=first.remote)
        self._script = _script_name(first.launch, self.project)
        given = _given(first)
        announce(flatten_params(first.recorded_params()), given.masked)
        self.changed_files: set[str] = set()
        self._present = PresentCode(first.launch, first.params, _search_path_of_job(arguments))
        self._only_code = self._present.require().id if first.fresh_code else None
        counts = self._present.is_code_of if self._only_code else None
        self._earlier = EarlierWork(
            self.project, first.launch, ignored=self._ignored, indexed=True, counts=counts
        )
        identity = self._identity(given, first.fork and first.fork.start)
        self.space = dataclasses.replace(
            space, identity=identity, passed_over=self._of_other_code(identity)
        )

    def prepare(self, point: Point) -> Work:
        """Return what it takes to run a point, and the trials that have run it before."""
        plan = self._plan(point.values)
        given = _given(plan)
        key = self._key(given.masked)
        marks = plan.launch.dataclasses or dataclass_marks(plan.params)
        start = plan.fork and plan.fork.start
        is_contested = functools.partial(self._has_rival, point, key)
        matches = self._earlier.find(given, marks, is_contested, start)
        matches, edited = self._present.prefer(matches, self._earlier.records)
        if edited:
            self.changed_files.update(edited)
            warn_of_edits(edited, self._present.option)
        if matches and not any(match.is_done for match in matches):
            warn_of_unsure(matches[0].trial.id, matches[0].unsure, "It is taken for this point.")
        existing = tuple(sorted(match.trial.id for match in matches))
        payload = job.payload(plan, self._template.config(point.values), point.note)
        if classes := {name: kind for name, (kind, _) in marks.items()}:
            key = digest([key, classes])
        for part in filter(None, (start, self._only_code)):
            key = digest([key, part])

        def accepts(trial: TrialDir, record: Record) -> bool:
            is_present = self._only_code is None or self._may_be_present(trial, record)
            return is_present and start_of_work(record) == start

        return Work(point, key, existing, self._arguments, payload, accepts)

    def command(self, point: Point) -> list[str]:
        """A script is given its values, and no command line of its own."""
        return []

    def progress(self, total: int) -> SweepProgress:
        """Return what reports on the sweep."""
        from skelly.sweep.progress import SweepProgress

        return SweepProgress(self.project, total, self.options)

    def wrap_up(self) -> None:
        """A script's trials record all that tells them apart."""

    def _may_be_present(self, trial: TrialDir, record: Record) -> bool:
        """A job that another driver has just started has yet to copy its source."""
        edited = self._present.changes_since(trial, record)
        return record.status == "running" if edited is None else not edited

    def _of_other_code(self, identity: str) -> frozenset[str]:
        """Return the trials of this search's earlier runs that do not count."""
        records = self._earlier.records.items() if self._only_code else ()
        return frozenset(
            key
            for key, record in records
            if (record.launch.sweep or {}).get("space") == identity
            and not self._may_be_present(self.project.trial(key), record)
        )

    def _axes(self) -> dict[str, list[Any]]:
        samples = {name: each.examples() for name, each in self._template.ranges.items()}
        return self._template.grid | samples

    def _examples(self) -> Iterator[dict[str, Any]]:
        """Yield each value once, so that a bad one is found soon, then the whole grid."""
        grid = self._template.grid
        first = {name: values[0] for name, values in self._axes().items()} | self._seed
        for name, values in self._axes().items():
            yield from (first | {name: value} for value in values)
        for combination in itertools.product(*grid.values()):
            yield first | dict(zip(grid, combination, strict=True))

    def _plan(self, values: dict[str, Any]) -> TrialPlan:
        # A script's `check` may be slow, as when it builds the model.
        if (text := json.dumps(values, sort_keys=True)) in self._plans:
            return self._plans[text]
        try:
            config = self._template.config(values)
            plan = self._plans[text] = self._program.plan(self._argv, config, in_sweep=True)
        except UsageError as error:
            if not values:
                raise
            shown = ", ".join(f"{k}={brief(v)}" for k, v in masked_params(values).items())
            hint = ""
            if "int value" in str(error) and self._template.ranges:
                hint = " To draw whole numbers, use randint or choice."
            raise UsageError(f"{error}\nThe point was {shown}.{hint}", kind=error.kind) from None
        return plan

    def _identity(self, given: Given, start: Start | None) -> str:
        """Name the search, which goes on from its earlier runs in whichever form those knew it."""
        ranges = {name: dataclasses.astuple(each) for name, each in self._template.ranges.items()}
        records = self._earlier.records.values()
        masks = [{}, *self._earlier.masks] if records else []
        forms = [given.masked, *(form for mask in masks for form in given.spellings(mask))]
        space = [self._template.grid, ranges, *filter(None, [start])]
        names = [digest([self._key(form), space]) for form in forms]
        known = {(record.launch.sweep or {}).get("space") for record in records}
        return next((name for name in names if name in known), names[0])

    def _has_rival(self, point: Point, key: str, match: Match) -> bool:
        """Say whether another point, which differs in one value, fits this trial too."""
        for name, values in self._axes().items():
            for value in values:
                other = _given(self._plan(point.values | {name: value}))
                if self._key(other.masked) != key and self._earlier.fits(match.trial, other):
                    outcome = "Several points fit it, so each is run anew."
                    warn_of_unsure(match.trial.id, match.unsure, outcome)
                    return True
        return False

    def _key(self, params: dict[str, Any]) -> str:
        kept = {name: comparable(v) for name, v in params.items() if name not in self._ignored}
        return digest([self._script, encode(kept)])


def warn_of_edits(edited: list[str], option: str) -> None:
    """Say, once, that trials of earlier code stand for some points."""
    warn(
        f"The code has changed since some of this sweep's trials ran: {first_few(edited)}. "
        "Finished ones still count as done, and unfinished ones go on with the new code. "
        f"To count only trials of the present code, add {option}.",
        key="code changed",
    )


def _given(plan: TrialPlan) -> Given:
    return Given.of(plan.recorded_params())


def _search_path_of_job(arguments: Sequence[str]) -> list[str]:
    """`python -m` adds the current folder, and a job may not be started as the driver was."""
    path, here = list(sys.path), os.getcwd()
    if ("-m", "skelly") in itertools.pairwise(sys.orig_argv) and here in path:
        path.remove(here)
    return [*path, here] if "-m" in arguments[:1] else path


def _script_name(launch: Launch, project: ProjectDir) -> list[str | None]:
    """Name a script in a way that survives moving it together with its project."""
    name = launch.module or os.path.realpath(launch.script or "")
    if not launch.module:
        with contextlib.suppress(ValueError):  # On Windows, they may be on different drives.
            name = os.path.relpath(name, os.path.realpath(project))
    return [name, launch.function]


def refuse_secrets(name: str, values: list[Any]) -> None:
    """Raise if an axis's values would be recorded alike."""
    if len({json.dumps(masked_params({name: value})) for value in values}) < len(values):
        raise UsageError(
            f"the values of {name} differ only in secrets, which are never recorded, so their "
            "trials could not be told apart. Sweep a label, and look the secret up in the script. "
            f"If it is no secret, call skelly.mark_secret({name!r}, False) at the script's top.",
            kind="ambiguous",
        )


def digest(value: Any) -> str:
    """Return a short name for some JSON, fit for a file."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]
