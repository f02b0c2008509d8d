"""Choosing the checkpoint that a fork goes on from, and keeping hold of it."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import itertools
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import orjson

from skelly.base import files
from skelly.base.messages import warn
from skelly.base.params import flatten_params
from skelly.base.secrets import masked_params
from skelly.base.text import brief, first_few, storable
from skelly.base.values import decode, encode, same
from skelly.errors import SkellyError, UsageError
from skelly.folder import forks
from skelly.folder.checkpoints import records
from skelly.folder.checkpoints.records import CheckpointRecord
from skelly.folder.circumstances import source_of
from skelly.folder.forks import Fork, Parent, Start
from skelly.folder.identity import is_output
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import Record, UnreadableTrial
from skelly.folder.references import KEYWORDS
from skelly.folder.trial_dir import TrialDir
from skelly.index.codes import Codes
from skelly.tracking import resuming
from skelly.tracking.param_changes import changes_between

_AT_ITERATION = re.compile(r"(.+)@(-?\d+)", re.DOTALL)
_MAX_LISTED = 12


class ForkPoint(NamedTuple):
    """A parent's checkpoint. If the parent has lost it or is gone, its forks still have it."""

    project: ProjectDir
    fork: Fork

    @classmethod
    def choose(cls, project: ProjectDir, reference: object, command: object = None) -> ForkPoint:
        """Return what `TRIAL` or `TRIAL@ITERATION` means.

        Args:
            command: All that was given, if running it again is to go on with its earlier work.
        """
        if not isinstance(reference, str | os.PathLike) or not os.fspath(reference):
            raise UsageError(
                f"fork must be a trial's id or name, such as 'base' or 'base@1000', not "
                f"{brief(reference)}."
            )
        asked = storable(os.fsdecode(reference))
        try:
            point = cls._named(project, asked)
        except SkellyError as error:
            raise UsageError(f"Cannot fork {brief(asked)}: {error}", kind=error.kind) from None
        key = None if command is None else _digest([asked, command])
        point = cls(point.project, Fork(point.fork.raw | {"asked": asked, "command": key}))
        return point._as_before() if key else point

    @classmethod
    def _named(cls, project: ProjectDir, asked: str) -> ForkPoint:
        split = _AT_ITERATION.fullmatch(asked)
        name, iteration = (split[1], int(split[2])) if split else (asked, None)
        parent = None
        try:
            parent = resuming.locate(project, name)
            project, record = ProjectDir.of(parent), parent.read()
            return cls(project, _new_fork(parent, record, _checkpoint(parent, iteration)))
        except SkellyError as error:
            if error.kind not in ("no_trial", "no_checkpoint"):
                raise
            wanted = parent.id if parent else name
            for _, _, fork in _forks_in(project):
                was_its_name = parent is None and name not in KEYWORDS and fork.asked == asked
                if was_its_name or fork.parent == (wanted, iteration):
                    return cls(project, fork)
            raise

    def _as_before(self) -> ForkPoint:
        """Keep to where this command forked before, if that work is unfinished or is the parent."""
        own = [each for each in _forks_in(self.project) if each[2].command == self.fork.command]
        if not own or own[0][2].start == self.start:
            return self
        before = ForkPoint(self.project, own[0][2])
        records = [record for _, record, fork in own if fork.start == before.start]
        if all(record.is_done and record.id != self.origin.trial_id for record in records):
            return self
        warn(
            f"{self.fork.asked!r} meant {before} when this command first ran, so it goes on with "
            f"that work. What it means now is {self.reference}; to fork that, name it so."
        )
        return before

    @classmethod
    def for_trial(
        cls, project: ProjectDir, reference: object, resume: object, command: object
    ) -> ForkPoint:
        """As `choose`, but a fork may be resumed by the very call that began it."""
        if resume in (None, "auto") or not isinstance(resume, str | os.PathLike):
            return cls.choose(project, reference, command if resume == "auto" else None)
        trial = resuming.locate(project, resume)
        return cls.of_resumed(trial, trial.read(), reference)

    @classmethod
    def of_resumed(cls, trial: TrialDir, record: Record, reference: object) -> ForkPoint:
        """Return a trial's own fork, or raise if `reference` is not what began it."""
        point = cls.of(trial, record)
        text = os.fspath(reference) if isinstance(reference, os.PathLike) else reference
        if point is None or text not in (point.fork.asked, point.reference):
            raise UsageError(
                f"Trial {trial.id} was not forked from {brief(text)}, and a fork is a new trial. "
                "Either resume or fork.",
                kind="conflict",
            )
        return point

    @classmethod
    def of(cls, trial: TrialDir, record: Record) -> ForkPoint | None:
        """Return what a trial was asked to go on from."""
        fork = Fork.of(record)
        return cls(ProjectDir.of(trial), fork) if fork else None

    @property
    def origin(self) -> Parent:
        """The parent's id, and the checkpoint's iteration."""
        return self.fork.parent

    @property
    def start(self) -> Start:
        """What forks of the same weights share."""
        return self.fork.start

    @property
    def parent(self) -> TrialDir:
        """The parent's directory, which may be gone."""
        return self.project.trial(self.origin.trial_id)

    @property
    def reference(self) -> str:
        """The text that means this checkpoint, whatever else the project comes to hold."""
        return "{}@{}".format(*self.origin)

    def __str__(self) -> str:
        return f"trial {self.origin.trial_id} at iteration {self.origin.iteration}"

    def parent_record(self) -> Record:
        """Return the parent's record."""
        path = self.record_file()
        return Record.parse(path.read_bytes(), path)

    def record_file(self) -> Path:
        """Return where the parent's record is, or a copy of it."""
        if self.parent.exists():
            return self.parent.record_file
        for path in map(forks.held_record, self._siblings()):
            if path.is_file():
                return path
        raise UsageError(
            f"Cannot fork {self}: it is no longer in {self.project}. Copy it back, or fork "
            "another trial.",
            kind="no_trial",
        )

    def checkpoint(self, own: TrialDir | None = None, *, thorough: bool = False) -> Path:
        """Return where the checkpoint is now, looking first in the fork `own`."""
        saved = self._saved
        if own is not None and saved.matches(held := self._held_by(own), thorough=thorough):
            return held
        if path := saved.locate(self.parent, thorough=thorough):
            return path
        for path in map(self._held_by, self._siblings()):
            if saved.matches(path, thorough=thorough):
                return path
        raise SkellyError(
            f"The checkpoint of {self} is missing or has changed, and no fork of it has a copy. "
            f"Copy {saved.home(self.parent)} back, or fork from another checkpoint.",
            kind="no_checkpoint",
        )

    def generators(self, own: TrialDir | None = None) -> Path:
        """Return where ranks other than 0 kept their random generators, if they did."""
        original = self.parent.generators(self._saved.attempt, self._saved.iteration)
        holders = itertools.chain(
            filter(None, [own]), () if original.is_dir() else self._siblings()
        )
        return next(filter(Path.is_dir, map(forks.held_generators, holders)), original)

    def files(self) -> list[Path]:
        """Return what a machine that cannot see the project needs in order to make the fork."""
        found = [self.record_file()]
        with contextlib.suppress(SkellyError):  # Work that is done, or under way, can do without.
            found += [self.checkpoint(), self.generators()]
        # A fork is known for one by its record.
        forks_used = (t for t in self._siblings() if any(t.path in p.parents for p in found))
        is_parents = all(self.parent.path in path.parents for path in found)
        return found + ([] if is_parents else [trial.record_file for trial in forks_used])

    def create_trial(self, record: Record) -> TrialDir:
        """Make the fork, with what it needs of a parent that may prune it at any moment."""
        source = self.checkpoint()
        self._warn_of_shared_outputs(decode(record.params))
        record.fork = self.fork.raw | {"restored": False}
        trial = self.project.create_trial(record)
        try:
            target = self._held_by(trial)
            target.parent.mkdir(parents=True, exist_ok=True)
            with files.replacing(forks.held_record(trial)) as draft:
                draft.write_bytes(self.record_file().read_bytes())
            with files.replacing(target) as draft:
                records.link_or_copy(source, draft, may_link=not self._saved.registered)
            if (generators := self.generators()).is_dir():
                with files.replacing(forks.held_generators(trial)) as draft:
                    records.link_or_copy(generators, draft, may_link=True)
        except (OSError, SkellyError) as error:
            warn(
                f"Trial {trial.id} could not keep its parent's checkpoint ({error}). Keep {self} "
                "until the fork has saved one of its own."
            )
        return trial

    def _warn_of_shared_outputs(self, params: Mapping[str, Any]) -> None:
        """A fork inherits where its parent wrote, along with everything else."""
        old = self.fork.lineage[-1].values
        folders = (name for name in params if is_output(name) and name.endswith("_dir"))
        if shared := [
            name for name in folders if params[name] and same(params[name], old.get(name))
        ]:
            warn(
                f"This fork has its parent's {first_few(shared)}, so the script may write over the "
                "parent's files there. Give it another, or write to skelly.trial_dir()."
            )

    @property
    def _saved(self) -> CheckpointRecord:
        try:
            return records.parse_fields(self.fork.checkpoint)
        except (LookupError, TypeError, ValueError) as error:
            raise UnreadableTrial(
                f"The record of a fork of {self} is damaged ({error}). Restore its trial.json."
            ) from None

    def _held_by(self, trial: TrialDir) -> Path:
        # A script's function may go by the suffix.
        return forks.held_checkpoint(trial) / PurePosixPath(self._saved.path).name

    def _siblings(self) -> Iterator[TrialDir]:
        return (trial for trial, _, fork in _forks_in(self.project) if fork.start == self.start)


