"""Loading a checkpoint of either kind: into a script's objects, or as a plain dict."""

from __future__ import annotations

from collections.abc import Mapping, MutableMapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from skelly.base.messages import warn
from skelly.base.text import first_few
from skelly.errors import SkellyError, suggest
from skelly.folder.checkpoints import records
from skelly.folder.checkpoints.records import CheckpointRecord
from skelly.folder.trial_dir import TrialDir
from skelly.tracking import ranks
from skelly.tracking.checkpoints import optimizer_settings, own_entry, rank_generators, torch_files
from skelly.tracking.checkpoints.own_entry import OWN_KEY
from skelly.tracking.checkpoints.sharded.meeting import Meeting
from skelly.tracking.checkpoints.state import shards, trees
from skelly.tracking.checkpoints.state.putting import Fitting, Unread, put
from skelly.tracking.checkpoints.state.taking import Incomplete, Taken
from skelly.tracking.param_changes import Changes

if TYPE_CHECKING:
    from skelly.tracking.checkpoints.sharded.folder import Folder


def as_dict(path: Path) -> dict[str, Any]:
    """Return what a script saved, whole and on the CPU."""
    opened = _Opened(path)
    opened.warn_of_differences(opened.values, "The result has")
    opened.values.pop(OWN_KEY, None)
    return opened.read(Fitting(opened.values, path))


class Together(NamedTuple):
    """The ranks that restore sharded state, and how it stands on this one."""

    meeting: Meeting
    taken: Taken

    @classmethod
    def for_state(cls, state: Mapping[str, Any]) -> Together | None:
        """Return None if this rank can restore a script's dict alone."""
        taken = Taken(state)
        return cls(Meeting("restore_checkpoint"), taken) if taken.is_sharded else None

    def locate(self, trial: TrialDir, record: CheckpointRecord) -> Path | None:
        """Find a whole checkpoint for all ranks, each of which hashes some of a folder's files."""
        meeting, home = self.meeting, record.home(trial)
        listed = sorted((record.digests or {}).items())

        def has_whole_share() -> bool:
            if not trial.exists():
                raise SkellyError(
                    f"Rank {meeting.rank} cannot see {trial}. Put the project on a filesystem that "
                    "all ranks have at the same path.",
                    kind="unsupported",
                )
            share = listed[meeting.rank :: meeting.size]
            try:
                return all(records.digest(home / name) == sha256 for name, sha256 in share)
            except OSError:
                return False

        def decide(are_whole: list[bool]) -> list[Path | None]:
            found = home if listed and all(are_whole) else record.locate(trial, thorough=True)
            return [found] * meeting.size

        path: Path | None = meeting.step(has_whole_share, decide)
        return path


def load_into(
    state: MutableMapping[str, Any],
    path: Path,
    changes: Changes,
    generators: Path | None,
    rank: int,
    together: Together | None,
    *,
    is_parents: bool,
) -> None:
    """Load a checkpoint into the objects in `state`, replace its plain values, restore chance.

    Args:
        changes: How the trial's parameters differ from those that it was saved under.
        generators: Where ranks other than 0 kept theirs beside it. None if none are to be restored.
        rank: Whose generators, and other values of one rank, this process is to get.
        is_parents: Whether the checkpoint is that of a fork's parent.
    """
    step = together.meeting.step if together else lambda work: work()
    taken = together.taken if together else None
    opened: _Opened
    added: set[str] = set()

    def open_() -> None:
        nonlocal opened
        if taken is not None and isinstance(taken.failure, Incomplete):
            raise taken.failure
        opened = _Opened(path)
        if is_parents:
            added.update(optimizer_settings.add_newcomers(state, opened.values))
        opened.see_as(rank, generators, state)

    def read() -> None:
        wanted = {key: opened.values[key] for key in state}
        opened.values |= opened.read(Fitting(wanted, path, taken))
        if generators is None:
            for place, generator in rank_generators.generators_in(state).items():
                if trees.at(opened.values, place) is not None:
                    trees.replaced(opened.values, place, generator.get_state())
        elif OWN_KEY in opened.values:
            rank_generators.give_own_generators(
                state, opened.values, is_this_ranks=opened.is_this_ranks
            )
        optimizer_settings.amend(
            state, opened.values, own_entry.built_of(opened.values), changes, added
        )

    # FSDP1 calls collectives in the last two, which no rank may enter once another has failed.
    step(open_)
    step(read)
    step(lambda: put(state, opened.values, path, taken))
    if OWN_KEY in opened.values and generators is not None:
        rank_generators.restore_generators(
            opened.values[OWN_KEY], is_this_ranks=opened.is_this_ranks
        )


class _Opened:
    """A file, or a folder whose tensors are yet to be read."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._folder: Folder | None = None
        self.is_this_ranks = True
        if path.is_dir():
            from skelly.tracking.checkpoints.sharded import folder

            self._folder = folder.Folder(path)
        self.values = self._folder.values if self._folder else torch_files.read(path)

    def see_as(self, rank: int, generators: Path | None, state: Mapping[str, Any]) -> None:
        for key in state:
            if key not in self.values:
                known = [str(name) for name in self.values if name != OWN_KEY]
                raise SkellyError(
                    f"{self._path} has no {key!r} to restore. {suggest(str(key), known)}",
                    kind="unknown_name",
                )
        if self._folder is not None:
            self.is_this_ranks = rank < self._folder.ranks
            self.values[OWN_KEY] = self._folder.own_entry(rank if self.is_this_ranks else 0)
            if self._folder.ranks == ranks.world_size():
                self._folder.see_as(rank)
            else:
                self.warn_of_differences(state, "On another number of ranks, each gets")
        elif rank > 0 and OWN_KEY in self.values:
            is_there = generators and rank_generators.found_beside(
                generators, rank, self.values[OWN_KEY]
            )
            self.is_this_ranks = bool(is_there)

    def warn_of_differences(self, wanted: Mapping[str, Any], who: str) -> None:
        if self._folder is None:
            return
        settled = rank_generators.generators_in(wanted)
        differing = [at for at in self._folder.differing if at[0] in wanted and at not in settled]
        if names := list(map(trees.name_of, differing)):
            warn(
                f"The {self._folder.ranks} ranks that saved {self._path} had different values for "
                f"{first_few(names)}. {who} those of the lowest rank."
            )

    def read(self, fitting: Fitting) -> dict[str, Any]:
        unread = [(saved, target) for saved, target in fitting.reads if isinstance(saved, Unread)]
        if self._folder is not None:
            self._folder.read(unread)
        for saved, target in fitting.reads:
            if not isinstance(saved, Unread):
                for offset, part in shards.parts_of(target).items():
                    part.copy_(shards.window(saved.detach(), offset, part.shape))
        return fitting.values
