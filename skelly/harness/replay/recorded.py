"""An earlier trial's parameters, as the objects that its function was given."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from skelly.base import files
from skelly.base.params import flatten_params, hides_settings
from skelly.base.secrets import has_mask, masked_params
from skelly.base.text import brief
from skelly.base.values import decode
from skelly.errors import SkellyError, UsageError
from skelly.folder.earlier_forms import Given, Restated, warn_of_unsure
from skelly.folder.launch import Launch
from skelly.folder.trial_dir import TrialDir
from skelly.harness.replay import value_types
from skelly.tracking import resuming


class Unrecoverable(UsageError):
    """A parameter whose value the record does not hold in full."""


class Recorded:
    """What a trial was started with.

    Attributes:
        params: The flattened parameters, with the changes of any resume.
        launches: The flags and configs that led to them, oldest first.
        checked: The names whose values the script changed between the flags and the trial.
    """

    def __init__(self, trial_dir: Path) -> None:
        self.dir = trial_dir
        self.record = TrialDir(trial_dir).read()
        if "imported" in self.record.launch.raw:
            raise SkellyError(
                f"Trial {trial_dir.name} was imported from another tool's files, which hold no "
                "code to run. Start a new trial with its parameters, which `skelly show` lists."
            )
        self.params = self.record.starting_params()
        self.launch: dict[str, Any] = decode(self.record.launch.raw)
        self.launches: list[dict[str, Any]] = [
            *self.launch.get("earlier", ()),
            replayed_part(self.launch),
            *(decode(attempt.launch.raw) for attempt in self.record.attempts if attempt.launch),
        ]
        self.checked: list[str] = self.launches[-1].get("checked", [])
        self._types: dict[str, Any] = self.launches[-1].get("types", {})

    @classmethod
    def find(cls, project: Path, reference: files.StrPath) -> Recorded:
        """Read the trial meant by an id or part of one, a name, a directory, `best` or `last`."""
        try:
            return cls(resuming.locate(project, reference))
        except SkellyError as error:
            raise UsageError(f"Cannot resume in {project}: {error}", kind=error.kind) from None

    @property
    def seed(self) -> Any:
        """The seed that skelly used."""
        return self.params.get("skelly_seed", self.params.get("seed"))

    def as_rerun(self, launch: dict[str, Any]) -> dict[str, Any]:
        """Return the launch of a rerun, which keeps this trial's flags behind its own."""
        own = {"rerun_of": self.dir.name, "script_argv": self.script_argv()}
        return {**launch, **own, "earlier": self.launches}

    def warn_before_rerun(self) -> None:
        """Name the parameters that a rerun cannot be sure to repeat."""
        unsure = [name for name, value in self.params.items() if hides_settings(name, value)]
        warn_of_unsure(self.dir.name, unsure, "The rerun has the values that it is given now.")

    def script_argv(self) -> list[str]:
        """Return the words that followed the script on its command line."""
        launch = self.launch
        if "script_argv" in launch or "function" not in launch:
            return list(launch.get("script_argv", launch.get("argv", [])))
        words: list[str] = self.record.provenance.get("command", [])
        names = {Path(launch.get("script") or "").name, launch.get("module")}
        for index, word in enumerate(words):
            if {word, Path(word).name, Path(word.rpartition(":")[0]).name} & names - {""}:
                return words[index + 1 :]
        return []

    def require_origin(self, origin: dict[str, Any]) -> None:
        """Refuse to go on with the work of another script or function."""
        if not Launch(self.launch).is_same_script(Launch(origin)):
            raise UsageError(
                f"Trial {self.dir.name} belongs to {origin_text(self.launch)}, not to "
                f"{origin_text(origin)}. Resume it with that, or choose another trial."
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
        description = self._types.get(name)
        rebuilt = []
        with contextlib.suppress(LookupError, TypeError, ValueError):
            rebuilt.append(value_types.rebuild(name, self.stored(name), description))
        # Stored forms can be equal where types are not, as with a Path and its text.
        typed = any("style" in launch for launch in self.launches)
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
            f"The parameter {name!r} of trial {self.dir.name} {cause}. Give it again: "
            f"--{name} VALUE on a command line, or {name}=... in a call."
        )


def replayed_part(launch: dict[str, Any]) -> dict[str, Any]:
    """Return what a launch says of the parameters, without what it says of the script."""
    keys = ("style", "argv", "config", "types", "checked")
    return {key: launch[key] for key in keys if key in launch}


def origin_text(launch: dict[str, Any]) -> str:
    """Name the code that a launch ran."""
    if str(launch.get("module")).startswith("skelly.recipes."):
        return "the built-in classifier"
    place = launch.get("script") or launch.get("module") or "a notebook or prompt"
    function = launch.get("function")
    return f"{function}() in {place}" if function else f"a skelly.trial() block in {place}"
