"""What breaks a program that was written for a release. Additions break nothing.

Each function takes what was released and what there is now, and yields a sentence for each break.
"""

import ast
import inspect
import math

P = inspect.Parameter
POSITIONAL = (P.POSITIONAL_ONLY, P.POSITIONAL_OR_KEYWORD)
BY_KEYWORD = (P.POSITIONAL_OR_KEYWORD, P.KEYWORD_ONLY)
STARRED = (P.VAR_POSITIONAL, P.VAR_KEYWORD)


def breaks(part, released, now):
    """Compare one part of the surface."""
    compare = _COMPARISONS[part]
    for name, was in released.items():
        if name not in now:
            yield f"{name} is gone"
        else:
            yield from (f"{name}: {problem}" for problem in compare(was, now[name]))


def differences(released, now, place=""):
    """Compare results. A mapping may gain keys; a list keeps its length, and a value its type."""
    if isinstance(released, dict) and isinstance(now, dict):
        for key, was in released.items():
            inner = f"{place} > {key}" if place else key
            yield from differences(was, now[key], inner) if key in now else [f"{inner} is gone"]
    elif isinstance(released, list) and isinstance(now, list) and len(released) == len(now):
        for index, (was, item) in enumerate(zip(released, now, strict=True)):
            yield from differences(was, item, f"{place}[{index}]")
    elif type(released) is not type(now) or not _is_same(released, now):
        yield f"{place} was {released!r}, and is now {now!r}"


def _is_same(released, now):
    if isinstance(released, float):  # Libraries differ in the last digits of a float32.
        return math.isclose(released, now, rel_tol=1e-5, abs_tol=1e-12)
    return released == now


def _parameters(signature):
    """Read a signature, keeping each default as its text."""
    arguments = ast.parse(f"def f{signature}: ...").body[0].args
    for defaults in (arguments.defaults, arguments.kw_defaults):
        defaults[:] = [node and ast.Constant(ast.unparse(node)) for node in defaults]
    function = ast.Expression(ast.Lambda(arguments, ast.Constant(None)))
    return inspect.signature(eval(ast.unparse(function))).parameters


def _call(released, now):
    if not (released.startswith("(") and now.startswith("(")):
        if released != now:
            yield f"it was {released}, and is now {now}"
        return
    old, new = _parameters(released), _parameters(now)
    places = [each for each in new.values() if each.kind in POSITIONAL]
    kinds, matched = {each.kind for each in new.values()}, set()
    for place, was in enumerate(old.values()):
        if was.kind in STARRED:
            if was.kind not in kinds:
                yield f"{was} is gone"
            elif was.kind is P.VAR_POSITIONAL and len(places) > place:
                yield f"{places[place].name} now takes the first of {was}"
            continue
        by_place = places[place] if was.kind in POSITIONAL and place < len(places) else None
        current = by_place if was.kind is P.POSITIONAL_ONLY else new.get(was.name)
        if current is None or current.kind in STARRED:
            yield f"the parameter {was.name} is gone"
            continue
        matched.add(current.name)
        if was.kind in POSITIONAL and new.get(was.name, current) is not by_place:
            yield f"{was.name} is no longer positional argument {place + 1}"
        if was.kind in BY_KEYWORD and current.kind not in BY_KEYWORD:
            yield f"{was.name} can no longer be given by keyword"
        if was.default is not P.empty and current.default is P.empty:
            yield f"{was.name} is now required"
        elif was.default not in (P.empty, current.default):
            yield f"the default of {was.name} was {was.default}, and is now {current.default}"
    # `metric(**named)` and its like give every keyword a meaning. A plain `**kwargs` gives none.
    open_ended = [p for p in old.values() if p.kind is P.VAR_KEYWORD and "kwargs" not in p.name]
    for added in new.values():
        if added.name not in matched and added.kind not in STARRED and added.default is P.empty:
            yield f"the new parameter {added.name} is required"
        was_keyword = added.name in old and old[added.name].kind in BY_KEYWORD
        if open_ended and added.kind in BY_KEYWORD and not was_keyword:
            yield f"{added.name}= no longer goes to {open_ended[0]}"


def _arguments(released, now):
    """Compare usage lines such as `[PROJ] TRIAL`. The words themselves are for people."""

    def least(words):
        return sum(not word.startswith("[") for word in words)

    def most(words):
        return math.inf if any(word.endswith("...") for word in words) else len(words)

    def order(words, others):
        kept = {word.strip("[].") for word in others}
        return [word.strip("[].") for word in words if word.strip("[].") in kept]

    old, new = released.split(), now.split()
    if least(new) > least(old) or most(new) < most(old) or order(old, new) != order(new, old):
        yield f"its arguments were {released!r}, and are now {now!r}"


def _command(released, now):
    yield from _arguments(released["arguments"], now["arguments"])
    old, new = (
        {name.replace("_", "-"): flag for name, flag in each["flags"].items()}
        for each in (released, now)
    )
    for name, was in old.items():
        if name not in new:
            yield f"{name} is gone"
            continue
        flag = new[name]
        # A switch that is off has no default on record, and must stay so.
        keys = {"takes_value", "repeats", "default", "alone"} & set(was)
        for key in sorted(keys if was["takes_value"] else keys | {"default"}):
            if flag.get(key) != was.get(key):
                yield f"{name} had {key}={was.get(key)!r}, and now has {flag.get(key)!r}"
        if "choices" in flag and "choices" not in was:
            yield f"{name} now takes only {flag['choices']}"
        elif "choices" in flag:
            for choice in sorted(set(was["choices"]) - set(flag["choices"])):
                yield f"{name} no longer takes {choice}"
    for name, flag in new.items():
        if flag.get("required") and not old.get(name, {}).get("required"):
            yield f"{name} is now required"


def _members(released, now):
    yield from (f"{name} is gone" for name in released if name not in now)


def _same(released, now):
    if released != now:
        yield f"it was {released}, and is now {now}"


_COMPARISONS = {
    "tracker": _call,
    "kit": _call,
    "loggers": _call,
    "registries": _same,
    "commands": _command,
    "json_keys": _members,
    "classifier_json_keys": _members,
    "columns": _members,
    "settings": _members,
}
