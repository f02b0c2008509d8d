"""Finding the trial that a person means."""

from __future__ import annotations

from collections.abc import Mapping

from skelly.errors import SkellyError, suggest

_MAX_LISTED = 5


def find_trial(reference: str, names: Mapping[str, str | None]) -> str:
    """Return the id meant by an id, `last`, a name, or a part of an id, tried in that order.

    Args:
        reference: What the person typed.
        names: Each trial's name by its id, oldest trial first.
    """
    if not names:
        raise SkellyError(f"There is no trial {reference!r}: the project has no trials yet.")
    if reference in names:
        return reference
    if reference == "last":
        return list(names)[-1]
    matches = [trial_id for trial_id, name in names.items() if name == reference]
    matches = matches or [trial_id for trial_id in names if reference and reference in trial_id]
    if len(matches) == 1:
        return matches[0]
    if matches:
        listed = ", ".join(matches[:_MAX_LISTED]) + (", ..." if len(matches) > _MAX_LISTED else "")
        raise SkellyError(
            f"{reference!r} could be any of {len(matches)} trials: {listed}. Give one's id."
        )
    known = ["best", "last", *(name or trial_id[-6:] for trial_id, name in names.items())]
    raise SkellyError(f"There is no trial {reference!r}. {suggest(reference, known)}")
