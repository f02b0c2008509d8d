"""A command as a sweep: checking it against the axes, and turning each point into work."""

from __future__ import annotations

import dataclasses
import functools
import os
import re
import shlex
import shutil
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from skelly.base import settings, stand_in
from skelly.base.messages import warn
from skelly.base.secrets import masked_argv, masked_params
from skelly.base.text import brief
from skelly.errors import SkellyError, UsageError, suggest
from skelly.folder.circumstances import inputs_of, latest_described, source_of
from skelly.folder.identity import Match
from skelly.folder.launch import Launch, SweptCommand
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import Record
from skelly.folder.swept_values import SEED
from skelly.folder.trial_dir import TrialDir
from skelly.harness.commands import job, placeholders
from skelly.harness.commands.space import CommandAxes
from skelly.harness.commands.tidying import tidy
from skelly.harness.config.reading import read_config
from skelly.harness.flags import harness_flags, sweep_flags
from skelly.harness.flags.parser import FlagParser
from skelly.harness.sweep.command import run_points
from skelly.harness.sweep.points import digest, refuse_secrets, warn_of_edits
from skelly.sweep.options import Options
from skelly.sweep.progress import PointOutcome, SweepProgress
from skelly.sweep.search import DEFAULT_SAMPLES
from skelly.sweep.space import Space
from skelly.sweep.work import Point, Work
from skelly.tracking import ranks
from skelly.tracking.assignment import LATE_RANK_0
from skelly.tracking.provenance import inputs
from skelly.tracking.provenance.present import PresentCode

_USAGE = "skelly sweep [FLAGS]... -- COMMAND..."
# `1e-3` and `0.001` are one point.
_SMALL_NUMBER = r"(?<![^=])\d+\.?\d*[eE]-\d{1,2}$"
_OWN_FLAGS = {name: harness_flags.FLAGS[name] for name in ("project", "fresh_code", "remote")} | {
    "config": {"metavar": "FILE", "help": "YAML, JSON or TOML file with the axes"}
}


def run(flags: Sequence[str], words: Sequence[str]) -> bool:
    """Run the sweep of a command that these flags ask for; say whether every point is done."""
    if ranks.is_distributed():
        raise UsageError(
            "a sweep starts its own processes. Put torchrun in its command, after the --.",
            kind="unsupported",
        )
    settings.check_switches()
    return run_points(CommandSweep(_parse(flags), words), lambda project: None)


def _parse(flags: Sequence[str]) -> dict[str, Any]:
    about = "Run COMMAND once for each point, with each {name} filled in, and with no shell."
    parser = FlagParser(usage=_USAGE, description=about)
    known = sweep_flags.FLAGS | _OWN_FLAGS
    parser.add_skelly_flags("sweep", known, (), prefix="")
    given, extra = parser.parse_known_args(flags)
    if extra:
        flag = extra[0].partition("=")[0]
        hint = suggest(flag, (f"--{name}" for name in known)) if flag.startswith("-") else ""
        if any(word.endswith(".py") for word in extra):
            hint = "To sweep a script by its flags, name it first: skelly sweep SCRIPT [FLAGS]..."
        raise UsageError(
            f"{brief(flag)} is no flag of a sweep, and the command's own words go after the --. "
            f"{hint or 'The values of a --grid are separated by commas.'}",
            kind="unknown_name",
        )
    return {k: tuple(v) if isinstance(v, list) else v for k, v in vars(given).items()}


