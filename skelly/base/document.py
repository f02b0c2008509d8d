"""Typed attributes over a stored JSON object, which keeps the keys that this release lacks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Generic, TypeVar

if TYPE_CHECKING:
    from typing_extensions import Self

_T = TypeVar("_T")
_D = TypeVar("_D", bound="Document")
_REQUIRED: Any = object()


class Document:
    """A JSON object whose subclass declares a `Key` for each field. Changes go to `raw`."""

    def __init__(self, raw: dict[str, Any]) -> None:
        self.raw = raw

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other.raw == self.raw

    def __bool__(self) -> bool:
        return bool(self.raw)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.raw!r})"

    def copy(self) -> Self:
        """Return one whose keys can be set without changing this one's."""
        return type(self)(dict(self.raw))


class Key(Generic[_T]):
    """One field of a `Document`, named as its attribute is. With a default it may be absent."""

    def __init__(self, default: _T = _REQUIRED) -> None:
        self._default = default

    def __set_name__(self, owner: type[Document], name: str) -> None:
        self._name = name

    def __get__(self, document: Document, owner: type[Document]) -> _T:
        value: _T = document.raw.get(self._name, self._default)
        if value is _REQUIRED:
            raise KeyError(self._name)
        return value

    def __set__(self, document: Document, value: _T) -> None:
        document.raw[self._name] = value


class Part(Key[_D]):
    """A field that is a `Document` itself. An absent one reads as empty."""

    def __init__(self, kind: type[_D]) -> None:
        self._kind = kind

    def __get__(self, document: Document, owner: type[Document]) -> _D:
        return self._kind(document.raw.get(self._name, {}))

    def __set__(self, document: Document, part: _D) -> None:
        document.raw[self._name] = part.raw