def warn_if_unrestored(trial: TrialDir) -> None:
    """Tell of a fork that trains, or has trained, from the start."""
    with contextlib.suppress(UnreadableTrial):
        if (point := ForkPoint.of(trial, trial.read())) and not point.fork.restored:
            warn(
                f"Trial {trial.id} was to be a fork of {point}, but has not called "
                "skelly.restore_checkpoint(). It inherits no weights, and has no parent."
            )


def inherited(parent: Record, given: dict[str, Any]) -> dict[str, Any]:
    """Lay a block's flat parameters over its parent's. A value replaces all that was under it."""
    kept = {
        name: value
        for name, value in parent.starting_params().items()
        if not any(name.startswith(f"{new}.") or new.startswith(f"{name}.") for new in given)
    }
    return kept | given


def _forks_in(project: ProjectDir) -> Iterator[tuple[TrialDir, Record, Fork]]:
    """Yield the newest first."""
    for trial_id, record in reversed(project.records().items()):
        if fork := Fork.of(record):
            yield project.trial(trial_id), record, fork


def _digest(command: object) -> str:
    # Inside a list, a mapping is not flattened.
    plain = encode(masked_params(flatten_params({"command": [command]})))
    return hashlib.sha256(orjson.dumps(plain, option=orjson.OPT_SORT_KEYS)).hexdigest()[:20]


