"""An earlier trial's parameters, as the objects that its function was given."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skelly.base import files
from skelly.base.params import flatten_params, hides_settings
from skelly.base.secrets import has_mask, masked_params
from skelly.base.text import brief
from skelly.errors import SkellyError, UsageError
from skelly.folder.earlier_forms import Given, Restated, warn_of_unsure
from skelly.folder.forks import start_of_work
from skelly.folder.launch import Launch
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import Record
from skelly.folder.trial_dir import TrialDir
from skelly.harness.replay import value_types
from skelly.tracking import resuming
from skelly.tracking.notices import as_rank_zero

if TYPE_CHECKING:
    from skelly.tracking.forking import ForkPoint


class Unrecoverable(UsageError):
    """A parameter whose value the record does not hold in full."""

    kind = "not_repeatable"


class Recorded:
    """What a trial was started with.

    Attributes:
        params: The flattened parameters, with the changes of any resume.
        launches: The flags and configs that led to them, oldest first.
        checked: The names whose values the script changed between the flags and the trial.
    """

    def __init__(self, trial: TrialDir, record: Record | None = None) -> None:
        self.trial, self.project = trial, ProjectDir.of(trial)
        self.record = record or trial.read()
        if self.record.launch.imported is not None:
            raise SkellyError(
                f"Trial {trial.id} was imported from another tool's files, which hold no "
                "code to run. Start a new trial with its parameters, which `skelly show` lists.",
                kind="not_repeatable",
            )
        self.params = self.record.starting_params()
        self.launch = self.record.launch.decoded()
        self.launches = [
            *self.launch.earlier,
            self.launch.replayed_part(),
            *(attempt.launch.decoded() for attempt in self.record.attempts if attempt.launch),
        ]
        self.checked = self.launches[-1].checked

    @classmethod
    def find(cls, project: ProjectDir, reference: files.StrPath) -> Recorded:
        """Read the trial meant by an id or part of one, a name, a directory, `best` or `last`."""
        try:
            trial = resuming.locate(project, reference)
            # Rank 0 may have changed the parameters by the time that another rank reads them.
            question = f"record {os.path.basename(reference)}"
            raw = as_rank_zero(ProjectDir.of(trial), question, lambda: trial.read().raw)
            return cls(trial, Record(raw))
        except SkellyError as error:
            raise UsageError(f"Cannot resume in {project}: {error}", kind=error.kind) from None

    @classmethod
    def parent_at(cls, point: ForkPoint) -> Recorded:
        """Read the trial that is to be forked, be it gone since an earlier fork."""
        return cls(point.parent, point.parent_record())

    @property
    def fork(self) -> ForkPoint | None:
        """Where a trial that repeats this one must start."""
        if start_of_work(self.record) is None:
            return None
        from skelly.tracking.forking import ForkPoint

        return ForkPoint.of(self.trial, self.record)

    def as_parent(self, launch: Launch) -> Launch:
        """Return a launch as that of this trial's fork, whose own flags lie over this one's."""
        return launch.after(self.launches)

    @property
    def seed(self) -> Any:
        """The seed that skelly used."""
        return self.params.get("skelly_seed", self.params.get("seed"))

    def as_rerun(self, launch: Launch) -> Launch:
        """Return a launch as that of this trial's rerun."""
        return launch.as_rerun(self.trial.id, self.script_argv(), self.launches)

    def warn_before_rerun(self) -> None:
        """Name the parameters that a rerun cannot be sure to repeat."""
        unsure = [name for name, value in self.params.items() if hides_settings(name, value)]
        warn_of_unsure(self.trial.id, unsure, "The rerun has the values that it is given now.")

    def script_argv(self) -> list[str]:
        """Return the words that followed the script on its command line."""
        launch = self.launch
        if launch.script_argv is not None:
            return list(launch.script_argv)
        if launch.function is None:
            return list(launch.argv)
        words: list[str] = self.record.provenance.get("command", [])
        names = {Path(launch.script or "").name, launch.module}
        for index, word in enumerate(words):
            if {word, Path(word).name, Path(word.rpartition(":")[0]).name} & names - {""}:
                return words[index + 1 :]
        return []

    def require_origin(self, origin: Launch) -> None:
        """Refuse to go on with the work of another script or function."""
        if not self.launch.is_same_script(origin):
            raise UsageError(
                f"Trial {self.trial.id} belongs to {self.launch.origin_text()}, not to "
                f"{origin.origin_text()}. Resume it with that, or choose another trial.",
                kind="conflict",
            )

    def stored(self, name: str) -> dict[str, Any]:
        """Return what is recorded under a name and its dotted parts."""
        return {k: v for k, v in self.params.items() if k == name or k.startswith(f"{name}.")}

    def is_masked(self, name: str) -> bool:
        """Say whether a secret was taken out of this parameter."""
        return has_mask(list(self.stored(name).values()))

    def holds(self, name: str, value: object) -> bool:
        """Say whether this value would be recorded just as the parameter was."""
        return self._match(name, value) is not None

    def is_guess(self, name: str, value: object) -> bool:
        """Say whether this value fits the record only as other settings would."""
        match = self._match(name, value)
        return match is not None and bool(match.unsure)

    def _match(self, name: str, value: object) -> Restated | None:
        flat = flatten_params({name: value})
        if has_mask(list(flat.values())):
            return None
        return Given(masked_params(flat), {name: value}).match(self.stored(name))

    def value(self, name: str, candidates: Iterable[Any] = ()) -> Any:
        """Return a parameter as an object: the first candidate that fits, or one made anew."""
        description = self.launches[-1].types.get(name)
        rebuilt = []
        with contextlib.suppress(LookupError, TypeError, ValueError):
            rebuilt.append(value_types.rebuild(name, self.stored(name), description))
        # Stored forms can be equal where types are not, as with a Path and its text.
        typed = any(launch.style for launch in self.launches)
        for candidate in itertools.chain(candidates, rebuilt):
            is_plain = value_types.describe(candidate) is None
            fits = (
                not typed
                or is_plain == (description is None)
                or any(candidate is r for r in rebuilt)
            )
            if self.holds(name, candidate) and fits:
                return candidate
        if self.is_masked(name):
            cause = "was taken for a secret, which is never recorded"
        else:
            cause = f"was an object, which cannot be made again from {brief(self.stored(name))}"
        raise Unrecoverable(
            f"The parameter {name!r} of trial {self.trial.id} {cause}. Give it again: "
            f"--{name} VALUE on a command line, or {name}=... in a call."
        )
