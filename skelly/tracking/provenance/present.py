"""The code that a trial started now would have, and how earlier trials' code differs from it."""

from __future__ import annotations

import functools
import os
import posixpath
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from skelly.base import settings
from skelly.base.messages import warn
from skelly.base.text import first_few
from skelly.errors import SkellyError, UsageError
from skelly.folder.circumstances import latest_described, source_key, source_of
from skelly.folder.code.version import Code, code_of
from skelly.folder.identity import Match
from skelly.folder.launch import Launch
from skelly.folder.record import Record
from skelly.folder.trial_dir import TrialDir
from skelly.tracking.provenance import modules
from skelly.tracking.provenance.layout import CodeLayout
from skelly.tracking.provenance.source import SourceCopy


class PresentCode:
    """Reads nothing until it is asked about a trial, and parses nothing if the bytes are equal.

    Args:
        params: The names of the work's parameters, one of which may have taken the option's name.
        search_path: The `sys.path` of that trial's process, if it is not this one.
        inputs: The shell scripts and configs that count as its code.

    Attributes:
        option: How this launch asks that only the present code's trials count.
    """

    def __init__(
        self,
        launch: Launch,
        params: Mapping[str, Any],
        search_path: Sequence[str] = (),
        inputs: Sequence[str] = (),
    ) -> None:
        self._inputs = inputs
        self._script, self._search_path = launch.script, list(search_path or sys.path)
        self._changes: dict[str, list[str]] = {}
        self._versions: dict[tuple[str, ...], Code | None] = {}
        is_taken = "fresh_code" in params
        if launch.has_flags:
            self.option = "--skelly-fresh_code" if is_taken else "--fresh_code"
        elif is_taken and launch.function:
            self.option = "@skelly.experiment(fresh_code=True)"
        else:
            self.option = "fresh_code=True"

    def require(self) -> Code:
        """Return the code, or raise if no trial could ever be found to have it."""
        if not settings.is_on(settings.SNAPSHOT):
            raise UsageError(
                f"{self.option} goes by each trial's copy of its source, and {settings.SNAPSHOT} "
                "is off, so none is kept. Turn that on, or use another project.",
                kind="conflict",
            )
        if (code := self._version()) is None:
            raise UsageError(
                f"{self.option} compares your script and the files that it imports, and this work "
                "has none that skelly can copy. Leave it out, and use another project for other "
                "code.",
                kind="unsupported",
            )
        if code.script is None:
            files = first_few(sorted(code.files))
            warn(f"With no script, {self.option} sees only edits to {files}.", key="no script")
        return code

    def is_code_of(self, trial: TrialDir, record: Record) -> bool:
        """Say whether a trial is known to have run this code."""
        return self.changes_since(trial, record) == []

    def changes_since(self, trial: TrialDir, record: Record) -> list[str] | None:
        """Name the files that differ from a trial's, or return None if either code is unknown."""
        source = source_of(record, latest_described(record))
        if (key := source_key(source)) and key not in self._changes:
            found = [] if key == self._key else self._compared(trial, record)
            if found is not None:  # Another trial with these files may have its copy intact.
                self._changes[key] = found
        return self._changes.get(key)

    def prefer(
        self, matches: Sequence[Match], records: Mapping[str, Record]
    ) -> tuple[list[Match], list[str]]:
        """Let this code's trials stand for some work if it has any; else name the changed files.

        Finished work stays finished, whichever code did it.
        """
        deciding = [match for match in matches if match.is_done] or matches
        try:
            found = [(m, self.changes_since(m.trial, records[m.trial.id])) for m in deciding]
        except (OSError, SkellyError):  # With no room for a copy, the work still goes on.
            return list(matches), []
        if own := [match for match, files in found if files == []]:
            return own, []
        return list(matches), next((files for _, files in found if files), [])

    def _compared(self, trial: TrialDir, record: Record) -> list[str] | None:
        from skelly.index.codes import Codes

        if (now := self._version()) is None or (then := Codes().of_record(trial, record)) is None:
            return None
        if then.is_imported:
            return None
        if now.id != then.id and (others := self._other_files(then, now)):
            now = self._version(others) or now
        return [] if now.id == then.id or now.may_be(then) else now.differing_files(then)

    def _other_files(self, then: Code, now: Code) -> tuple[str, ...]:
        """Return a trial's root, and those of its files that a trial would not start with now.

        It may have found them only as it ran, or been launched with more on its import path.
        """
        root = self._layout.root
        if then.script and now.script:  # Another way of launching may give another root.
            steps_up = [os.pardir] * posixpath.normpath(then.script).count("/")
            root = os.path.join(root, os.path.dirname(now.script), *steps_up)
        paths = (os.path.normpath(os.path.join(root, name)) for name in sorted(then.files))
        others = (path for path in paths if self._layout.name_of(path) not in now.files)
        found = list(filter(os.path.isfile, others))
        return (os.path.normpath(root), *found) if found else ()

    @functools.cached_property
    def _layout(self) -> CodeLayout:
        return self._layout_with(self._search_path)

    def _layout_with(self, search_path: Sequence[str]) -> CodeLayout:
        layout = CodeLayout(self._script, modules.imported().own, search_path)
        layout.take_in(self._inputs)
        return layout

    @functools.cached_property
    def _key(self) -> str:
        with tempfile.TemporaryDirectory(prefix="skelly-code-") as folder:
            return source_key(self._copy_to(Path(folder), ()))

    def _version(self, others: tuple[str, ...] = ()) -> Code | None:
        if others not in self._versions:
            with tempfile.TemporaryDirectory(prefix="skelly-code-") as folder:
                self._versions[others] = code_of(Path(folder), self._copy_to(Path(folder), others))
        return self._versions[others]

    def _copy_to(self, folder: Path, others: Sequence[str]) -> dict[str, Any]:
        """Copy as a trial does, whose limits and masked secrets are part of its code's id."""
        layout, own = self._layout, modules.imported().own
        if others and not layout.holds(others[0]):
            layout = self._layout_with([*self._search_path, others[0]])
        copy = SourceCopy(layout, folder)
        copy.take(own)
        copy.take_late({path: path for path in others[1:]})
        return {"script": layout.script and layout.name_of(layout.script)} | copy.described()
