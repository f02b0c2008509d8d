"""The errors that skelly raises."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from typing_extensions import Self

ErrorKind = Literal[
    "invalid",  # A value, flag or expression that skelly cannot take.
    "conflict",  # Arguments that are each valid, and do not go together.
    "setting",  # A mistyped SKELLY_* variable.
    "unknown_name",  # No such metric, parameter, flag, column, model or data set.
    "ambiguous",  # The input could mean several things.
    "no_project",
    "no_trial",  # No trial fits what was typed.
    "no_checkpoint",
    "no_result",  # The trials hold nothing to rank, draw or export.
    "no_direction",  # Nothing says whether a metric is better high or low.
    "outside_trial",  # A call that needs an open trial.
    "busy",  # A trial is running, or another process holds what is needed.
    "changed",  # Parameters, code or state differ from what the trial recorded.
    "not_repeatable",  # The trial does not record enough to be run again.
    "diverged",  # Two copies of a trial each went their own way.
    "damaged",  # One of a project's own files.
    "newer_format",
    "bad_file",  # A config, or a file to import, that cannot be understood.
    "io",  # The system could not read or write a path.
    "too_large",
    "missing_extra",
    "unsupported",  # Not possible on this machine, or for this kind of thing.
    "external",  # Ray, Slurm, remote storage or a download failed.
]

_MAX_LISTED_NAMES = 12


class SkellyError(Exception):
    """Bad input, or a state that the user must mend. The message names the cause and the fix.

    Attributes:
        kind: What went wrong, as a word for programs: "no_trial" or "damaged", for example.
    """

    kind: ErrorKind = "invalid"

    def __init__(self, *args: object, kind: ErrorKind | None = None) -> None:
        super().__init__(*args)
        if kind:
            self.kind = kind


class UsageError(SkellyError):
    """A bad flag or config file, found before any trial starts."""


class BadFile(SkellyError):
    """A truncated, foreign or ambiguous file. The message names it, the cause and the fix."""

    kind = "bad_file"

    @classmethod
    def at(cls, path: object, why: str, line: int | None = None) -> Self:
        """Return the error for a file, or for one of its lines."""
        return cls(f"{path}: line {line}: {why}" if line else f"{path}: {why}")


def suggest(name: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the known names nearest to a wrong one."""
    import difflib

    names = sorted(set(known))
    if not names:
        return "There are none yet."
    wanted = name.casefold()
    close = difflib.get_close_matches(wanted, {known.casefold() for known in names}, n=4)
    near = [known for match in close for known in names if known.casefold() == match]
    near += [known for known in names if wanted and wanted in known.casefold()]
    if near:
        return f"Did you mean {' or '.join(map(repr, list(dict.fromkeys(near))[:4]))}?"
    listed = ", ".join(map(repr, names[:_MAX_LISTED_NAMES]))
    unlisted = len(names) - _MAX_LISTED_NAMES
    return f"Choose from {listed}{f' and {unlisted} more' if unlisted > 0 else ''}."
