"""The `where` language: `lr < 0.1 and arch in ['ResNet18', 'ResNet34']`.

It reads like Python but has a parser of its own, because Python's would normalise non-ASCII
names and take `train/loss` for a division. Nothing is ever given to `eval`.
"""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Collection
from datetime import datetime
from typing import Any, NamedTuple, NoReturn

from skelly.base.text import brief
from skelly.errors import ErrorKind, SkellyError, suggest

MAX_LENGTH = 4000
MAX_DEPTH = 32

Lookup = Callable[[str], object]
Predicate = Callable[[Lookup], bool]
_Operand = Callable[[Lookup], object]

_TOKEN = re.compile(
    r"""(?P<text>'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")
      | (?P<name>`(?:``|[^`])*`)
      | (?P<sign>[<>=!&|]+|[()\[\],])
      | (?P<word>[^\s<>=!&|()\[\],'"`]+)
      | (?P<unclosed>\S)""",
    re.VERBOSE | re.DOTALL,
)
_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_INTEGER = re.compile(rf"[-+]?{_DIGITS}")
_FLOAT = re.compile(rf"[-+]?(?:{_DIGITS}(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_KEYWORDS = ("and", "or", "not", "in", "is")
_CONSTANTS = {
    "true": True,
    "false": False,
    "none": None,
    "nan": math.nan,
    "inf": math.inf,
    "-inf": -math.inf,
}
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_MISSPELT = {
    "=": "==",
    "===": "==",
    "<>": "!=",
    "!==": "!=",
    "=<": "<=",
    "=>": ">=",
    "&": "and",
    "&&": "and",
    "|": "or",
    "||": "or",
    "!": "not",
}


def compile_where(expression: str, columns: Collection[str]) -> Predicate:
    """Turn an expression into a test of one trial.

    Args:
        expression: Comparisons of columns and constants, joined by `and`, `or` and `not`.
        columns: The names that the expression may use.

    Returns:
        A function that is given a lookup (a column's value in one trial, or `None` if the trial
        lacks it) and says whether the trial matches. A comparison with a missing value, or of a
        number with text, is false.

    Raises:
        SkellyError: The expression is malformed, too long, too deep or names an unknown column.
    """
    if not isinstance(expression, str):
        raise SkellyError(f'`where` must be text such as "lr < 0.1", not {brief(expression)}.')
    return _Parser(expression, columns).parse()


class _Token(NamedTuple):
    kind: str
    text: str


_END = _Token("end", "")


class _Parser:
    def __init__(self, expression: str, columns: Collection[str]) -> None:
        self._expression = expression
        self._columns = columns
        self._tokens: list[_Token] = []
        self._position = 0
        self._depth = 0
        self._columns_used = 0

    def parse(self) -> Predicate:
        if len(self._expression) > MAX_LENGTH:
            self._fail(f"it is longer than {MAX_LENGTH} characters.")
        self._tokens = [self._token(match) for match in _TOKEN.finditer(self._expression)]
        if not self._tokens:
            self._fail("it is empty. Write a condition such as lr < 0.1.")
        predicate = self._any()
        if self._peek() is not _END:
            self._expected("`and`, `or` or a comparison")
        return predicate

    def _token(self, match: re.Match[str]) -> _Token:
        text = match.group()
        if match.lastgroup == "unclosed":
            self._fail(f"the {text} at character {match.start() + 1} is never closed.")
        if text in _MISSPELT:
            self._fail(f"write `{_MISSPELT[text]}` instead of `{text}`.")
        if text.lower() in _KEYWORDS and (text.islower() or text not in self._columns):
            return _Token("sign", text.lower())
        return _Token(str(match.lastgroup), text)

    def _any(self) -> Predicate:
        parts = [self._all()]
        while self._take("or"):
            parts.append(self._all())
        return parts[0] if len(parts) == 1 else lambda get: any(part(get) for part in parts)

    def _all(self) -> Predicate:
        parts = [self._condition()]
        while self._take("and"):
            parts.append(self._condition())
        return _conjunction(parts)

    def _condition(self) -> Predicate:
        if self._take("not"):
            negated: Predicate = self._nested(self._condition)
            return lambda get: not negated(get)
        if self._take("("):
            inner: Predicate = self._nested(self._any)
            if not self._take(")"):
                self._expected("`)`")
            return inner
        return self._comparison()

    def _comparison(self) -> Predicate:
        used = self._columns_used
        left = self._operand()
        links = []
        while sign := self._comparator():
            to_none = self._peek().text.lower() == "none" and self._peek().text not in self._columns
            if sign in ("is", "is not") and not to_none:
                self._fail("`is` goes only with None. Compare with `==` or `!=`.")
            right = self._operand(maybe_text=True)
            links.append(_link(left, sign, right, to_none))
            left = right
        if self._columns_used == used:
            self._fail(
                "a condition names no column. Quotes make text; odd names go in `backticks`."
            )
        return _conjunction(links) if links else lambda get: bool(left(get))

    def _comparator(self) -> str | None:
        for words in (("not", "in"), ("is", "not")):
            if self._take(*words):
                return " ".join(words)
        return next((s for s in ("==", "!=", "in", "is", *_ORDERINGS) if self._take(s)), None)

    def _operand(self, maybe_text: bool = False) -> _Operand:
        for opening, closing in ("[]", "()"):
            if self._take(opening):
                items: list[_Operand] = self._nested(self._items, closing)
                return lambda get: [item(get) for item in items]
        kind, text = self._peek()
        if kind in ("sign", "end"):
            self._expected("a column or a value")
        self._position += 1
        if kind == "text":
            return _constant(re.sub(r"""\\([\\'"])""", r"\1", text[1:-1]))
        if kind == "name":
            return self._column(text[1:-1].replace("``", "`"), maybe_text=False)
        if _INTEGER.fullmatch(text):
            return _constant(int(text))
        if _FLOAT.fullmatch(text):
            return _constant(float(text))
        if text.lower() in _CONSTANTS and text not in self._columns:
            return _constant(_CONSTANTS[text.lower()])
        return self._column(text, maybe_text)

    def _items(self, closing: str) -> list[_Operand]:
        items = []
        while not self._take(closing):
            items.append(self._operand(maybe_text=True))
            if not self._take(",") and self._peek() != ("sign", closing):
                self._expected(f"`,` or `{closing}`")
        return items

    def _column(self, name: str, maybe_text: bool) -> _Operand:
        if name not in self._columns:
            unquoted = name.strip("‘’“”")
            quote = f"If it is text, quote it: {unquoted!r}. " if maybe_text else ""
            hint = suggest(name, self._columns)
            self._fail(f"there is no column {brief(name)}. {quote}{hint}", "unknown_name")
        self._columns_used += 1
        if name == "started_at":
            return lambda get: _moment(get(name))
        return lambda get: get(name)

    def _nested(self, parse: Callable[..., Any], *arguments: str) -> Any:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            self._fail(f"it nests more than {MAX_DEPTH} levels deep.")
        parsed = parse(*arguments)
        self._depth -= 1
        return parsed

    def _peek(self) -> _Token:
        return self._tokens[self._position] if self._position < len(self._tokens) else _END

    def _take(self, *signs: str) -> bool:
        end = self._position + len(signs)
        found = self._tokens[self._position : end] == [_Token("sign", sign) for sign in signs]
        if found:
            self._position = end
        return found

    def _expected(self, wanted: str) -> NoReturn:
        token = self._peek()
        found = "the end" if token is _END else brief(token.text)
        arithmetic = " There is no arithmetic." if token.text[:1] in set("+-*/%") else ""
        self._fail(f"expected {wanted} but found {found}.{arithmetic}")

    def _fail(self, reason: str, kind: ErrorKind = "invalid") -> NoReturn:
        raise SkellyError(f"Cannot use the filter {brief(self._expression)}: {reason}", kind=kind)


def _constant(value: object) -> _Operand:
    return lambda get: value


def _conjunction(parts: list[Predicate]) -> Predicate:
    return parts[0] if len(parts) == 1 else lambda get: all(part(get) for part in parts)


def _link(left: _Operand, sign: str, right: _Operand, to_none: bool) -> Predicate:
    if to_none and sign in ("==", "is"):
        return lambda get: left(get) is None
    if to_none and sign in ("!=", "is not"):
        return lambda get: left(get) is not None
    if sign in ("in", "not in"):
        return lambda get: bool(_contains(right(get), left(get))) is (sign == "in")
    if sign in ("==", "!="):
        return lambda get: bool(_equal(left(get), right(get))) is (sign == "==")
    order = _ORDERINGS[sign]

    def ordered(get: Lookup) -> bool:
        pair = _alike(left(get), right(get))
        return pair is not None and not isinstance(pair[0], list) and bool(order(*pair))

    return ordered


def _alike(left: object, right: object) -> tuple[Any, Any] | None:
    """Return both values as one kind of thing, or `None` if they cannot be compared."""
    for kind in ((int, float), str):
        if isinstance(left, kind) and isinstance(right, kind):
            return left, right
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        return list(left), list(right)
    if isinstance(left, datetime) or isinstance(right, datetime):
        moments = _moment(left), _moment(right)
        return None if None in moments else moments
    return None


def _moment(value: object) -> datetime | None:
    """Read an ISO date or time; without an offset it is local, as listings show it."""
    try:
        if isinstance(value, str):
            value = datetime.fromisoformat(value.replace("Z", "+00:00"))
        return value.astimezone() if isinstance(value, datetime) else None
    except (ValueError, OverflowError):
        return None


def _equal(left: object, right: object) -> bool | None:
    pair = _alike(left, right)
    # NaN equals NaN here, so that `loss.last == nan` finds the trials that diverged.
    return None if pair is None else bool(pair[0] == pair[1] or (left != left and right != right))


def _contains(whole: object, part: object) -> bool | None:
    if isinstance(whole, str):
        return part in whole if isinstance(part, str) else None
    if not isinstance(whole, list | tuple):
        return None
    if part is None:
        return True if None in whole else None
    return any(_equal(part, item) for item in whole)
