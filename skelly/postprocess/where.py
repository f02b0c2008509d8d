"""What a filter means: `lr < 0.1 and arch in [resnet18, resnet34]`.

A report file has a twin of this in dashboard/static/filter/, and tests/postprocess/where_cases.json
holds the two together.

Text needs no quotes, so a mistyped column could pass for text and keep every trial or none. Each
unquoted word must therefore be borne out by some trial, or it gets a note that is a doubt.
"""

from __future__ import annotations

import functools
import math
import operator
import re
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, NamedTuple, NoReturn, Protocol, get_args

from skelly.base.text import brief
from skelly.errors import ErrorKind, SkellyError, suggest
from skelly.folder.record import Status
from skelly.postprocess.where_syntax import Chain, FilterError, Items, Logic, Term, parse

_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_INTEGER = re.compile(rf"[-+]?{_DIGITS}")
_FLOAT = re.compile(rf"[-+]?(?:{_DIGITS}(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_CONSTANTS = {
    "true": True,
    "false": False,
    "none": None,
    "null": None,
    "nan": math.nan,
    "inf": math.inf,
    "-inf": -math.inf,
    "infinity": math.inf,
    "-infinity": -math.inf,
}
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
# A shorter word is in many an id by chance.
_SHORTEST_WORD = 3


class Filterable(Protocol):
    """All the trials of a project, as a filter sees them."""

    @property
    def names(self) -> Collection[str]:
        """The columns."""

    @property
    def params(self) -> Collection[str]:
        """The parameters' own names."""

    @property
    def texts(self) -> Sequence[Sequence[str]]:
        """For each trial, the texts in which a word is searched for, in lower case."""

    def values(self, column: str) -> Sequence[object]:
        """Return each trial's value, which is None where it has none."""

    def statistic(self, metric: str) -> str:
        """Return which of a metric's statistics its bare name stands for."""


class FilterNote(NamedTuple):
    """Something to say about the characters from `start` up to `end`.

    Attributes:
        kind: "unknown_word", "vague_word" or "unknown_value", which are doubts; or "statistic",
            "spelling", "no_date" or "no_status".
    """

    kind: str
    text: str
    start: int
    end: int

    @property
    def is_doubt(self) -> bool:
        """Whether it may be a typo, on which nothing should act."""
        return self.kind in ("unknown_word", "vague_word", "unknown_value")


class Matches(NamedTuple):
    """Whether each trial passes, and what should be said beside that."""

    passes: list[bool]
    notes: list[FilterNote]


def evaluate(expression: str, table: Filterable, *, may_search: bool = True) -> Matches:
    """Test each trial. A comparison with a missing value, or of a number with text, is false.

    Args:
        may_search: Whether a word alone is searched for. It is found in parts of words too, so a
            forgotten `==` widens the filter.

    Raises:
        SkellyError: The expression is malformed, too long, too deep or names an unknown column.
    """
    if not isinstance(expression, str):
        raise SkellyError(f'`where` must be text such as "lr < 0.1", not {brief(expression)}.')
    return _Evaluation(expression, table, may_search).result()


class _Unquoted(str):
    """Text that equals the same letters in any case."""


class _Operand(NamedTuple):
    """A term or a list, with its value in each trial."""

    node: Term | Items
    values: Sequence[Any]
    column: str | None = None
    is_unquoted: bool = False
    items: Sequence[_Operand] = ()

    @property
    def term(self) -> Term | None:
        return self.node if isinstance(self.node, Term) else None

    @property
    def unquoted(self) -> list[Term]:
        own = [self.term] if self.term and self.is_unquoted else []
        return own + [term for item in self.items for term in item.unquoted]

    @property
    def has_column(self) -> bool:
        return self.column is not None or any(item.has_column for item in self.items)


