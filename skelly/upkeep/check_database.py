"""Checking `skelly.db` without creating, upgrading or rolling it back."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from skelly.folder.names import DATABASE
from skelly.index import database
from skelly.index.inspection import examine
from skelly.upkeep.findings import Finding


def check_database(project: Path) -> Iterator[Finding]:
    """Report a corrupt database. One that is missing, older or behind is mended by any reader."""
    path = project / DATABASE
    if not path.exists():
        return
    try:
        examine(path)
    except (OSError, database.DatabaseError) as error:
        if database.is_damage(error):
            fix = "`skelly index` makes a new one from the trial folders; no result is lost."
            yield Finding("damaged_database", path, f"It is damaged ({error}).", fix)
            return
        cause, fix = str(error), "Check again once it is readable and no program holds it."
        if isinstance(error, database.OtherRevision):
            fix = "Upgrade skelly."
        elif "readonly" in cause:
            cause, fix = "a killed write has yet to be undone", "`skelly index` undoes it."
        problem = f"It was not checked: {cause}."
        yield Finding("unchecked_database", path, problem, fix, is_damage=False)
