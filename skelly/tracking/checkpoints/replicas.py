"""Checking that rank 0's one file holds the weights that other ranks gave `save_checkpoint`.

Nobody can wait for an answer, since many scripts save on rank 0 alone. So each rank leaves an
outline of its weights in the project, and whichever comes second compares: at a save, or at the
trial's end. Ranks that hold the same leave the same file, and only when they have new weights.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from skelly.base import files
from skelly.base.text import first_few
from skelly.errors import SkellyError
from skelly.folder.project_dir import ProjectDir
from skelly.folder.trial_dir import TrialDir
from skelly.tracking import notices
from skelly.tracking.checkpoints.state import shards, trees
from skelly.tracking.checkpoints.state.taking import Taken

# A call's "site" and "iteration", and its "tensors": by name, the shape and a sample of a weight.
Outline = dict[str, Any]

_FIRST = "first.json"
_SAMPLED = 8
_REMEDY = (
    "To save a model that is split among ranks, make its tensors DTensors, or have each rank write "
    "a file in one folder under skelly.trial_dir(), and pass that folder to save_checkpoint."
)


class Replicas:
    """One rank's side of the comparison.

    Args:
        alert: Is given a title, a text and a level.
    """

    def __init__(
        self,
        trial: TrialDir,
        attempt: int,
        alert: Callable[[str, str, str], None],
        *,
        is_first: bool,
    ) -> None:
        self._folder = ProjectDir.of(trial).launches / f"weights-{trial.id}-{attempt}"
        self._alert, self._is_first = alert, is_first
        self._outlines: list[Outline] = []
        self._known: set[str] = set()
        # The iteration that each place in the script last saved.
        self._reached: dict[str, int] = {}
        # The outlines of other ranks than 0, by file, and the files that need no further look.
        self._open: dict[str, Outline] = {}
        self._settled = {_FIRST}

    def note(self, taken: Taken, iteration: int) -> None:
        """Tell the other side of a save, and raise if rank 0 is known to leave weights out."""
        site, tensors = notices.call_site(), dict(_tensors_of(taken))
        self._reached[site] = iteration
        if not self._known.issuperset(tensors):
            self._known.update(tensors)
            described = {name: _described(*each) for name, each in tensors.items()}
            outline = {"site": site, "iteration": iteration, "tensors": described}
            self._outlines.append(outline)
            if not self._is_first:
                name = f"{hashlib.sha256(json.dumps(outline).encode()).hexdigest()[:16]}.json"
                self._open[name] = outline
                self._write(name, outline)
        self._compare(has_ended=False)

    def end(self) -> None:
        """Compare for the last time."""
        self._compare(has_ended=True)

    def _compare(self, *, has_ended: bool) -> None:
        first: Any = {"outlines": self._outlines, "reached": self._reached, "has_ended": has_ended}
        if self._is_first:
            self._write(_FIRST, first)
            with contextlib.suppress(OSError):
                for name in set(os.listdir(self._folder)) - self._settled - self._open.keys():
                    if name.endswith(".json") and (outline := self._read(name)):
                        self._open[name] = outline
        elif not self._open or not (first := self._read(_FIRST)):
            return
        for name, outline in list(self._open.items()):
            if _has_passed(first, outline):
                self._refuse_missing(first["outlines"], outline)
                self._tell_of_differing(first, outline)
                self._settled.add(name)
                del self._open[name]

    def _refuse_missing(self, firsts: list[Outline], other: Outline) -> None:
        held = {name for each in firsts for name in each["tensors"]}
        if missing := [name for name in other["tensors"] if name not in held]:
            raise SkellyError(
                f"The checkpoint cannot be saved whole: at iteration {other['iteration']} another "
                f"rank gave {first_few(missing)}, which rank 0 does not have. A one-file "
                f"checkpoint holds only rank 0's part, as do any saved so far. {_REMEDY}",
                kind="unsupported",
            )

    def _tell_of_differing(self, first: dict[str, Any], other: Outline) -> None:
        """The script may mean it, as with replicas that are averaged now and then."""
        alike = [each for each in first["outlines"] if each["iteration"] == other["iteration"]]
        if other["site"] in first["reached"]:  # Elsewhere, rank 0 may save an average alone.
            alike = [each for each in alike if each["site"] == other["site"]]
        differing = []
        for name, described in other["tensors"].items():
            versions = [each["tensors"][name] for each in alike if name in each["tensors"]]
            if described and versions and described not in versions:
                differing.append(name)
        if differing:
            self._alert(
                "The checkpoints hold only rank 0's weights",
                f"At iteration {other['iteration']}, another rank had other values or shapes for "
                f"{first_few(differing)}. {_REMEDY}",
                "error",
            )

    def _write(self, name: str, content: dict[str, Any]) -> None:
        with contextlib.suppress(OSError):  # The save itself says so, if the disk is at fault.
            self._folder.mkdir(parents=True, exist_ok=True)
            with files.replacing(self._folder / name) as draft:
                draft.write_text(json.dumps(content), "ascii")

    def _read(self, name: str) -> Any:
        try:
            return json.loads(Path(self._folder, name).read_bytes())
        except (OSError, ValueError):
            return None


def _has_passed(first: dict[str, Any], other: Outline) -> bool:
    """Say whether rank 0 has made the save of an outline. It may make others alone before that."""
    reached = first["reached"]
    sites = list(reached) if first["has_ended"] else [other["site"]]
    return any(reached[site] >= other["iteration"] for site in sites if site in reached)


def _tensors_of(taken: Taken) -> Iterator[tuple[str, tuple[torch.Tensor, bool]]]:
    """Yield each tensor that may be a part of a model, and whether it is surely a weight."""
    parameters = taken.parameter_places()
    for place, leaf in trees.leaves(taken.values):
        if not shards.is_dense(leaf) or trees.is_optimizers(taken.values, place):
            continue
        # A list may be a rank's own history, which grows at its own pace.
        is_named = not isinstance(place[-1], int) or leaf.dim() > 1
        if place in parameters or (leaf.is_floating_point() and leaf.dim() and is_named):
            is_weight = place in parameters or (
                leaf.dim() > 1 and str(place[-1]).endswith("weight")
            )
            yield trees.name_of(place), (leaf, is_weight)


def _described(tensor: torch.Tensor, is_weight: bool) -> str:
    if not is_weight:
        return ""
    row = tensor.detach()[(0,) * (tensor.dim() - 1)].reshape(-1)
    return f"{list(tensor.shape)} {row[:_SAMPLED].tolist()}"
