"""What a fork records of where it came from. See docs/reference/format.md."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from skelly.base.document import Document, Key
from skelly.base.values import decode
from skelly.folder.record import Record
from skelly.folder.trial_dir import TrialDir


class Parent(NamedTuple):
    """Where a fork went on from.

    Attributes:
        trial_id: The id of its parent, which may since have been removed.
        iteration: That of the parent's checkpoint.
    """

    trial_id: str
    iteration: int


class Start(NamedTuple):
    """What makes two forks' starts the same work. A resumed parent may save an iteration anew."""

    parent: Parent
    sha256: str


class Ancestor(Document):
    """A trial as it was when it saved the checkpoint that the next one went on from."""

    trial_id = Key[str]()
    iteration = Key[int]()
    params = Key[dict[str, Any]]()
    code = Key[str | None]()
    changed_params = Key[Sequence[str]](())  # By its resumes up to then.
    lines = Key[dict[str, int]]()  # Of each journal, as in the checkpoint's record.

    @property
    def place(self) -> Parent:
        """Where it was left."""
        return Parent(self.trial_id, self.iteration)

    @property
    def values(self) -> dict[str, Any]:
        """Its parameters, as the trial had them."""
        return dict(decode(self.params))


class Fork(Document):
    """A record's `fork`. It says all that readers need, so the parent may be removed."""

    asked = Key[str]()
    command = Key[str | None](None)
    restored = Key[bool]()
    checkpoint = Key[dict[str, Any]]()

    @classmethod
    def of(cls, record: Record) -> Fork | None:
        """Return what a trial was asked to go on from, whether or not it has."""
        return None if record.fork is None else cls(record.fork)

    @property
    def lineage(self) -> tuple[Ancestor, ...]:
        """The root first, and the parent last."""
        return tuple(map(Ancestor, self.raw["lineage"]))

    @property
    def parent(self) -> Parent:
        """The last of its lineage."""
        return self.lineage[-1].place

    @property
    def start(self) -> Start:
        """What forks of the same weights share."""
        return Start(self.parent, str(self.checkpoint.get("sha256")))


def lineage_of(record: Record) -> tuple[Ancestor, ...]:
    """Return the trials whose weights a trial did inherit, the root first."""
    fork = Fork.of(record)
    return fork.lineage if fork and fork.restored else ()


def parent_of(record: Record) -> Parent | None:
    """Return a trial's parent. A fork that has not restored has none."""
    fork = Fork.of(record)
    return fork.parent if fork and fork.restored else None


def start_of_work(record: Record) -> Start | None:
    """Return where a trial's work starts, which an unfinished fork may have yet to restore."""
    fork = Fork.of(record)
    return fork.start if fork and (fork.restored or not record.is_done) else None


def held_record(trial: TrialDir) -> Path:
    """Return where a fork keeps its parent's record."""
    return trial.records / "parent.json"


def held_checkpoint(trial: TrialDir) -> Path:
    """Return the folder in which a fork keeps its parent's checkpoint, under that one's name."""
    return trial.records / "parent"


def held_generators(trial: TrialDir) -> Path:
    """Return where a fork keeps the random generators of its parent's other ranks."""
    return trial.records / "parent-generators"
