"""What a page asks, read with a message for anything of the wrong type."""

from __future__ import annotations

from typing import Any, TypeVar

import orjson

from skelly.errors import SkellyError

_T = TypeVar("_T")


class Query:
    """The JSON object that comes with a request."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self._fields = fields

    @classmethod
    def parse(cls, text: str | bytes) -> Query:
        """Read a query as it was sent."""
        try:
            fields = orjson.loads(text)
        except orjson.JSONDecodeError as error:
            raise SkellyError(f"The request's query is not JSON: {error}.") from None
        return cls(_checked("query", fields, dict))

    def has(self, key: str) -> bool:
        """Say whether a field is given, even as empty text."""
        return self._fields.get(key) is not None

    def texts(self) -> list[str]:
        """Return the fields that are text."""
        return [value for value in self._fields.values() if isinstance(value, str)]

    def get(self, key: str, kind: type[_T]) -> _T | None:
        """Return a field, or None if it is left out, null or empty text."""
        value = self._fields.get(key)
        return None if value in (None, "") else _checked(key, value, kind)

    def need(self, key: str, kind: type[_T]) -> _T:
        """Return a field that must be given."""
        return _checked(key, self._fields.get(key), kind)

    def each(self, key: str, kind: type[_T]) -> list[_T]:
        """Return a list's items. One that is left out has none."""
        return [_checked(key, item, kind) for item in self.get(key, list) or []]


def _checked(key: str, value: Any, kind: type[_T]) -> _T:
    if kind is float and type(value) is int:  # JSON does not tell them apart.
        value = float(value)
    if type(value) is not kind:
        raise SkellyError(
            f"The request's {key} must be of type {kind.__name__}, not {value!r:.80}."
        )
    return value
