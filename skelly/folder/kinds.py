"""The kinds of file in a trial, and how each is treated. See docs/reference/format.md.

Sync, the Ray mirror, the index and the dashboard all go by this table, so a new kind of file needs
only a line in it.
"""

from __future__ import annotations

import enum
import functools
import re
from collections.abc import Collection, Iterable, Iterator

from skelly.base.files import is_draft
from skelly.folder import names
from skelly.folder.journal import HELD_NAME, JOURNAL_NAME

# How a kind of file may differ from one that is written once, and only ever copied.
_GROWS = "grows"  # It is only appended to, so a longer copy is a later one.
_INDEXED = "indexed"  # The index must look at the trial again when it changes.
_SHOWN = "shown"  # Readers show what it holds, so it must not link out of the project.
_RESERVED = "reserved"  # A script's own checkpoint may not have its name.
_LOCAL = "local"  # It is meant for one process, and is never copied.

# What follows a name in each attempt but the first.
_LATER = r"(\.([2-9]|[1-9][0-9]+))?"


def _under(folder: str) -> str:
    return f"{folder}(/(?s:.*))?"


class Kind(enum.Enum):
    """Each kind's names, as a pattern for a path inside the trial, and its traits.

    They stand in the order in which they are copied. A file comes before whatever vouches for it,
    so a copy that is cut short is still a valid trial.
    """

    OTHER = "(?!)"  # Whatever the script writes itself.
    ARTIFACT = _under(names.ARTIFACTS)
    MEDIA = (f"{names.MEDIA}/{names.MEDIA_FILE}", _RESERVED)
    SOURCE = (_under(names.SOURCE + _LATER), _RESERVED)
    SET_ASIDE = _under(names.SET_ASIDE)
    CHECKPOINT = _under(rf"{names.CHECKPOINTS}/-?\d+(-\d+)?\.ckpt")
    LOG = (r"log(\.(pid\d+|reopen)-[0-9a-f]+)?\.txt", _GROWS, _RESERVED)
    SCRIPTS_LOG = (r"log\.[^/]+\.txt", _GROWS)
    MACHINE_USE = (rf"machine{_LATER}\.jsonl", _GROWS, _SHOWN, _RESERVED)
    BEST_CHECKPOINT = _under(re.escape(names.BEST_CHECKPOINT))
    HELD_ROW = (HELD_NAME, _INDEXED, _SHOWN, _RESERVED)
    JOURNAL = (JOURNAL_NAME, _GROWS, _INDEXED, _SHOWN, _RESERVED)
    CORRECTION = (names.CORRECTION, _INDEXED, _SHOWN, _RESERVED)
    ALERT = (names.ALERT, _INDEXED, _RESERVED)
    CHECKPOINT_RECORD = (rf"{names.RECORDS}/checkpoint-\d+-\d+\.json", _RESERVED)
    REPLACEMENT = (rf"{names.RECORDS}/replaced-[0-9a-f]{{16}}-\d+", _RESERVED)
    NOTE = (rf"{names.RECORDS}/note-[0-9]+-[0-9a-f]+\.json", _RESERVED)
    SCORE = (rf"{names.RECORDS}/score-\d+-\d+-[0-9a-f]+\.json", _RESERVED)
    HOLD = (rf"{names.RECORDS}/hold-[0-9a-f]+\.json", _LOCAL, _RESERVED)
    OTHER_RECORD = (_under(names.RECORDS), _RESERVED)  # Claims on attempts, for one.
    HEARTBEAT = (names.HEARTBEAT, _INDEXED, _RESERVED)
    TRIAL_RECORD = (re.escape(names.TRIAL_FILE), _INDEXED, _SHOWN, _RESERVED)
    STOP = (names.STOP, _LOCAL, _RESERVED)

    def __init__(self, pattern: str, *traits: str) -> None:
        self.pattern = pattern
        self.rank = len(type(self).__members__)
        self.grows = _GROWS in traits
        self.is_indexed = _INDEXED in traits
        self.is_shown = _SHOWN in traits
        self.is_reserved = _RESERVED in traits
        self.is_local = _LOCAL in traits


@functools.lru_cache(maxsize=4096)  # Every read asks of the same few names in each trial.
def kind_of(name: str) -> Kind:
    """Return the kind of a file or folder, given its path inside a trial, with `/`."""
    return _first_match(name, Kind)


@functools.lru_cache(maxsize=4096)
def indexed_kind_of(name: str) -> Kind:
    """Tell only the indexed kinds from `OTHER`, so that a trial need not compile every pattern."""
    return _first_match(name, (kind for kind in Kind if kind.is_indexed))


def _first_match(name: str, kinds: Iterable[Kind]) -> Kind:
    return next((kind for kind in kinds if re.fullmatch(kind.pattern, name)), Kind.OTHER)


def copy_order(name: str) -> tuple[int, bool, str]:
    """Sort a trial's files into the order in which they are copied.

    Dot files follow their kind's others: a sharded checkpoint does not load without `.metadata`.
    """
    return kind_of(name).rank, "/." in name, name


def checkpoint_place(name: str) -> str | None:
    """Return `best.ckpt` or skelly's name for a checkpoint, if a file is that or lies in it."""
    depth = {Kind.BEST_CHECKPOINT: 1, Kind.CHECKPOINT: 2}.get(kind_of(name))
    return "/".join(name.split("/")[:depth]) if depth else None


def travels(name: str) -> bool:
    """Say whether a trial's file belongs in a copy of the trial."""
    return not kind_of(name).is_local and not any(map(is_draft, name.split("/")))


def is_reserved(name: str) -> bool:
    """Say whether a script's checkpoint by this name would be in the way of skelly's own files."""
    return name == names.CHECKPOINTS or any(kind_of(place).is_reserved for place in places_of(name))


def places_of(name: str) -> Iterator[str]:
    """Yield a trial's file, then each folder that holds it."""
    while name:
        yield name
        name = name.rpartition("/")[0]


def lies_in(name: str, places: Collection[str]) -> bool:
    """Say whether a trial's file is one of some files, or is in one of some folders."""
    return any(place in places for place in places_of(name))
