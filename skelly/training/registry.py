"""The table of names behind `build_dataset`, `build_model` and `build_optimizer`."""

from __future__ import annotations

from typing import Generic, TypeVar

from skelly.errors import SkellyError, suggest
from skelly.text import brief

Entry = TypeVar("Entry")


class Registry(Generic[Entry]):
    """Entries by name, in any letter case. Adding a name again replaces it, as notebooks need."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._entries: dict[str, tuple[str, Entry]] = {}

    def add(self, name: str, entry: Entry) -> None:
        if not isinstance(name, str) or not name:
            raise SkellyError(f"The name of the {self._kind} must be text, not {brief(name)}.")
        self._entries[name.casefold()] = (name, entry)

    def find(self, name: str) -> Entry:
        wanted = str(name)
        if wanted.casefold() not in self._entries:
            nearest = suggest(wanted, (known for known, _ in self._entries.values()))
            raise SkellyError(f"Unknown {self._kind} {brief(name)}. {nearest}")
        return self._entries[wanted.casefold()][1]
