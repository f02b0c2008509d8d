"""Reading from a class's code which attributes it is set up with, and which change as it runs."""

from __future__ import annotations

import dis
import inspect
import re
import types
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_SETS_UP = re.compile(
    r"_?(add|append|config\w*|from|load|merge|override|parse|register|set|setup|with)(_|$)"
    r"|__(?!call|enter|exit|getitem|iter|next)"
)
# What these leave behind is surely no setting.
_RUNS = re.compile(r"__|(forward|fit|partial_fit)$|\w+_step$")
_MUTATES = r"\.(?:add|append|clear|extend|insert|pop|setdefault|update) |\S+ \[\]= "
_CLOCK = re.compile(
    r"@time |[@.](getpid|mkdtemp|monotonic|now|perf_counter|process_time|today|token_hex|utcnow"
    r"|uuid[147])(_ns)? "
)
_CHANCE = re.compile(r"[@.](random|rand\w*|rng|default_rng|empty) ")
_WORDS = {
    "LOAD_GLOBAL": "@{}",
    "LOAD_DEREF": "{}",
    "LOAD_FAST": "{}",
    "LOAD_ATTR": ".{}",
    "LOAD_METHOD": ".{}",
    "STORE_ATTR": "=.{}",
    "STORE_DEREF": "={}",
    "STORE_FAST": "={}",
    "STORE_SUBSCR": "[]=",
    "POP_TOP": ";",
    "POP_JUMP": ";",
    "SWAP": "~",
    "ROT_TWO": "~",
}


class Usage(NamedTuple):
    """What some methods do to the attributes of `self`.

    Attributes:
        made: Those that `__init__` assigns, itself or through other methods.
        timed: Those that it makes from the clock, or otherwise anew in each process.
        drawn: Those that it draws at random.
        changed: Those that other methods change, unless they are named as setters.
        doubtful: Those of `timed` and `changed` that could be settings all the same.
        shown: The names that `__repr__`, `__str__` and `__getattr__` read.
    """

    made: set[str]
    timed: set[str]
    drawn: set[str]
    changed: set[str]
    doubtful: set[str]
    shown: set[str]


def usage(classes: Iterable[type]) -> Usage:
    """Read the methods that these classes define."""
    methods = [each for kind in classes for each in _methods(kind)]
    at_start = {"__init__", "model_post_init"}
    shown = {"__repr__", "__str__", "__getattr__"}
    for _ in range(3):
        at_start.update(*(code.co_names for name, code in methods if name in at_start))
        read = (code.co_names + code.co_consts for name, code in methods if name in shown)
        shown |= {word for words in read for word in words if isinstance(word, str)}
    found = Usage(set(), set(), set(), set(), set(), shown)
    for name, code in methods:
        if name in at_start:
            _read_start(code, found)
        elif not _SETS_UP.match(name):
            own = code.co_varnames[0]
            pattern = rf" (?:{own}|~) =\.(\w+)| {own} \.(\w+) (?={_MUTATES})"
            changed = {first or second for first, second in re.findall(pattern, _spelt(code))}
            found.changed.update(changed)
            found.doubtful.update(() if _RUNS.match(name) else changed)
    return found


def arguments(kind: type) -> list[str]:
    """Name what a class's own `__init__` takes."""
    for name, code in _methods(kind):
        if name == "__init__":
            named, many, keywords = inspect.getargs(code)
            return [*named[1:], *filter(None, (many, keywords))]
    return []


def changed_variables(code: types.CodeType) -> set[str]:
    """Name the variables that a function assigns or fills, as a counter or a cache."""
    pairs = re.findall(rf" =(\w+)| @?(\w+) (?={_MUTATES})", _spelt(code))
    return {first or second for first, second in pairs}


def _methods(kind: type) -> Iterator[tuple[str, types.CodeType]]:
    for name, member in vars(kind).items():
        function = member.fget if isinstance(member, property) else member
        if isinstance(function, types.FunctionType):
            code = getattr(inspect.unwrap(function), "__code__", None)
            if code and code.co_argcount:
                yield name, code


def _read_start(code: types.CodeType, found: Usage) -> None:
    timed, drawn, source = set(found.timed), set(found.drawn), ""
    previous = ""
    for words, dot, name in re.findall(r"(.*?) (?:;|=(\.?)(\w+))", _spelt(code)):
        # In `self.a, self.b = 1, now()`, either could have the time.
        is_shared = words.strip() in ("", code.co_varnames[0])
        source = source if is_shared else f"{words} "
        used = set(re.findall(r"(?<!@)\b\w+", source))
        if name and (_CLOCK.search(source) or used & timed):
            timed.add(name)
            found.doubtful.update((name, previous) if is_shared else ())
        if name and (_CHANCE.search(source) or used & drawn):
            drawn.add(name)
        found.made.update([name] if dot else ())
        previous = name
    found.timed.update(timed & found.made)
    found.drawn.update(drawn & found.made)


def _spelt(code: types.CodeType) -> str:
    """Spell code alike on every Python: `self.n = f(x)` is ` @f x ? self =.n `."""
    words = [""]
    for step in dis.get_instructions(code):
        # Newer Pythons join two steps on variables into one.
        kinds = re.findall("|".join(_WORDS), step.opname)
        values = step.argval if len(kinds) > 1 else [step.argval]
        spelt = [_WORDS[kind].format(value) for kind, value in zip(kinds, values, strict=False)]
        if isinstance(step.argval, types.CodeType) and step.argval.co_name.endswith("comp>"):
            spelt = [f".{name}" for name in step.argval.co_names]  # Inlined since Python 3.12.
        words += spelt or ([] if step.opname == "EXTENDED_ARG" else ["?"])
    return " ".join([*words, ""])
