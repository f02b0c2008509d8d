"""Running a sweep from a script's command line, or printing what it would run."""

from __future__ import annotations

import collections
import itertools
import json
import os
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from skelly.base.secrets import masked_argv, masked_params
from skelly.base.text import printable
from skelly.base.values import encode
from skelly.errors import UsageError
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import DONE
from skelly.harness.config.reading import Config
from skelly.harness.flags.command_line import CommandLine
from skelly.harness.origin import origin_of
from skelly.harness.program import Program
from skelly.harness.sweep.points import Sweep
from skelly.sweep.options import Options
from skelly.sweep.search import Search
from skelly.sweep.space import Space
from skelly.sweep.work import Point, Work
from skelly.tracking import ranks

if TYPE_CHECKING:
    from skelly.sweep.progress import SweepProgress


class Sweepable(Protocol):
    """A script or a command, with the values to try.

    Attributes:
        changed_files: Where other code, whose trials stand for the points so far, differs.
    """

    project: ProjectDir
    options: Options
    space: Space
    changed_files: set[str]

    def prepare(self, point: Point) -> Work:
        """Return what it takes to run a point, and the trials that have run it before."""

    def command(self, point: Point) -> list[str]:
        """Return the command to show for a point, if there is one."""

    def progress(self, total: int) -> SweepProgress:
        """Return what reports on the sweep."""

    def wrap_up(self) -> None:
        """Do what has to wait until the jobs have ended."""


def run(
    program: Program,
    words: list[str],
    config: Config | None,
    postprocess: Callable[[ProjectDir], None],
) -> None:
    """Run the sweep that these words and this config ask for. Exit if a point is left undone."""
    arguments = _job_arguments(program)
    options, is_whole_line = Options(), words == sys.argv[1:]
    if program.invocation.sweeps:
        options, words = take_options(program.command_line, words)
    # Only for a script that looks at `sys.argv` itself: a job is planned from its payload.
    arguments += masked_argv(words if is_whole_line else sys.argv[1:])
    if not run_points(Sweep(program, words, config, options, arguments), postprocess):
        raise SystemExit(1)
    if program.invocation.sweeps:
        raise SystemExit(0)


def take_options(command_line: CommandLine, argv: Sequence[str]) -> tuple[Options, list[str]]:
    """Return the sweep's options, and the words that are left for the script."""
    values, words = command_line.take_sweep_flags(argv)
    return Options(**values), words


def _job_arguments(program: Program) -> list[str]:
    """Return what follows `python` to reach this function again."""
    origin, invocation = origin_of(program.function), program.invocation
    script, module = origin.script, origin.module
    if ranks.is_distributed():
        raise UsageError(
            "a sweep starts its own processes. Run it without torchrun.", kind="unsupported"
        )
    if script is None and origin.is_built_in:
        return ["-m", "skelly", "run"]
    if script is None:
        raise UsageError(
            "a sweep runs a script once for each trial, and this code is in no file. Put it in "
            "one, then: skelly sweep train.py --config FILE",
            kind="unsupported",
        )
    if module is not None:
        return ["-m", module]
    # A cluster may run a copy of the current folder.
    if Path(script).is_relative_to(os.getcwd()):
        script = os.path.join(".", os.path.relpath(script))
    if invocation.pick is not None:
        return ["-m", "skelly", "run", f"{script}:{invocation.pick.name}"]
    return ["-m", "skelly", "run", script] if invocation.is_run_directly else [script]


def run_points(sweep: Sweepable, postprocess: Callable[[ProjectDir], None]) -> bool:
    """Run what is missing, then the postprocess stage; say whether every point is done."""
    _refuse_foreign_options(sweep.options)
    if sweep.options.remote is not None:
        from skelly.remote.pushing import check_remote

        check_remote(sweep.options.remote)
    search = Search(sweep.space, sweep.options, sweep.project)
    if sweep.options.dry_run:
        _print_plan(sweep, search)
        return True
    from skelly.sweep.driver import run_sweep

    progress = sweep.progress(search.total)
    counts = run_sweep(sweep.project, search, sweep.prepare, sweep.options, progress, sweep.wrap_up)
    if counts["completed"]:
        postprocess(sweep.project)
    return not counts["failed"]


def _refuse_foreign_options(options: Options) -> None:
    if options.format and not options.dry_run:
        raise UsageError(
            "--format is for the plan that --dry_run prints. For a sweep's results, run "
            "`skelly report --format json` afterwards.",
            kind="conflict",
        )
    options.refuse_other_backends()


def _print_plan(sweep: Sweepable, search: Search) -> None:
    if sweep.options.format == "json":
        points = [
            {"state": state, "values": masked_params(point.values)}
            | ({"command": words} if (words := sweep.command(point)) else {})
            for state, point in _plan(sweep, search)
        ]
        document = {
            "project": str(sweep.project),
            "backend": sweep.options.backend,
            "points": points,
            "undecided": max(search.total - len(points), 0),
            "changed_files": sorted(sweep.changed_files),
        }
        print(json.dumps(encode(document), allow_nan=False))
        return
    counts: collections.Counter[str] = collections.Counter()
    for state, point in _plan(sweep, search):
        counts[state] += 1
        shown = printable(shlex.join(sweep.command(point))) or _described(point)
        print(f"{state:<8} {shown}".rstrip())
    if (undecided := search.total - counts.total()) > 0:
        counts["to be chosen by the search"] = undecided
    summary = ", ".join(f"{count} {state}" for state, count in counts.items())
    print(
        printable(f"Plan for {sweep.project}, on the {sweep.options.backend} back end: {summary}.")
    )


def _plan(sweep: Sweepable, search: Search) -> Iterator[tuple[str, Point]]:
    seen = set()
    batches = iter(lambda: search.propose(1), [])
    for point in itertools.chain.from_iterable(batches):
        work = sweep.prepare(point)
        state = "repeat" if work.key in seen else _state(sweep, work)
        if state == "new" and sweep.options.search == "tpe":
            break  # What it draws from here on depends on the results.
        seen.add(work.key)
        yield state, point


def _state(sweep: Sweepable, work: Work) -> str:
    statuses = {sweep.project.trial(each).status() for each in work.existing}
    if statuses.intersection(DONE):
        return "done"
    return "running" if "running" in statuses else "resume" if statuses else "new"


def _described(point: Point) -> str:
    pairs = masked_params(point.values).items()
    return printable(
        "  ".join(f"{k}={v if isinstance(v, str) else json.dumps(v)}" for k, v in pairs)
    )
