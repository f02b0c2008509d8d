"""The versions of the code and of the packages that a project's trials ran."""

from __future__ import annotations

import contextlib
import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from skelly.base.text import brief
from skelly.folder.circumstances import Maker, maker_of, packages_of, source_of
from skelly.folder.code.version import Code
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import Record, UnreadableTrial
from skelly.index.codes import Codes
from skelly.index.queries import TrialEntry
from skelly.postprocess.repository import Checkout

_TITLE_WIDTH = 40


class Versions:
    """Answers from the trials' files, so it outlives the read that listed them.

    Args:
        trials: All of the project's, by start time.
    """

    def __init__(self, project: ProjectDir, trials: Sequence[TrialEntry]) -> None:
        self._project, self._trials, self._codes = project, trials, Codes()
        self._by_key: dict[str, Code] = {}
        self._titles: dict[str, str | None] = {}
        self._makers: dict[int, Maker] = {}

    def maker(self, trial: TrialEntry) -> Maker:
        """Return a trial's `maker_of`, looking into one of those that ran alike."""
        key = trial.circumstances.packages
        if key not in self._makers and (record := self._record(trial)):
            self._makers[key] = maker_of(record)
        return self._makers.get(key, "native")

    def command(self, trial: TrialEntry) -> list[str]:
        """Return the words that started a trial, unless a sweep did, which tells its own apart."""
        record = self._record(trial)
        if record is None or record.launch.command or record.launch.sweep:
            return []
        words = record.provenance.get("command")
        return list(map(str, words)) if isinstance(words, list) else []

    def is_imported(self, trial: TrialEntry) -> bool:
        """Say whether a trial's code is known only by what another tool recorded."""
        return bool((code := self.code(trial)) and code.is_imported)

    def code(self, trial: TrialEntry) -> Code | None:
        """Return the code of a trial's latest attempt, or None if it is unknown."""
        return self._code_of(trial, *trial.circumstances.sources[-1])

    def id(self, trial: TrialEntry) -> str | None:
        """Return the id of that code."""
        code = self.code(trial)
        return code and code.id

    def _code_of(self, trial: TrialEntry, attempt: int, key: str) -> Code | None:
        if key and key not in self._by_key:
            code = self._codes.of_attempt(self._project.trial(trial.id), attempt, key)
            if code is not None:
                self._by_key[key] = code
        return self._by_key.get(key)

    def ids(self, trials: Sequence[TrialEntry]) -> list[str | None]:
        """Return each trial's id, parsing nothing if they all have the same bytes."""
        keys = {trial.circumstances.sources[-1][1] for trial in trials}
        return list(map(self.id, trials)) if len(keys - {""}) > 1 else [None] * len(trials)

    def was_resumed_on_other_code(self, trial: TrialEntry) -> bool:
        """Say whether some of a trial's attempts ran another version than its latest."""
        sources = trial.circumstances.sources
        codes = (self._code_of(trial, *source) for source in sources if len(sources) > 1)
        return len({code.id for code in codes if code}) > 1

    @functools.cached_property
    def first_trials(self) -> dict[str, TrialEntry]:
        """The first trial of each version, oldest first."""
        firsts: dict[str, TrialEntry] = {}
        for trial in self._trials:
            if code := self.code(trial):
                firsts.setdefault(code.id, trial)
        return firsts

    def differing_files(self, one: str | None, other: str | None) -> list[str]:
        """Name the files in which two versions differ, if both are known."""
        first, second = (self.code(self.first_trials[key]) if key else None for key in (one, other))
        return first.differing_files(second) if first and second else []

    def title(self, version: str) -> str | None:
        """Return its first trial's name, or else its commit's subject. An import has its commit."""
        if version not in self._titles:
            self._titles[version] = self._title(self.first_trials[version])
        return self._titles[version]

    def _title(self, trial: TrialEntry) -> str | None:
        if self.is_imported(trial):
            checkout = self._checkout(trial)
            return f"commit {checkout.commit[:7]}" if checkout else "imported"
        checkout = None if trial.name else self._checkout(trial)
        return checkout.subject if checkout else trial.name

    def label(self, version: str | None) -> str:
        """Write a version for people: its id, then any title."""
        if version is None:
            return "unknown"
        title = self.title(version)
        return f"{version} {brief(title, _TITLE_WIDTH)}" if title else version

    def _checkout(self, trial: TrialEntry) -> Checkout | None:
        record, attempt = self._record(trial), trial.circumstances.sources[-1][0]
        return Checkout.of(self._project.trial(trial.id), record, attempt) if record else None

    def edited_inputs(self, one: TrialEntry, other: TrialEntry) -> list[str]:
        """Name the files that git saw change, that are no code, and that a trial names.

        Such a file, as a config that the script opens itself, is in neither the code's id nor
        the parameters.
        """
        if self.is_imported(one) or self.is_imported(other):  # Its repository is unknown.
            return []
        first, second = self._checkout(one), self._checkout(other)
        changed = first.changed_files(second) if first and second else []
        names = [name for name in changed if "." in name and not name.endswith(".py")]
        texts = [repr([*one.params.values(), *other.params.values()])]
        if names and second and (code := self.code(other)):
            with contextlib.suppress(OSError):
                copy = second.trial.source(second.attempt)
                texts += [(copy / name).read_text("utf-8", "replace") for name in code.files]
        patterns = {name: rf"""[/"']{re.escape(name.rpartition("/")[2])}["']""" for name in names}
        return [name for name in names if any(re.search(patterns[name], text) for text in texts)]

    def uncopied_files(self, trials: Iterable[TrialEntry]) -> list[str]:
        """Name the user's files that the trials ran and kept no copy of, so that no edit shows."""
        samples = {trial.circumstances.sources[-1]: trial for trial in trials}
        names: list[str] = []
        for (attempt, key), trial in list(samples.items())[-1:]:  # They seldom change.
            if key and (record := self._record(trial)):
                skipped = source_of(record, attempt).get("skipped")
                names += skipped if isinstance(skipped, dict) else ()
        return names

    def differing_packages(self, trials: Iterable[TrialEntry]) -> dict[str, list[str]]:
        """Return each package that the trials ran in several versions, with those versions."""
        samples = {trial.circumstances.packages: trial for trial in trials}
        found: dict[str, dict[str, None]] = defaultdict(dict)
        for trial in samples.values() if len(samples) > 1 else ():
            for name, version in self.packages(trial).items():
                found[name][str(version)] = None
        return {name: list(versions) for name, versions in found.items() if len(versions) > 1}

    def packages(self, trial: TrialEntry) -> Mapping[str, Any]:
        """Return the version of Python and of each package that a trial imported."""
        record = self._record(trial)
        return packages_of(record) if record else {}

    def _record(self, trial: TrialEntry) -> Record | None:
        try:
            return self._project.trial(trial.id).read()
        except UnreadableTrial:  # It was removed since the read.
            return None
