"""Finding, among the `skelly.trial` blocks that a script runs, the one that repeats a trial.

Equal parameters cannot decide it alone. They may hold a time or a fresh folder, and several blocks
may have the same ones. Nor can the block's place, since a loop's order may have changed.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from typing import Any, NamedTuple

from skelly.base.params import flatten_params
from skelly.base.secrets import masked_params
from skelly.base.values import same
from skelly.errors import SkellyError
from skelly.folder.earlier_forms import Given
from skelly.folder.trial_dir import TrialDir
from skelly.harness.flags.harness_flags import is_seed
from skelly.harness.replay.recorded import Recorded
from skelly.tracking import runtime
from skelly.tracking.lifecycle import Trial


class NewBlock(NamedTuple):
    """A trial of the rerun's process, beside the trial that is to be repeated.

    Attributes:
        changed: The parameters in which they differ, with this one's values.
        offset: How many blocks later in the script this one is, if both record their place.
    """

    trial: TrialDir
    changed: dict[str, Any]
    offset: int | None
    is_running: bool

    @classmethod
    def read(
        cls, trial: TrialDir, recorded: Recorded, old: Mapping[str, Any] | None = None
    ) -> NewBlock:
        record = trial.read()
        own, wanted = record.launch.block, recorded.launch.block
        offset = own - wanted if own and wanted else None
        changed = changed_params(record.starting_params(), old or recorded.params)
        return cls(trial, changed, offset, record.status == "running")


def closest(blocks: Sequence[NewBlock]) -> NewBlock:
    """Return the block with the fewest other parameters, and of those the nearest in place."""
    # In a tie the last, since the script was stopped after the one that it found to match.
    return min(blocks[::-1], key=lambda block: (len(block.changed), abs(block.offset or 0)))


def stop_short(blocks: Iterable[NewBlock]) -> bool:
    """Say whether these blocks all come before the trial's."""
    return all(block.offset is not None and block.offset < 0 for block in blocks)


def redirect(recorded: Recorded) -> None:
    """Make `skelly.trial` start new trials beside the old one, until that one is repeated."""
    started: list[tuple[Trial, dict[str, Any]]] = []
    home = recorded.project
    earlier = list(map(home.trial, home.trial_ids()))

    def open_block(project: object, params: object, **options: Any) -> Trial:
        # Its name would make the old trial's ambiguous.
        options |= {"resume": None, "name": None}
        if (point := recorded.fork) and os.fspath(options.get("fork") or "") == point.fork.asked:
            options["fork"] = point  # The parent may have saved again since.
        if recorded.launch.compare is not None and blocks_so_far() + 1 == recorded.launch.block:
            params, options["seed"] = reseeded(params, options.get("seed"), recorded.params)
        upcoming = Trial(home, params, **options)
        given = Given(masked_params(upcoming.params), params)
        old = given.restate(recorded.params).params  # They may be stored in an earlier form.
        blocks = []
        for each, its_old in started:
            with contextlib.suppress(SkellyError):  # Made, and not started yet.
                blocks.append(NewBlock.read(TrialDir(each.dir), recorded, its_old))
        if _has_repeated(blocks, changed_params(given.masked, old), earlier):
            raise SystemExit(0)  # The rest of a loop's trials were not asked for.
        started.append((upcoming, old))
        return upcoming

    runtime.block_hook = open_block


def blocks_so_far() -> int:
    """Count the blocks that this process has made."""
    return runtime.blocks_by_job.total()


def reseeded(params: Any, seed: int | None, wanted: Mapping[str, Any]) -> tuple[Any, int | None]:
    """Return a block's `params` and `seed`, changed to the seed among the wanted parameters."""
    given = flatten_params(params)
    if seed is None and is_seed(given.get("seed")):
        return params, None  # The script seeds itself, and skelly has no say.
    new = wanted.get("skelly_seed", wanted.get("seed"))
    if not is_seed(new):
        return params, seed
    if "skelly_seed" in wanted:
        return given | {"skelly_seed": new}, new
    if "seed" not in given or same(given["seed"], new):
        return params, new
    # In place, for a script that goes on to read its seed from there.
    with contextlib.suppress(AttributeError, TypeError):
        if isinstance(params, MutableMapping):
            params["seed"] = new
        else:
            params.seed = new
        return params, new
    return given | {"seed": new}, new


def _has_repeated(
    blocks: list[NewBlock], upcoming: Mapping[str, Any], earlier: list[TrialDir]
) -> bool:
    if stop_short(blocks) or (best := closest(blocks)).is_running:
        return False
    if not best.changed:
        return True
    is_likely = best.offset == 0 and len(best.changed) <= len(upcoming)
    return is_likely and not any(_shares(trial, best.changed) for trial in earlier)


def _shares(trial: TrialDir, params: Mapping[str, Any]) -> bool:
    """Say whether a trial has one of these values, which is then a setting and no fresh name."""
    try:
        given = trial.read().starting_params()
    except SkellyError:
        return False
    return any(name in given and same(given[name], value) for name, value in params.items())


def changed_params(params: Mapping[str, Any], old: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: params.get(name)
        for name in {**old, **params}
        if name not in old or name not in params or not same(old[name], params[name])
    }