class _Evaluation:
    def __init__(self, expression: str, table: Filterable, may_search: bool) -> None:
        self._expression, self._table, self._may_search = expression, table, may_search
        self._count = len(table.values("trial_id"))
        self._notes: list[FilterNote] = []

    def result(self) -> Matches:
        tree = parse(self._expression, self._table.names.__contains__, self._is_whole)
        return Matches(self._passes(tree), list(dict.fromkeys(self._notes)))

    def _is_whole(self, text: str) -> bool:
        if self._own_column(text) is not None or self._is_metric(text):
            return True
        return ("(" in text or "[" in text) and text.lower() in self._known_texts

    @functools.cached_property
    def _known_texts(self) -> set[str]:
        return {text for texts in self._table.texts for text in texts} | {*get_args(Status)}

    def _is_metric(self, name: str) -> bool:
        return f"{name}.last" in self._table.names

    def _own_column(self, name: str) -> str | None:
        if name in self._table.names:
            return name
        param = name.removeprefix("param.")
        return param if param in self._table.params else None

    def _passes(self, node: Chain | Logic) -> list[bool]:
        if isinstance(node, Chain):
            return self._chain(node) if node.signs else self._alone(node.operands[0])
        parts = zip(*map(self._passes, node.parts), strict=True)
        if node.sign == "not":
            return [not passes for (passes,) in parts]
        return list(map(all if node.sign == "and" else any, parts))

    # A term alone.

    def _alone(self, node: Term | Items) -> list[bool]:
        if isinstance(node, Items):
            operand = self._operand(node)
            self._require_column([operand])
            if operand.unquoted:
                self._unknown_column(operand.unquoted[0])
            return list(map(bool, operand.values))
        column = self._own_column(node.text)
        if column is None or (node.kind == "word" and _is_number(node.text)):
            return self._search(node)
        values = self._table.values(column)
        is_flag = node.kind != "text" or any(isinstance(value, bool) for value in values)
        return list(map(bool, values)) if is_flag else self._search(node)

    def _search(self, term: Term) -> list[bool]:
        if term.kind == "word" and not term.text.strip("+-*/%"):
            self._fail(f"there is no arithmetic, such as {brief(term.text)}.", term)
        if not self._may_search:
            hint = suggest(term.text, self._table.names)
            reason = (
                f"{brief(term.text)} is no column, and a command that changes trials does not "
                f"search for words. Name a column, as in `status == failed`. {hint}"
            )
            self._fail(reason.strip(), term, "unknown_name")
        word = term.text.lower()
        found = [any(word in text for text in texts) for texts in self._table.texts]
        if not any(found) and word not in self._known_texts:
            hint = self._of_diverged(term) or suggest(term.text, self._table.names)
            text = f"there is no column {brief(term.text)}, and no trial has that word. {hint}"
            self._note("unknown_word", text, term)
        elif not word or (term.kind != "text" and self._is_vague(word)):
            text = f"{brief(term.text)} is no column. To search for it as a word, quote it."
            self._note("vague_word", text, term)
        return found

    def _is_vague(self, word: str) -> bool:
        """Say whether a word that some trial has may yet be a slip."""
        if _is_number(word) or word in _CONSTANTS or len(word) < _SHORTEST_WORD:
            return True
        is_near = any(_is_slip(word, name.lower()) for name in self._table.params)
        return is_near and word not in self._known_texts

    # Comparisons.

    def _chain(self, chain: Chain) -> list[bool]:
        first = chain.operands[0]
        operands = [self._operand(first)]
        for node in chain.operands[1:]:
            is_beside_text = operands[-1].column is not None and any(
                isinstance(value, str) for value in operands[-1].values
            )
            operands.append(self._operand(node, is_beside_text))
        if isinstance(first, Term) and not any(each.has_column for each in operands):
            operands[0] = self._column(first) or operands[0]
        self._require_column(operands)
        links = map(self._link, operands, chain.signs, operands[1:])
        return list(map(all, zip(*links, strict=True)))

    def _operand(self, node: Term | Items, is_beside_text: bool = False) -> _Operand:
        """Beside a column of text, a metric's bare name is text, as in `monitor == val_loss`."""
        if isinstance(node, Items):
            items = [self._operand(item, is_beside_text) for item in node.items]
            lists = [[item.values[at] for item in items] for at in range(self._count)]
            return _Operand(node, lists, items=items)
        if node.kind == "text":
            return _Operand(node, [node.text] * self._count)
        if node.kind == "word" and _is_number(node.text):
            return _Operand(node, [_number(node.text)] * self._count)
        if self._is_constant(node):
            return _Operand(node, [_CONSTANTS[node.text.lower()]] * self._count)
        is_text = is_beside_text and node.text not in self._table.names
        column = None if is_text else self._column(node)
        return column or _Operand(node, [_Unquoted(node.text)] * self._count, is_unquoted=True)

    def _is_constant(self, term: Term) -> bool:
        is_column = term.text in self._table.names
        return term.kind == "word" and term.text.lower() in _CONSTANTS and not is_column

    def _column(self, term: Term) -> _Operand | None:
        name = self._own_column(term.text)
        if name is None and self._is_metric(term.text):
            name = f"{term.text}.{self._table.statistic(term.text)}"
            self._note("statistic", f"{term.text} is read as {name}.", term)
        if name is None:
            return None
        values = self._table.values(name)
        return _Operand(term, list(map(_moment, values)) if name == "started_at" else values, name)

    def _require_column(self, operands: list[_Operand]) -> None:
        if any(each.has_column for each in operands):
            return
        if unquoted := [term for each in operands for term in each.unquoted]:
            self._unknown_column(unquoted[0])
        reason = "a condition names no column. Quotes make text; odd names go in `backticks`."
        self._fail(reason, operands[0].node)

    def _link(self, left: _Operand, sign: str, right: _Operand) -> list[bool]:
        node = right.node
        is_none = right.term is not None and self._is_constant(right.term)
        is_none = is_none and all(value is None for value in right.values)
        if sign in ("is", "is not") and not is_none:
            self._fail("`is` goes only with None. Compare with `==` or `!=`.", node)
        if left.unquoted or right.unquoted:
            self._require_column([left, right])
        is_membership = sign in ("in", "not in")
        if is_membership and isinstance(node, Items):
            for item in right.items:
                self._check(left, "==", item)
        else:
            self._check(left, "in" if is_membership else sign, right)
        if sign in _ORDERINGS:
            return list(map(functools.partial(_is_ordered, sign), left.values, right.values))
        if is_membership:
            holds = list(map(_is_in, left.values, right.values))
        elif is_none:
            holds = [value is None for value in left.values]
        else:
            holds = list(map(_equal, left.values, right.values))
        return [each != (sign in ("!=", "not in", "is not")) for each in holds]

    def _check(self, left: _Operand, sign: str, right: _Operand) -> None:
        """Note what suggests that a comparison does not mean what it says."""
        test = _is_in if sign == "in" else _equal
        for own, other in ((right, left), (left, right)):
            term = None if sign == "in" else own.term
            if term and other.column == "started_at":
                self._check_date(own, term)
                continue
            is_of_status = other.column == "status" and own.column is None
            if term and is_of_status and sign not in _ORDERINGS and self._check_status(own, term):
                continue
            for word in own.unquoted:
                is_status = other.column == "status" and word.text.lower() in get_args(Status)
                if not is_status and not any(map(test, left.values, right.values)):
                    self._note("unknown_value", self._no_such_value(word, other), word)
            if term and own is right and other.column and sign not in _ORDERINGS:
                self._check_spelling(own, term, other)

    def _check_status(self, operand: _Operand, term: Term) -> bool:
        """Note text that no status equals, and say whether this was such."""
        if not isinstance(operand.values[0], str) or term.text.lower() in get_args(Status):
            return False
        hint = self._of_diverged(term) or f"A status is one of {', '.join(get_args(Status))}."
        kind = "unknown_value" if operand.is_unquoted else "no_status"
        self._note(kind, f"{brief(term.text)} is no status. {hint}", term)
        return True

    def _of_diverged(self, term: Term) -> str | None:
        """Pages show "diverged" in the place of a status."""
        if term.text.lower() != "diverged":
            return None
        lasts = sorted((name for name in self._table.names if name.endswith(".last")), key=len)
        lost = (name for name in lasts if any(map(_is_not_finite, self._table.values(name))))
        if (name := next(lost, None)) is None:
            return "No trial's last value of a metric is NaN or infinite."
        column = name if re.fullmatch(r"[A-Za-z_][\w.]*", name) else f"`{name}`"
        return f"For the trials that diverged, write {column} in [nan, inf, -inf]."

    def _check_date(self, operand: _Operand, term: Term) -> None:
        value = operand.values[0]
        if operand.column is None and value is not None and _moment(value) is None:
            text = f"{brief(term.text)} is no date. Write one as 2025-03-01 or 2025-03-01T14:30."
            self._note("unknown_value" if operand.is_unquoted else "no_date", text, term)

    def _check_spelling(self, operand: _Operand, term: Term, other: _Operand) -> None:
        number = _number(term.text) if _is_number(term.text) else None
        for ours, theirs in zip(operand.values, other.values, strict=True):
            is_text = isinstance(theirs, str) and theirs.lower() == term.text.lower()
            if (is_text or _equal(number, theirs)) and not _equal(ours, theirs):
                typed = self._expression[term.start : term.end]
                text = f"{typed} does not match the trials whose {other.column} is {brief(theirs)}."
                self._note("spelling", f"{text} For those, write {brief(theirs)}.", term)
                return

    def _no_such_value(self, term: Term, other: _Operand) -> str:
        texts = {value for value in other.values if isinstance(value, str)}
        hint = suggest(term.text, texts or self._table.names)
        plain = term.text.strip("‘’“”")
        return (
            f"there is no column {brief(term.text)}, and no trial has that in "
            f"{other.column or 'those'}. {hint} If it is text all the same, quote it: {plain!r}."
        )

    def _unknown_column(self, term: Term) -> NoReturn:
        hint = suggest(term.text, self._table.names)
        self._fail(f"there is no column {brief(term.text)}. {hint}", term, "unknown_name")

    def _note(self, kind: str, text: str, term: Term) -> None:
        self._notes.append(FilterNote(kind, text, term.start, term.end))

    def _fail(self, reason: str, node: Term | Items, kind: ErrorKind = "invalid") -> NoReturn:
        raise FilterError(self._expression, reason, node.start, node.end, kind)


