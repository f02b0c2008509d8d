import json
import random
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import skelly
from skelly.base.values import decode
from skelly.errors import SkellyError
from skelly.postprocess.where import evaluate
from skelly.postprocess.where_syntax import MAX_DEPTH, MAX_LENGTH, FilterError

ROOT = Path(__file__).parents[2]
SHARED = decode(json.loads(Path(__file__).with_name("where_cases.json").read_text("utf-8")))


class StoredTable:
    """A table as a report file stores it."""

    def __init__(self, stored, metric=None, mode=None):
        self.names, self.params = dict(stored["columns"]), stored["params"]
        self.texts, self.values = stored["texts"], self.names.get
        self.ranked = metric or stored["ranked"]
        self.mode = mode or dict(stored["metrics"]).get(self.ranked)

    def statistic(self, metric):
        return (metric == self.ranked and self.mode) or "last"


def outcome(case):
    table, text = StoredTable(SHARED["table"], case.get("metric"), case.get("mode")), case["filter"]
    try:
        passes, notes = evaluate(text, table)
    except FilterError as error:
        return {"error": error.kind, "at": text[error.start : error.end]}
    keeps = "".join(key for key, kept in zip("abcd", passes, strict=True) if kept)
    return {"keeps": keeps} | ({"notes": [note.kind for note in notes]} if notes else {})


def matches(expression, trial):
    columns = [("trial_id", ["a"]), *((name, [value]) for name, value in trial.items())]
    stored = {"columns": columns, "params": [], "texts": [[]], "ranked": None, "metrics": []}
    return evaluate(expression, StoredTable(stored)).passes[0]


@pytest.mark.parametrize("case", SHARED["cases"], ids=lambda case: case["filter"][:40])
def test_the_cases_that_a_report_file_passes_too(case):
    assert case | outcome(case) == case
    assert ("notes" in outcome(case)) == ("notes" in case)


VALUES = """
    0 1 2 -2 0.1 1e-3 128 9223372036854775809 nan inf None null True false '' '128'
    adam SGD resnet 'ResNet18' 'Res' paper 'paper' dead augmen zzz `vgg` param.lr
    2025-03 '2025-03-15' 2025-03-10T12:00:00.000001Z [] [2,2] (sgd,None) [[2],lr]
"""


def random_filters(count):
    draw, table = random.Random(0), SHARED["table"]
    names = [name for name, _ in (*table["columns"][:31], *table["metrics"])]
    values = VALUES.split()
    signs = ["==", "!=", "=", "<", "<=", ">", ">=", "in", "not in", "is", "is not"]

    def condition(depth):
        kind = draw.random()
        if depth and kind < 0.35:
            joint = draw.choice([" and ", " or ", " ", "&&", " or not "])
            return draw.choice(["{}", "({})", "not ({})"]).format(
                condition(depth - 1) + joint + condition(depth - 1)
            )
        operands = [draw.choice(names), draw.choice(draw.choice([values, values, names]))]
        if kind > 0.8:
            draw.shuffle(operands)
        return (
            operands[0]
            if kind > 0.9
            else f" {draw.choice(signs[: 9 + (kind < 0.4) * 2])} ".join(operands)
        )

    pieces = [*names, *values, *signs, *"()[],'`!&", "and", "or", "not"]
    for index in range(count):
        yield condition(3) if index % 4 else " ".join(draw.choices(pieces, k=draw.randint(1, 5)))


@pytest.mark.system
def test_a_report_file_agrees_on_random_filters():
    cases = [{"filter": text} for text in random_filters(4000)]
    script = """
        import { readFileSync } from "node:fs";
        import { outcome } from "./tests/dashboard/modules/filter-cases.js";
        console.log(JSON.stringify(JSON.parse(readFileSync(0, "utf8")).map(outcome)));
    """
    node = ["node", "--input-type=module", "-e", script]
    printed = subprocess.check_output(node, input=json.dumps(cases).encode(), cwd=ROOT)
    ours = list(map(outcome, cases))
    both = zip(cases, ours, json.loads(printed), strict=True)
    assert [each for each in both if each[1] != each[2]][:5] == []
    assert len({each.get("keeps") for each in ours}) == 2**4 + 1


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("batchsize > 1", "Did you mean 'batch_size'"),
        ("arch == 'ResNet", "the ' at character 9 is never closed"),
        ("not " * 500 + "augment", f"more than {MAX_DEPTH} levels"),
        ("lr in " + "[" * 1000, f"more than {MAX_DEPTH} levels"),
        ("lr < 1 or " * 1000, f"longer than {MAX_LENGTH}"),
        (lambda trial: True, "must be text"),
    ],
    ids=lambda value: str(value)[:20] if isinstance(value, str) else "function",
)
def test_mistakes_are_explained(expression, message):
    with pytest.raises(SkellyError, match=message):
        evaluate(expression, StoredTable(SHARED["table"]))