class CommandSweep:
    """A sweep whose command has a place for each of its values. Making one writes nothing.

    A point is the filled-in command and its folder, since nothing else is known before it runs.
    """

    def __init__(self, flags: dict[str, Any], words: Sequence[str]) -> None:
        self.project = ProjectDir(flags.pop("project", None))
        self._is_fresh = flags.pop("fresh_code", False)
        config = read_config(flags.pop("config")) if "config" in flags else None
        self.options, self._words = Options(**flags), list(words)
        self._axes = axes = CommandAxes(config, self.options)
        has_seeds = self.options.seeds is not None
        names = [*axes.grid, *axes.ranges, *axes.fixed, *[SEED] * has_seeds]
        placeholders.require_exactly(words, names, has_seeds=has_seeds)
        space = Space(axes.grid, axes.ranges, identity="")
        space.refuse_too_large(self.options.seeds, self.options.samples or DEFAULT_SAMPLES)
        for name, values in axes.grid.items():
            self._check_values(name, values)
        self._require_program()
        if self._is_fresh and not settings.is_on(settings.SNAPSHOT):
            _code_of(None, "").require()
        self.changed_files: set[str] = set()
        self._code_of = functools.cache(_code_of)
        self._records = {
            key: record for key, record in self.project.records().items() if _is_here(record)
        }
        self._by_command: dict[str, list[str]] = defaultdict(list)
        for key, record in self._records.items():
            self._by_command[_key(record.launch.command)].append(key)
        ranges = {name: dataclasses.astuple(each) for name, each in axes.ranges.items()}
        fixed = masked_params({name: text for name, (text, _) in axes.spelt({}).items()})
        identity = digest([masked_argv(words), axes.grid, ranges, fixed])
        passed_over = frozenset(
            key
            for key, record in self._records.items()
            if (record.launch.sweep or {}).get("space") == identity
            and not self._counts(self.project.trial(key), record)
        )
        self.space = dataclasses.replace(space, identity=identity, passed_over=passed_over)

    def _check_values(self, name: str, values: list[Any]) -> None:
        refuse_secrets(name, values)
        texts = [self._axes.spelt({name: value})[name][0] for value in values]
        commands = (placeholders.filled(self._words, {name: text}) for text in texts)
        if len({tuple(masked_argv(each)) for each in commands}) < len(set(texts)):
            raise UsageError(
                f"the command takes {name} as a secret, which is never recorded, so its trials "
                "could not be told apart. Sweep a label, and look the secret up in the script.",
                kind="ambiguous",
            )

    def _require_program(self) -> None:
        """A cluster's nodes may have programs that this machine lacks."""
        program = self._words[0]
        is_known = self.options.backend == "local" and not placeholders.names_in([program])
        if program and (not is_known or shutil.which(program)):
            return
        fix = "Check its spelling, and that it is on $PATH and may be run."
        if program.endswith(".py"):
            fix = f"Name its Python too: -- python {program}"
        elif "=" in program.partition(" ")[0]:
            fix = f"No shell reads the command. Set variables with env: -- env {program}"
        elif " " in program:
            fix = "No shell reads the command, so leave out the quotes around it."
        raise UsageError(f"cannot run {brief(program)}. {fix}", kind="io")

    def prepare(self, point: Point) -> Work:
        """Return what it takes to run a point, and the trials that have run it before."""
        argv, launch = self._launch(point)
        key = _key(launch.command)
        trials = (self.project.trial(each) for each in self._by_command.get(key, ()))
        matches = [
            Match(trial, self._records[trial.id].is_done, [], [])
            for trial in trials
            if self._counts(trial, self._records[trial.id])
        ]
        if matches:
            present = self._present(self._records[matches[-1].trial.id])
            matches, edited = present.prefer(matches[::-1], self._records)
            if edited:
                self.changed_files.update(edited)
                warn_of_edits(edited, present.option)
        existing = tuple(sorted(match.trial.id for match in matches))
        payload = job.CommandOrder(argv, launch.raw).payload(self.project)
        key = f"command-{digest([key, launch.command.folder])}"
        return Work(point, key, existing, job.ARGUMENTS, payload, self._counts)

    def command(self, point: Point) -> list[str]:
        """Return what a point runs, without its secrets."""
        return list(self._launch(point)[1].command.argv)

    def progress(self, total: int) -> SweepProgress:
        """Return what reports on the sweep."""
        return _Progress(self.project, total, self.options, self._words)

    def wrap_up(self) -> None:
        """Settle what only several trials can show."""
        try:
            tidy(self.project)
        except OSError as error:
            warn(f"Cannot settle the trials' parameters: {error}. Mend that, and sweep again.")

    def _launch(self, point: Point) -> tuple[list[str], Launch]:
        spelt = self._axes.spelt(point.values)
        texts = {name: text for name, (text, _) in spelt.items()}
        argv = placeholders.filled(self._words, texts)
        command = {
            "words": self._words,
            "folder": os.getcwd(),
            "values": {name: value for name, (_, value) in spelt.items()},
            "texts": texts,
            "flags": placeholders.flags_of(self._words),
            "argv": argv,
        }
        launch = Launch({"command": command, "sweep": point.note})
        if stand_in.is_on():  # A node of Ray's does not inherit that.
            launch.wandb = True
        return argv, launch.plain().masked()

    def _counts(self, trial: TrialDir, record: Record) -> bool:
        """A trial that ran with another value or rank than its point's must not be resumed."""
        is_wrong = record.launch.command.contradictions or record.latest.error == LATE_RANK_0
        if is_wrong and record.status == "failed":
            return False
        if not self._is_fresh:
            return True
        present = self._present(record)
        edited = present.changes_since(trial, record)
        if edited is None and source_of(record, latest_described(record)):
            present.require()  # Or every run of the sweep would begin anew.
        # A job that another driver has just started has yet to copy its source.
        return record.status == "running" if edited is None else not edited

    def _present(self, record: Record) -> PresentCode:
        """Only a trial can tell which script the command runs. Its folder may have moved since."""
        source = source_of(record, latest_described(record))
        if not source.get("script"):
            return self._code_of(None, os.getcwd())
        root = os.path.abspath(os.path.relpath(source["root"], record.launch.command.folder))
        had = tuple(os.path.join(root, name) for name in inputs_of(source))
        return self._code_of(os.path.join(root, source["script"]), root, had)


