"""One trial, with everything about it decided, and running it."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from skelly.errors import SkellyError
from skelly.harness.command_line import DEFAULT_SEED, is_seed
from skelly.store.trial_file import read_record
from skelly.text import printable
from skelly.tracking.lifecycle import Trial


class Plan(NamedTuple):
    """A call and how to record it. Making a plan runs nothing and writes nothing."""

    call: Callable[[], Any]
    params: dict[str, Any]
    seed: int
    project: Path
    launch: dict[str, Any]
    name: str | None = None
    tags: Sequence[str] = ()

    def trial(self) -> Trial:
        params = {**self.params}
        recorded = params.setdefault("seed", self.seed)
        if not is_seed(recorded) or recorded != self.seed:
            params["skelly_seed"] = self.seed
        return Trial(
            self.project, params, name=self.name, tags=self.tags, seed=self.seed, launch=self.launch
        )


def choose_seed(given: int | None, own: Any) -> int:
    """Return the harness's seed if given, else the script's own if it is one, else the default."""
    if given is not None:
        return given
    return int(own) if is_seed(own) else DEFAULT_SEED


def run_in(trial: Trial, call: Callable[[], Any]) -> Any:
    """Make the call inside the trial, saying where that is as it starts and as it ends."""
    place = None
    try:
        with trial:
            if trial.is_owner:
                place = _short_path(trial.dir)
                _say(f"started {place}")
            return call()
    finally:
        if place is not None:
            _say(f"{_status(trial)} {place}")


def _status(trial: Trial) -> str:
    try:
        status = read_record(trial.dir)["status"]
    except (SkellyError, OSError):
        return "ended"
    return "ended" if status == "running" else status  # The end could not be recorded.


def _short_path(path: Path) -> str:
    here = os.getcwd()
    return printable(str(path.relative_to(here) if path.is_relative_to(here) else path))


def _say(message: str) -> None:
    # A closed pipe must not hide how the trial ended.
    with contextlib.suppress(OSError, ValueError):
        print(f"skelly: {message}", file=sys.stderr, flush=True)