class TestInAProject:
    @pytest.fixture
    def project(self, tmp_path):
        for name, lr, optimizer in [("one", 1e-5, "Adam"), ("two", 0.1, "sgd")]:
            params = {"lr": lr, "optimizer": optimizer, "augment": name == "one"}
            with skelly.trial(tmp_path / "proj", name=name, params=params):
                skelly.metric(val_acc=0.9 if name == "one" else 0.6, cost=1.0)
                skelly.metric(val_acc=0.5, cost=2.0 if name == "one" else 3.0)
        return skelly.Project(tmp_path / "proj")

    def test_words_unquoted_text_and_bare_metrics(self, project):
        for where in [
            "adam",
            "'0.00001'",
            "optimizer == ADAM rows == 2",
            "val_acc > 0.8",
            "cost < 3",
        ]:
            assert list(project.trials(where=where)["name"]) == ["one"], where

    def test_the_metric_that_is_ranked_by_is_read_at_its_best(self, project):
        assert project.best("cost", "min", where="cost < 1.5").value == 1.0

    def test_a_typo_deletes_nothing(self, project):
        from click.testing import CliRunner

        from skelly.cli.rm import rm

        for where in ["not augmnet", "optimizer != adma", "not lr < lrr", "''", "2"]:
            result = CliRunner().invoke(rm, [str(project.path), "--where", where, "--yes"])
            assert result.exception.kind == "unknown_name", where
        assert len(project.trials()) == 2


def test_the_longest_chain_needs_no_deep_stack():
    assert matches(" or ".join(["a"] * (MAX_LENGTH // 5)), {"a": 0}) is False


def test_a_column_wins_over_a_constant_of_its_name():
    assert matches("inf == 3 and OR == 1", {"inf": 3, "OR": 1})


NUMBERS = st.integers(-3, 3) | st.floats(allow_nan=False, allow_infinity=False)
COLUMNS = st.sampled_from("abc")
SIGNS = st.sampled_from(["<", "<=", ">", ">=", "==", "!="])
CONDITIONS = st.recursive(
    st.builds("{} {} {}".format, COLUMNS, SIGNS, NUMBERS | COLUMNS)
    | st.builds("{} {} {} {} {}".format, NUMBERS, SIGNS, COLUMNS, SIGNS, NUMBERS)
    | st.builds("{} {} {}".format, COLUMNS, st.sampled_from(["in", "not in"]), st.lists(NUMBERS)),
    lambda inner: (
        st.builds("not {}".format, inner)
        | st.builds("({})".format, inner)
        | st.builds("{} {} {}".format, inner, st.sampled_from(["and", "or"]), inner)
    ),
    max_leaves=8,
)


@given(CONDITIONS, st.fixed_dictionaries(dict.fromkeys("abc", NUMBERS)))
def test_agrees_with_python_on_numbers(expression, trial):
    assert matches(expression, trial) is eval(expression, {}, trial)


@given(st.text(), st.text())
def test_any_name_and_any_text_can_be_written(name, text):
    column = "`{}`".format(name.replace("`", "``"))
    quoted = "'{}'".format(text.replace("\\", "\\\\").replace("'", "\\'"))
    assert matches(f"{column} == {quoted}", {name: text})
    assert not matches(f"{column} == {quoted}", {name: text + "x"})


@given(st.text())
def test_any_input_gives_an_answer_or_a_message(expression):
    assert outcome({"filter": expression}).keys() & {"keeps", "error"}
