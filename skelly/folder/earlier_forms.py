"""Comparing the parameters given now with a trial's, which may be stored in an earlier form.

skelly 0.1.0 kept only the text of an object, and masked more names. `mark_secret` changes a
parameter's form too. Such a form still matches, and the match says what it could not check. Only a
form that leaves no doubt lets finished work be skipped.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from skelly.base import secrets
from skelly.base.messages import warn
from skelly.base.params import FullText, flatten_as_text, flatten_params, hides_settings
from skelly.base.secrets import MASK, has_mask, masked_params
from skelly.base.values import same

_ABSENT: Any = object()


class Restated(NamedTuple):
    """Stored parameters in today's form.

    Attributes:
        unsure: The names that seem to be as given, though another setting would seem so too.
    """

    params: dict[str, Any]
    unsure: list[str]


class Given:
    """The parameters of work that is about to run.

    Args:
        masked: As they would be recorded.
        source: What they were flattened from.
    """

    def __init__(self, masked: dict[str, Any], source: object) -> None:
        self.masked, self._source = masked, source

    @classmethod
    def of(cls, source: object) -> Given:
        """Flatten and mask these parameters."""
        return cls(masked_params(flatten_params(source)), source)

    @functools.cached_property
    def _unmasked_text(self) -> dict[str, Any]:
        return flatten_as_text(self._source)

    @functools.cached_property
    def as_text(self) -> dict[str, Any]:
        """The parameters with each object as its text."""
        parts = {part for name in self._unmasked_text for part in self._parts(name)}
        rest = {name: value for name, value in self.masked.items() if name not in parts}
        return rest | masked_params(self._unmasked_text)

    def plain_names(self) -> list[str]:
        """Name the parameters that every release has stored as they are, unless it masked them."""
        forms = (self._unmasked_text, self.as_text)
        return [
            name
            for name, value in self.masked.items()
            if all(same(value, form.get(name, _ABSENT)) for form in forms)
        ]

    def match(self, stored: dict[str, Any]) -> Restated | None:
        """Return the stored parameters restated, if they are those given."""
        for name, value in stored.items():
            if not (
                same(value, self.masked.get(name, _ABSENT)) or self._is_earlier_form(name, value)
            ):
                return None
        restated = self.restate(stored)
        params = restated.params
        is_same = params.keys() == self.masked.keys() and all(
            same(params[name], value) for name, value in self.masked.items()
        )
        return restated if is_same else None

    def restate(self, stored: dict[str, Any]) -> Restated:
        """Replace each stored value that is an earlier form of a given one."""
        params, unsure = {}, []
        for name, value in stored.items():
            if same(value, self.masked.get(name, _ABSENT)):
                params[name] = value
                is_sure = not hides_settings(name, value) or (
                    value == MASK
                    and not secrets.may_be_setting(name, self._unmasked_text.get(name))
                )
            elif self._is_earlier_form(name, value):
                params |= (parts := self._parts(name))
                is_sure = self._shows_all(name, value, parts)
            else:
                params[name], is_sure = value, True
            if not is_sure:
                unsure.append(name)
        return Restated(params, unsure)

    def guesses(self, stored: dict[str, Any]) -> list[str]:
        """Name what fits only by an earlier form that other settings would fit as well."""
        unsure = self.restate(stored).unsure
        return [name for name in unsure if not same(stored[name], self.masked.get(name, _ABSENT))]

    def spellings(self, stored: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """Yield these parameters in each form, masked wherever a mask in `stored` fits."""
        masks = {k: v for k, v in stored.items() if has_mask(v) and self._is_earlier_form(k, v)}
        yield self.masked | masks
        yield self.as_text | masks
        yield self.as_text | self._unmasked_text | masks

    def _parts(self, name: str) -> dict[str, Any]:
        """Return today's form of one stored parameter."""
        if name in self.masked:
            return {name: self.masked[name]}
        return {
            key: value
            for key, value in self.masked.items()
            if key.startswith(f"{name}.") and key not in self._unmasked_text
        }

    def _is_earlier_form(self, name: str, stored: Any) -> bool:
        if same(stored, self._unmasked_text.get(name, _ABSENT)):
            return True
        forms = (form[name] for form in (self.as_text, self.masked) if name in form)
        return any(self._covers(name, stored, value) for value in forms)

    def _covers(self, name: str, stored: Any, value: Any) -> bool:
        """Say whether a stored value is this one, perhaps with more of it masked."""
        if isinstance(stored, dict) and isinstance(value, dict):
            return stored.keys() == value.keys() and all(
                self._covers(key, stored[key], value[key]) for key in stored
            )
        if isinstance(stored, list) and isinstance(value, list):
            # In a list of flags, a value's name is the word before it.
            names = (f"{name} {before}" for before in ["", *stored])
            return len(stored) == len(value) and all(map(self._covers, names, stored, value))
        if same(stored, value):
            return True
        if not isinstance(stored, str) or MASK not in stored or type(value) not in (str, int):
            return False
        # Stars may be plain text, so something must tell that these are a mask.
        if _sounds_secret(f"{name} {stored}"):
            return _fills(stored, str(value))
        copied = (v for k, v in self.masked.items() if _sounds_secret(k) and isinstance(v, str))
        return any(text and str(value).replace(text, MASK) == stored for text in copied)

    def _shows_all(self, name: str, stored: Any, parts: dict[str, Any]) -> bool:
        """Say whether an earlier form held every value that today's does."""
        if same(stored, self._unmasked_text.get(name)) and parts == {name: MASK}:
            return True  # It has been marked as a secret since.
        if isinstance(self._unmasked_text.get(name), FullText):
            return True
        text = str(stored)
        return not hides_settings(name, stored) and all(
            leaf == MASK or _is_word_of(text, str(leaf)) or _is_word_of(text, repr(leaf))
            for leaf in _leaves(parts)
        )


def warn_of_unsure(trial_id: str, names: list[str], outcome: str) -> None:
    """Say that a trial is taken for the work given, with no proof."""
    if names:
        listed = ", ".join(name.removesuffix(".__class__") for name in names)
        warn(
            f"Trial {trial_id} does not record {listed} in full, so it may have run "
            f"with other values. {outcome}",
            key=f"{names} {outcome}",  # A sweep may match hundreds.
        )


def _sounds_secret(text: str) -> bool:
    return bool(re.search(r"token|secret|key|pass", text, re.IGNORECASE))


def _fills(masked: str, text: str) -> bool:
    """Say whether text has something in place of each mask, and is otherwise the same."""
    first, *middle, last = masked.split(MASK)
    if not text.startswith(first) or not text.endswith(last):
        return False
    at = len(first)
    for piece in middle:
        if (found := text.find(piece, at + 1)) < 0:
            return False
        at = found + len(piece)
    return bool(re.search(r"\w", text[at : len(text) - len(last)].replace(MASK, "x")))


def _is_word_of(text: str, word: str) -> bool:
    return bool(re.search(rf"(?<![\w.]){re.escape(word)}(?![\w.])", text))


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        value = [item for key, item in value.items() if not key.endswith("__class__")]
    if isinstance(value, list):
        for item in value:
            yield from _leaves(item)
    else:
        yield value
