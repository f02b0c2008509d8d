"""The files that a fork keeps of its parent, and which other trials have the same."""

from __future__ import annotations

import contextlib
import filecmp
import os
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from skelly.base import files
from skelly.errors import SkellyError
from skelly.folder import forks
from skelly.folder.checkpoints import records
from skelly.folder.checkpoints.records import CheckpointRecord
from skelly.folder.kinds import lies_in
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import Record
from skelly.folder.trial_dir import TrialDir

_ANY = TrialDir("trial")


def _name(path: Path) -> str:
    return path.relative_to(_ANY.path).as_posix()


_CHECKPOINT, _GENERATORS = _name(forks.held_checkpoint(_ANY)), _name(forks.held_generators(_ANY))


def is_inherited(name: str) -> bool:
    """Say whether a trial's file is of its parent's checkpoint, or of the generators beside it."""
    return lies_in(name, (_CHECKPOINT, _GENERATORS))


class Inheritance(NamedTuple):
    """A parent, and its record of the checkpoint that a fork goes on from."""

    parent_id: str
    saved: CheckpointRecord

    @classmethod
    def of(cls, record: Record | None) -> Inheritance | None:
        """Return None for a trial that is no fork, or whose record of that is damaged."""
        with contextlib.suppress(LookupError, SkellyError, TypeError, ValueError):
            if record is not None and (fork := forks.Fork.of(record)):
                parent_id = fork.parent.trial_id
                if parent_id == Path(parent_id).name and parent_id.strip(".\0") == parent_id:
                    return cls(parent_id, records.parse_fields(fork.checkpoint))
        return None

    @property
    def key(self) -> tuple[object, ...]:
        """What is equal for forks that keep the same files under the same names."""
        return self.parent_id, self.saved.order, self.saved.path, self.saved.sha256

    @property
    def place(self) -> str:
        """Where a fork keeps the checkpoint."""
        return f"{_CHECKPOINT}/{PurePosixPath(self.saved.path).name}"

    def in_parent(self, name: str) -> str:
        """Return the parent's name for one of a fork's inherited files."""
        if lies_in(name, [self.place]):
            return self.saved.path + name.removeprefix(self.place)
        generators = _ANY.generators(self.saved.attempt, self.saved.iteration)
        return _name(generators) + name.removeprefix(_GENERATORS)

    def is_scripts_own(self, name: str) -> bool:
        """Say whether the parent's script may write over its file, which a link would follow."""
        return self.saved.registered and lies_in(name, [self.place])

    def is_hashed(self, name: str) -> bool:
        """Say whether the record vouches for one of a fork's inherited files."""
        listed = self.saved.digests
        is_listed = listed is None or name.removeprefix(f"{self.place}/") in listed
        return is_listed and lies_in(name, [self.place])


def share_inherited(trial: TrialDir, names: Iterable[str]) -> None:
    """Make those of a fork's files that are copies of its parent's or a sibling's into links."""
    if (ours := Inheritance.of(trial.read())) is None:
        return
    project, left = ProjectDir.of(trial), set(filter(is_inherited, names))

    def holders() -> Iterator[tuple[TrialDir, dict[str, str]]]:
        linkable = (name for name in left if not ours.is_scripts_own(name))
        yield project.trial(ours.parent_id), {name: ours.in_parent(name) for name in linkable}
        for trial_id, record in project.records().items():
            if trial_id != trial.id and (theirs := Inheritance.of(record)):
                twins = {name: name for name in left if theirs.key == ours.key}
                yield project.trial(trial_id), twins

    for holder, twins in holders():
        for name, twin in twins.items():
            with contextlib.suppress(OSError):  # It is gone, or there are no links: the copy stays.
                original, copy = holder.path / twin, trial.path / name
                if files.is_inside(original, project) and filecmp.cmp(original, copy, False):
                    with files.replacing(copy) as draft:
                        os.link(original, draft)
                    left.remove(name)
        if not left:
            return
