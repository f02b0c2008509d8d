"""Comparing the files in a trial's `media/` with the rows that name them."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from skelly.base import files
from skelly.errors import SkellyError
from skelly.folder import media
from skelly.folder.history import RowHistory
from skelly.folder.journal import Journal, may_hold_media
from skelly.folder.media import Item
from skelly.folder.trial_dir import TrialDir
from skelly.index.cursor import Cursor


class Fault(NamedTuple):
    """What is wrong with an item, and where that was logged.

    Attributes:
        path: Its file, or the journal if the item itself is damaged.
    """

    kind: Literal["missing", "changed", "damaged"]
    path: Path
    name: str
    iteration: int


def faults(trial: TrialDir, history: RowHistory) -> Iterator[Fault]:
    """Hash each file that a row which counts names, and yield what is wrong, once for each."""
    if not any(map(may_hold_media, [*map(trial.journal, history.to_read), *trial.corrections()])):
        return
    seen: set[str] = set()
    for row in Cursor().media(trial, history):
        sound = media.items_by_name(row.media)
        if media.count_unsound(row.media, sound):
            yield Fault("damaged", trial.path / row.journal, "", row.iteration)
        for name, items in sound.items():
            for item in items:
                yield from _faults_of(trial, item, seen, (name, row.iteration))


def _faults_of(
    trial: TrialDir, item: Item, seen: set[str], place: tuple[str, int]
) -> Iterator[Fault]:
    if (name := item.get("file")) is None or name in seen:
        return
    seen.add(name)
    path = trial.media / name
    try:
        if item["kind"] == "table":
            for inner in media.items_within(media.read_table(trial, item)):
                yield from _faults_of(trial, inner, seen, place)
        elif not media.is_intact(media.path_of(trial, name)):
            yield Fault("changed", path, *place)
    except SkellyError:
        yield Fault("changed" if os.path.lexists(path) else "missing", path, *place)


def unnamed(trial: TrialDir, settled: float) -> list[Path]:
    """List the files, there since a Unix time, that were stored for a row which was not written.

    Any mention keeps a file: in an abandoned row, a damaged line, or a kind of a later release.
    """
    unmentioned = media.present_in(trial)
    if not unmentioned:
        return []
    drafts = (path for path in trial.path.iterdir() if files.is_draft(path.name) and path.is_dir())
    held = [path for draft in drafts for path in draft.iterdir() if Journal.from_name(path.name)]
    pending = [*map(trial.journal, trial.journals()), *trial.corrections(), *held]
    seen: set[str] = set()
    while pending and unmentioned:
        try:
            with open(pending.pop(), "rb") as file:
                found = {name for line in file for name in media.mentions(line)} - seen
        except OSError:  # What a lost table names cannot be told.
            return []
        seen |= found
        unmentioned -= found
        pending += (trial.media / name for name in found if name.endswith(media.TABLE_SUFFIX))
    paths = (trial.media / name for name in sorted(unmentioned))
    # A sync keeps a file's time of writing. A script's own file is not named for its content.
    return [path for path in paths if path.stat().st_ctime <= settled and media.is_intact(path)]