def _is_not_finite(value: object) -> bool:
    return isinstance(value, float) and not math.isfinite(value)


def _is_number(text: str) -> bool:
    return bool(_FLOAT.fullmatch(text))


def _number(text: str) -> float:
    return int(text) if _INTEGER.fullmatch(text) else float(text)


def _is_slip(word: str, name: str) -> bool:
    """Say whether a word is a part of a name, or that name with one letter wrong or added."""
    cuts = ((word[:at], word[at + 1 :]) for at in range(len(word)))
    return word in name or any(name in (a + b, a + name[len(a) :][:1] + b) for a, b in cuts)


def _alike(left: object, right: object) -> tuple[Any, Any] | None:
    """Return both values as one kind of thing, or `None` if they cannot be compared."""
    for kind in ((int, float), str):
        if isinstance(left, kind) and isinstance(right, kind):
            return left, right
    if isinstance(left, datetime) or isinstance(right, datetime):
        moments = _moment(left), _moment(right)
        return None if None in moments else moments
    return None


def _moment(value: object) -> datetime | None:
    """Read an ISO date or time; without an offset it is local, as listings show it."""
    try:
        if isinstance(value, str):
            is_month = isinstance(value, _Unquoted) and re.fullmatch(r"[0-9]{4}-[0-9]{2}", value)
            value = datetime.fromisoformat(value.replace("Z", "+00:00") + "-01" * bool(is_month))
        return value.astimezone() if isinstance(value, datetime) else None
    except (ValueError, OverflowError):
        return None


def _is_ordered(sign: str, left: object, right: object) -> bool:
    pair = _alike(left, right)
    return pair is not None and bool(_ORDERINGS[sign](*pair))


def _folded(left: str, right: str) -> tuple[str, str]:
    is_loose = isinstance(left, _Unquoted) or isinstance(right, _Unquoted)
    return (left.lower(), right.lower()) if is_loose else (left, right)


def _equal(left: object, right: object) -> bool:
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        pairs = zip(left, right, strict=False)
        return len(left) == len(right) and all(a == b or _equal(a, b) for a, b in pairs)
    if isinstance(left, str) and isinstance(right, str):
        return operator.eq(*_folded(left, right)) is True
    pair = _alike(left, right)
    # NaN equals NaN here, so that `loss.last == nan` finds the trials that diverged.
    return pair is not None and bool(pair[0] == pair[1] or (left != left and right != right))


def _is_in(part: object, whole: object) -> bool:
    if isinstance(whole, str):
        return isinstance(part, str) and operator.contains(*_folded(whole, part))
    if not isinstance(whole, list | tuple):
        return False
    return None in whole if part is None else any(_equal(part, item) for item in whole)
