"""What a sweep makes of a command and its values before anything runs."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skelly.errors import UsageError
from skelly.harness.commands import placeholders, sweeping


@pytest.fixture
def planned(sweep):
    def plan(flags, *words):
        found = json.loads(sweep([*flags, "--dry_run", "--format", "json"], "", *words).out)
        assert not Path("proj").exists()
        return [point["command"][1:] for point in found["points"]]

    return plan


@settings(max_examples=50)
@given(*[st.text(alphabet="{}$ab '\\1")] * 2)
def test_a_value_arrives_whole_and_is_never_filled_in_again(one, two):
    words = placeholders.filled(["{a}", "x={b}{a}"], {"a": one, "b": two})
    assert words == [one, f"x={two}{one}"]


def test_braces_that_are_the_commands_own_stay():
    own = ["${a}", "${oc.env:A}", "{a:1}", '{"a":{"b":1}}', "{}", "{0}", "{a,b}", "{ a }"]
    words = [*own, "{{a}}", "+m={k:{a},n:${a}}"]
    assert placeholders.names_in(own) == []
    assert placeholders.filled(words, {"a": "1"}) == [*own, "{a}", "+m={k:1,n:${a}}"]


def test_a_placeholder_knows_the_names_that_it_is_the_value_of():
    words = "a.py --fast --lr {lr} ++optim.lr={lr} --b-c={b} -s {seed} out=r/{b} --on x='{x}' {y}"
    found = placeholders.flags_of(words.split())
    assert found == {"lr": ["lr", "optim.lr"], "b": ["b-c"], "seed": ["s"], "x": ["x"]}


def test_values_are_spelt_as_they_were_typed(planned):
    texts = ["1e-3", "true", "True", "007", "7", "1.10", "null", "a b", "it's", "$HOME", "${a.b}"]
    texts += ["{x}", "{a:1,b:2}", "[64, 64]", "[a,[b]]", "é", "-1", "*", "a: b", "#"]
    grid = ",".join([*texts, "'a, b'", "''", "{open"])
    assert planned(["--grid", f"x={grid}"], "{x}") == [[x] for x in (*texts, "a, b", "", "{open")]


def test_a_config_gives_axes_and_plain_values(planned):
    Path("space.yaml").write_text(
        "optim: {lr: {grid_search: [1e-3, 0.10]}}\n"
        "code: 007\nlayers: {grid_search: [[64, a]]}\nwd: {loguniform: [1e-4, 1]}\n"
    )
    flags = ["--config", "space.yaml", "--samples", "1", "--seeds", "1"]
    found = planned(flags, "{optim.lr}", "{code}", "{layers}", "{seed}", "{wd}")
    assert [words[:4] for words in found] == [[x, "007", '[64,"a"]', "1"] for x in ("1e-3", "0.10")]
    assert all(1e-4 <= float(words[4]) <= 1 for words in found)


@pytest.mark.parametrize(
    ("flags", "words", "kind", "named"),
    [
        ("--grid lr=1,2", "env --lr 1", "conflict", "{lr}"),
        ("--grid lr=1,2", "env ${lr}", "conflict", "${lr}"),
        ("--grid lr=1,2 --seeds 2", "env {lr}", "conflict", "--seeds"),
        ("--grid lr=1,2", "env {lr} {lrr}", "unknown_name", "'lr'"),
        ("--grid lr=1,2", "env {lr} {seed}", "unknown_name", "--seeds"),
        ("--grid lr=1 --grid lr=2", "env {lr}", "conflict", "lr"),
        ("--grid lr=1 --epochs 3", "env {lr}", "unknown_name", "--epochs"),
        ("--grid lr=1 train.py", "env {lr}", "unknown_name", "SCRIPT"),
        ("--grid lr=1", "train.py {lr}", "io", "python train.py"),
        ("--grid lr=1", "A=1 env {lr}", "io", "env A=1"),
        ("--grid k=abcdefgh1,abcdefgh2", "env --password {k}", "ambiguous", "secret"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(flags, words, kind, named):
    with pytest.raises(UsageError) as refusal:
        sweeping.run(flags.split(), words.split())
    assert refusal.value.kind == kind and named in str(refusal.value)
    assert not Path("proj").exists()


def test_after_a_script_the_separator_is_still_the_scripts(script, cli):
    script("""
        import skelly

        def add_args(parser):
            parser.add_argument("--lr")
            parser.add_argument("rest", nargs="*")

        skelly.supply_args(add_args)
        skelly.execute(lambda args: None)
    """)
    done = cli("sweep", "train.py", "--grid", "lr=1", "--dry_run", "--", "{x}")
    assert (done.returncode, done.stdout.split()[:2]) == (0, ["new", "lr=1"])
