"""Each rank's random generators in a checkpoint, or beside it.

A one-file checkpoint is rank 0's. It cannot ask the others for their generators, since many scripts
save on rank 0 alone. So each rank that does call `save_checkpoint` writes a small file of its own.
"""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from skelly.base import files
from skelly.base.messages import warn
from skelly.errors import SkellyError
from skelly.tracking import randomness
from skelly.tracking.checkpoints import torch_files
from skelly.tracking.checkpoints.own_entry import OWN_KEY
from skelly.tracking.checkpoints.state import trees


def restore_generators(own: Mapping[str, Any], *, is_this_ranks: bool) -> None:
    """Set the global generators from an entry, which may be that of another rank."""
    if is_this_ranks:
        randomness.restore(own["random"])
        return
    # Ranks that were seeded alike may count on drawing alike, as when each shuffles the data.
    if randomness.is_seeded_as(own["random"]):
        randomness.restore(own["random"])
        instead = "It has rank 0's seed for torch, so it goes on with rank 0's generators."
    else:
        randomness.branch(own["iteration"])
        instead = "It goes on with new ones, drawn from its seed and the iteration."
    warn(
        f"The checkpoint of iteration {own['iteration']} has no random generators of this rank. "
        f"{instead} A resume is exact only on as many ranks, if each lived to call save_checkpoint."
    )


class Turns:
    """Numbers a process's saves of each iteration, so that ranks can tell which belong together."""

    def __init__(self) -> None:
        self._counts: dict[int, int] = {}
        self._marked: tuple[tuple[int, str], int] | None = None

    def take(self, iteration: int) -> int:
        """Return the number of a new save, from 1."""
        self._counts[iteration] = self._counts.get(iteration, 0) + 1
        return self._counts[iteration]

    def mark(self, own: dict[str, Any]) -> None:
        """Put a new save's number in its entry. A mere repeat keeps the number, and so its hash."""
        turn = self.take(own["iteration"])
        drawn = trees.mapped(own["random"], lambda _, v: v.tolist() if torch.is_tensor(v) else v)
        moment = own["iteration"], repr(drawn)
        if self._marked is None or self._marked[0] != moment:
            self._marked = moment, turn
        own["turn"] = self._marked[1]


def keep_beside(folder: Path, rank: int, turn: int, state: Mapping[str, Any]) -> None:
    """Write this rank's generators: the global ones, and those in the script's dict."""
    kept = {"random": randomness.capture(), "generators": states_of_generators(state)}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with files.replacing(_file(folder, rank, turn)) as draft:
            torch_files.write(kept, draft)
    except OSError as error:
        warn(
            f"Rank {rank} cannot keep its random generators in {folder}: {error.strerror}. A "
            "resume will work, but not draw the same numbers.",
            key="generators beside",
        )


def found_beside(folder: Path, rank: int, own: dict[str, Any]) -> bool:
    """Put this rank's generators in the place of rank 0's, and say whether they were there."""
    try:
        own |= torch_files.read(_file(folder, rank, own.get("turn", 0)))
    except SkellyError:
        return False
    return True


def states_of_generators(state: Mapping[str, Any]) -> dict[trees.Place, torch.Tensor]:
    """Return those of the generators in a script's dict, which are each rank's own too."""
    return {place: each.get_state() for place, each in generators_in(state).items()}


def give_own_generators(
    state: Mapping[str, Any], saved: dict[str, Any], *, is_this_ranks: bool
) -> None:
    """Change what was saved of the generators in a script's dict from rank 0's to this rank's."""
    own = saved[OWN_KEY]
    for place, generator in generators_in(state).items():
        if not isinstance(firsts := trees.at(saved, place), torch.Tensor):
            continue
        if is_this_ranks:
            trees.replaced(saved, place, own.get("generators", {}).get(place, firsts))
            continue
        scratch = torch.Generator(generator.device)
        if scratch.set_state(firsts).initial_seed() != (seed := generator.initial_seed()):
            scratch.manual_seed(randomness.mixed(seed, own["iteration"]))
            trees.replaced(saved, place, scratch.get_state())


def _file(folder: Path, rank: int, turn: int) -> Path:
    return folder / f"rank-{rank}-{turn}.pt"


def generators_in(state: Mapping[str, Any]) -> dict[trees.Place, torch.Generator]:
    """Find the generators in a script's dict."""
    return {at: leaf for at, leaf in trees.leaves(dict(state)) if isinstance(leaf, torch.Generator)}
