"""The comparisons pass what is only added, and name whatever would break a program."""

import pytest

from .compatibility import breaks, differences
from .surface import signature


def between(part, released, now):
    return list(breaks(part, {"x": released}, {"x": now}))


@pytest.mark.parametrize(
    ("released", "now"),
    [
        ("(a, b=1)", "(a, b=1, c=2, *, d=3)"),
        ("(a)", "(a=1, *more, **named)"),
        ("(a, /)", "(renamed)"),
        ("(*, a=1, b=2)", "(*, b=2, a=1)"),
        ("(*, a=1)", "(a=1)"),
        ("(a, *args, **named)", "(a, *rest, **values)"),
        ("(a, **kwargs)", "(a, b=None, **kwargs)"),
        ("attribute", "attribute"),
    ],
)
def test_a_signature_may_grow(released, now):
    assert between("tracker", released, now) == []


@pytest.mark.parametrize(
    ("released", "now", "message"),
    [
        ("(a, b=1)", "(a)", "the parameter b is gone"),
        ("(a, b=1)", "(a, c=1)", "the parameter b is gone"),
        ("(a, b=1)", "(a, **b)", "the parameter b is gone"),
        ("(a, /)", "()", "the parameter a is gone"),
        ("(a, b)", "(b, a)", "a is no longer positional argument 1"),
        ("(a, b, /)", "(b, a, /)", "a is no longer positional argument 1"),
        ("(a, b=1)", "(a, c=0, b=1)", "b is no longer positional argument 2"),
        ("(a, b=1)", "(a, *, b=1)", "b is no longer positional argument 2"),
        ("(a)", "(a, /)", "a can no longer be given by keyword"),
        ("(a=1)", "(a=2)", "the default of a was 1, and is now 2"),
        ("(*, a=0)", "(*, a=False)", "the default of a was 0, and is now False"),
        ("(a=None)", "(a)", "a is now required"),
        ("(a)", "(a, *, b)", "the new parameter b is required"),
        ("(*shape)", "()", "*shape is gone"),
        ("(a, *args)", "(a, b=1, *args)", "b now takes the first of *args"),
        ("(**named)", "()", "**named is gone"),
        ("(**named)", "(*, step=None, **named)", "step= no longer goes to **named"),
        ("(a, /, **named)", "(a, **named)", "a= no longer goes to **named"),
        ("attribute", "()", "it was attribute, and is now ()"),
    ],
)
def test_a_broken_signature_is_named(released, now, message):
    assert f"x: {message}" in between("tracker", released, now)


def test_a_signature_is_written_so_that_it_can_be_compared():
    def function(self, a: int, /, b: str = "x", *, c=print, **named) -> None: ...

    assert signature(function) == "(a, /, b='x', *, c=..., **named)"
    assert between("tracker", "(a, /, b='x', *, c=..., **named)", signature(function)) == []


def command(arguments="[PROJ] TRIAL", **changes):
    flags = {
        "-y": {"takes_value": False},
        "--dry_run": {"takes_value": False},
        "--name": {"takes_value": True},
        "--add": {"takes_value": True, "repeats": True},
        "--format": {"takes_value": True, "choices": ["json", "table"], "default": "table"},
    }
    for name, change in changes.items():
        spelling = f"-{name}" if len(name) == 1 else f"--{name}"
        old = flags.pop(spelling, {"takes_value": True})
        if change is not None:
            flags[spelling] = old | change
    return {"arguments": arguments, "flags": flags}


@pytest.mark.parametrize(
    "now",
    [
        command(new={}),
        command("[PROJ] [TRIAL]..."),
        command("[FOLDER] RUN"),
        command(format={"choices": ["csv", "json", "table"]}),
        command(name={"repeats": True}),
        command(dry_run=None, **{"dry-run": {"takes_value": False}}),
    ],
)
def test_a_command_may_grow(now):
    assert between("commands", command(), now) == []


@pytest.mark.parametrize(
    ("now", "message"),
    [
        (command(y=None), "-y is gone"),
        (command(name=None, title={}), "--name is gone"),
        (command(name={"required": True}), "--name is now required"),
        (command(new={"required": True}), "--new is now required"),
        (command(name={"choices": ["a"]}), "--name now takes only ['a']"),
        (command(format={"choices": ["table"]}), "--format no longer takes json"),
        (command(format={"default": "json"}), "--format had default='table', and now has 'json'"),
        (command(y={"default": True}), "-y had default=None, and now has True"),
        (command(y={"takes_value": True}), "-y had takes_value=False, and now has True"),
        (command(add={"repeats": None}), "--add had repeats=True, and now has None"),
        (command("PROJ TRIAL"), "its arguments were '[PROJ] TRIAL', and are now 'PROJ TRIAL'"),
        (command("TRIAL"), "its arguments were '[PROJ] TRIAL', and are now 'TRIAL'"),
        (command("TRIAL [PROJ]"), "its arguments were '[PROJ] TRIAL', and are now 'TRIAL [PROJ]'"),
    ],
)
def test_a_broken_command_is_named(now, message):
    assert between("commands", command(), now) == [f"x: {message}"]


@pytest.mark.parametrize("part", ["json_keys", "columns", "settings"])
def test_a_list_may_grow_but_not_lose_a_name(part):
    assert between(part, ["a", "b"], ["b", "c", "a"]) == []
    assert between(part, ["a", "b"], ["a", "c"]) == ["x: b is gone"]


def test_a_name_that_is_gone_or_stands_for_something_else_is_named():
    assert list(breaks("registries", {"model A": "3"}, {"model B": "3"})) == ["model A is gone"]
    assert between("registries", "3", "4") == ["x: it was 3, and is now 4"]


RESULT = {"best": {"value": 0.5, "iteration": 1, "checkpoint": None}, "rows": [{"loss": 1.0}]}


def test_a_result_may_gain_keys_and_differ_by_rounding():
    now = {
        "new": 1,
        "rows": [{"loss": 1.0, "tags": []}],
        "best": {"value": 0.5000001, "iteration": 1, "checkpoint": None, "row": {}},
    }
    assert list(differences(RESULT, now)) == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"value": 0.501}, "best > value was 0.5, and is now 0.501"),
        ({"iteration": 2}, "best > iteration was 1, and is now 2"),
        ({"iteration": 1.0}, "best > iteration was 1, and is now 1.0"),
        ({"iteration": True}, "best > iteration was 1, and is now True"),
        ({"checkpoint": "a"}, "best > checkpoint was None, and is now 'a'"),
    ],
)
def test_a_changed_value_is_named(change, message):
    assert list(differences(RESULT, RESULT | {"best": RESULT["best"] | change})) == [message]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"error": 1.0}], "rows[0] > loss is gone"),
        ([], "rows was [{'loss': 1.0}], and is now []"),
        ([{"loss": 1.0}, {}], "rows was [{'loss': 1.0}], and is now [{'loss': 1.0}, {}]"),
        (None, "rows was [{'loss': 1.0}], and is now None"),
    ],
)
def test_a_lost_or_added_row_is_named(rows, message):
    assert list(differences(RESULT, RESULT | {"rows": rows})) == [message]