def _code_of(script: str | None, root: str, had: Sequence[str] = ()) -> PresentCode:
    """Besides the inputs that a trial had, Hydra's folder may have gained some."""
    named = inputs.named_by([], [script], os.getcwd()) if script else []
    found = list(dict.fromkeys([*filter(os.path.isfile, had), *named]))
    launch = Launch({"script": script, "style": "argparse"})
    return PresentCode(launch, {}, [os.path.dirname(script or ""), root], found)


def _key(command: SweptCommand) -> str:
    argv = masked_argv(placeholders.filled(command.words, command.texts))
    return digest([re.sub(_SMALL_NUMBER, lambda m: f"{Decimal(m[0]):f}", word) for word in argv])


def _is_here(record: Record) -> bool:
    """Say whether a trial is of a command in this folder, or in one that may have moved here."""
    command = record.launch.command
    is_gone = not os.path.isdir(command.folder)
    return bool(command) and (is_gone or os.path.samefile(command.folder, os.curdir))


class _Progress(SweepProgress):
    """Ends a sweep whose command records nothing, before every point has run for nothing."""

    def __init__(
        self, project: ProjectDir, total: int, options: Options, words: Sequence[str]
    ) -> None:
        super().__init__(project, total, options)
        self._program = shlex.quote(words[0])

    def show_outcome(self, point: Point, outcome: PointOutcome) -> None:
        super().show_outcome(point, outcome)
        trials = map(self._project.trial, self.trial_ids)
        if outcome.reason == job.NO_TRIAL and not any(trial.exists() for trial in trials):
            fix = "If it was written for W&B, put `skelly wandb --` in front of the sweep"
            if stand_in.is_on():
                fix = "See that its flags turn W&B on, and that $WANDB_MODE is not `disabled`"
            raise SkellyError(
                f"The command, {self._program} ..., opened no trial, so the sweep has nothing to "
                f"compare. {fix}. Otherwise open one with skelly.trial() or one of skelly's "
                "loggers.",
                kind="no_trial",
            )
