"""The grammar of filters. The report file's twin of it is dashboard/static/filter/syntax.js.

It reads like Python but has a parser of its own, because Python's would normalise non-ASCII
names and take `train/loss` for a division. Nothing is ever given to `eval`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple, NoReturn, TypeVar

from skelly.base.text import brief
from skelly.errors import ErrorKind, SkellyError

MAX_LENGTH = 4000
MAX_DEPTH = 32

_LETTER = r"""[^\s<>=!&|()\[\],'"`]"""
_WORD = rf"{_LETTER}+(?:[&|]{_LETTER}+)*"
_TOKEN = re.compile(
    rf"""(?P<text>'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")
       | (?P<name>`(?:``|[^`])*`)
       | (?P<sign>&&|\|\||!(?!=)|[<>=!]+|[&|()\[\],])
       | (?P<word>{_WORD})
       | (?P<unclosed>\S)""",
    re.VERBOSE | re.DOTALL,
)
_PIECE = re.compile(rf" *(?:\([^()]*\)|\[[^\[\]]*\]|({_WORD}))")
_MAX_PIECES = 12
_KEYWORDS = ("and", "or", "not", "in", "is")
_COMPARATORS = ("==", "!=", "<", "<=", ">", ">=", "in", "is")
_SYNONYMS = {"=": "==", "&&": "and", "||": "or", "!": "not"}
_MISSPELT = {"===": "==", "<>": "!=", "!==": "!=", "=<": "<=", "=>": ">=", "&": "and", "|": "or"}

_T = TypeVar("_T")


class FilterError(SkellyError):
    """A filter that cannot be used, because of the characters from `start` up to `end`."""

    def __init__(
        self, expression: str, reason: str, start: int, end: int, kind: ErrorKind = "invalid"
    ) -> None:
        super().__init__(f"Cannot use the filter {brief(expression)}: {reason}", kind=kind)
        self.reason, self.start, self.end = reason, start, end

    def __reduce__(self) -> tuple[object, ...]:
        return SkellyError, self.args, {"kind": self.kind}


class Term(NamedTuple):
    """A bare `word`, a quoted `text` or a `name` in backticks, without its quotes."""

    kind: str
    text: str
    start: int
    end: int


class Items(NamedTuple):
    """A list."""

    items: list[Term | Items]
    start: int
    end: int


class Chain(NamedTuple):
    """One operand alone, or several with a sign between each two."""

    operands: list[Term | Items]
    signs: list[str]


class Logic(NamedTuple):
    """Conditions joined by `and` or `or`, or one under `not`."""

    sign: Literal["and", "or", "not"]
    parts: list[Chain | Logic]


def parse(
    expression: str, is_column: Callable[[str], bool], is_whole: Callable[[str], bool]
) -> Chain | Logic:
    """Return the tree of a filter, or raise a `FilterError`.

    Args:
        is_column: Whether a word such as `OR` names a column, and so is no keyword.
        is_whole: Whether something with brackets or spaces is one name, pasted without quotes.
    """
    return _Parser(expression, is_column, is_whole).parse()


class _Parser:
    def __init__(
        self, expression: str, is_column: Callable[[str], bool], is_whole: Callable[[str], bool]
    ) -> None:
        self._expression, self._is_column, self._is_whole = expression, is_column, is_whole
        self._tokens: list[Term] = []
        self._position = self._depth = 0

    def parse(self) -> Chain | Logic:
        length = len(self._expression)
        end = Term("end", "", length, length)
        if length > MAX_LENGTH:
            self._fail(f"it is longer than {MAX_LENGTH} characters.", end)
        self._tokens = [*self._scan(), end]
        if self._next is end:
            self._fail("it is empty. Write a condition such as lr < 0.1.", end)
        tree = self._any()
        if self._next is not end:
            self._fail("a bracket is closed that was never opened.", self._next)
        return tree

    def _scan(self) -> Iterator[Term]:
        position = 0
        while match := _TOKEN.search(self._expression, position):
            token = self._token(Term(str(match.lastgroup), match.group(), *match.span()))
            position = token.end
            yield token

    def _token(self, token: Term) -> Term:
        kind, text, start, _ = token
        if kind == "unclosed":
            self._fail(f"the {text} at character {start + 1} is never closed.", token)
        if kind == "text":
            return token._replace(text=re.sub(r"""\\([\\'"])""", r"\1", text[1:-1]))
        if kind == "name":
            return token._replace(text=text[1:-1].replace("``", "`"))
        if text in _MISSPELT:
            self._fail(f"write `{_MISSPELT[text]}` instead of `{text}`.", token)
        if kind == "sign":
            return token._replace(text=_SYNONYMS.get(text, text))
        if text.lower() in _KEYWORDS and (text.islower() or not self._is_column(text)):
            return token._replace(kind="sign", text=text.lower())
        return self._pasted(token)

    def _pasted(self, word: Term) -> Term:
        """Go on to the end of the longest known name, as in `mAP50(B).max`."""
        end = word.end
        for _ in range(_MAX_PIECES):
            piece = _PIECE.match(self._expression, end)
            if piece is None or (piece[1] or "").lower() in _KEYWORDS:
                break
            end = piece.end()
            if self._is_whole(text := self._expression[word.start : end]):
                word = word._replace(text=text, end=end)
        return word

    def _any(self) -> Chain | Logic:
        parts = [self._all()]
        while self._take("or"):
            parts.append(self._all())
        return parts[0] if len(parts) == 1 else Logic("or", parts)

    def _all(self) -> Chain | Logic:
        parts = [self._condition()]
        while self._next.kind != "end" and self._next[:2] not in (("sign", "or"), ("sign", ")")):
            self._take("and")
            parts.append(self._condition())
        return parts[0] if len(parts) == 1 else Logic("and", parts)

    def _condition(self) -> Chain | Logic:
        if self._take("not"):
            return Logic("not", [self._nested(self._condition)])
        if self._take("("):
            inner = self._nested(self._any)
            if not self._take(")"):
                self._expected("`)`")
            return inner
        chain = Chain([self._operand()], [])
        while sign := self._comparator():
            chain.signs.append(sign)
            chain.operands.append(self._operand())
        return chain

    def _comparator(self) -> str | None:
        for words in (("not", "in"), ("is", "not")):
            if self._take(*words):
                return " ".join(words)
        return next((sign for sign in _COMPARATORS if self._take(sign)), None)

    def _operand(self) -> Term | Items:
        token = self._next
        if closing := "]" if self._take("[") else ")" if self._take("(") else None:
            items = self._nested(lambda: self._items(closing))
            return Items(items, token.start, self._tokens[self._position - 1].end)
        if token.kind in ("sign", "end"):
            self._expected("a column or a value")
        self._position += 1
        return token

    def _items(self, closing: str) -> list[Term | Items]:
        items = []
        while not self._take(closing):
            items.append(self._operand())
            if not self._take(",") and self._next[:2] != ("sign", closing):
                self._expected(f"`,` or `{closing}`")
        return items

    def _nested(self, read: Callable[[], _T]) -> _T:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            self._fail(f"it nests more than {MAX_DEPTH} levels deep.", self._next)
        found = read()
        self._depth -= 1
        return found

    @property
    def _next(self) -> Term:
        return self._tokens[self._position]

    def _take(self, *signs: str) -> bool:
        ahead = self._tokens[self._position : self._position + len(signs)]
        found = [token[:2] for token in ahead] == [("sign", sign) for sign in signs]
        self._position += len(signs) * found
        return found

    def _expected(self, wanted: str) -> NoReturn:
        token = self._next
        found = f"{brief(token.text)} at character {token.start + 1}"
        self._fail(
            f"expected {wanted} but found {'the end' if token.kind == 'end' else found}.", token
        )

    def _fail(self, reason: str, token: Term) -> NoReturn:
        raise FilterError(self._expression, reason, token.start, token.end)