def _checkpoint(parent: TrialDir, iteration: int | None) -> CheckpointRecord:
    saved = records.current_records(parent)
    for each in reversed(saved):
        if iteration in (None, each.iteration) and each.locate(parent):
            if iteration is None and each is not saved[-1]:
                warn(
                    f"The checkpoint of trial {parent.id} at iteration {saved[-1].iteration} is "
                    f"missing or has changed, so the fork goes on from {each.iteration}."
                )
            return each
    present = {each.iteration for each in saved if each.locate(parent, quick=True)} - {iteration}
    if iteration is None or not present:
        problem = ". Let it call skelly.save_checkpoint(), or fork another trial"
    else:
        nearest = sorted(sorted(present, key=lambda each: abs(each - iteration))[:_MAX_LISTED])
        more = len(present) - len(nearest)
        problem = f" at iteration {iteration}. Choose one of {', '.join(map(str, nearest))}"
        problem += f", or of the {more:,} further off" * bool(more)
    raise SkellyError(f"Trial {parent.id} has no checkpoint{problem}.", kind="no_checkpoint")


def _new_fork(parent: TrialDir, record: Record, saved: CheckpointRecord) -> Fork:
    params = record.params_at(saved.attempt)
    if later := list(changes_between(params, record.params)):
        warn(
            f"Trial {parent.id} changed {first_few(later)} after that checkpoint, and its fork "
            "inherits the latest values. Give any that are to be as they were."
        )
    described = [a.number for a in record.attempts if a.provenance and a.number <= saved.attempt]
    number = max(described, default=1)
    code = Codes().of_copy(parent.source(number), source_of(record, number))
    ancestor = {"trial_id": parent.id, "iteration": saved.iteration, "params": params}
    changed = {n: 0 for a in record.attempts if a.number <= saved.attempt for n in a.changed_params}
    ancestor |= {"code": code and code.id, "changed_params": list(changed), "lines": saved.lines}
    lineage = [*(each.raw for each in forks.lineage_of(record)), ancestor]
    checkpoint = encode(dataclasses.asdict(saved))
    return Fork({"restored": False, "checkpoint": checkpoint, "lineage": lineage})
