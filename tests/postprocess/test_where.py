import math
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skelly.errors import SkellyError
from skelly.postprocess.where import MAX_DEPTH, MAX_LENGTH, compile_where

TRIAL = {
    "lr": 1e-3,
    "batch_size": 128,
    "arch": "ResNet18",
    "augment": True,
    "shift": -2,
    "seed": 2**63 + 1,
    "layers": [2, 2],
    "tags": ("baseline",),
    "model.depth": 18,
    "val_acc.max": 0.97,
    "loss.last": math.nan,
    "loss.max": math.inf,
    "train/loss.min": 0.5,
    "mAP@0.5.max": 0.4,
    "top 1.max": 0.9,
    "损失.min": 0.1,
    "µ": "micro sign",
    "μ": "Greek letter",
    "in": 3,
    "note": 'it\'s "a && b"',
    "started_at": "2025-03-10T12:00:00.000000+00:00",
    "absent": None,
}


def matches(expression, trial=TRIAL):
    return compile_where(expression, trial)(trial.get)


@pytest.mark.parametrize(
    "expression",
    [
        "lr < 0.1 and arch == 'ResNet18'",
        'arch=="ResNet18"',
        "lr == 1e-3 and lr == .001 and shift==-2 and shift>-2.5 and batch_size < 1_000",
        "16 < batch_size <= 128",
        "seed == 9223372036854775809 and seed != 9223372036854775808",
        "lr > 1 and lr > 2 or augment",
        "not (lr > 1 or batch_size == 8)",
        "lr < 1 AND augment == true",
        "batch_size in [8, 128] and batch_size not in (8, 16,) and arch in ('ResNet18')",
        "'baseline' in tags and 'Res' in arch and layers == [2, 2]",
        "model.depth == 18 and val_acc.max > 0.9",
        "train/loss.min == 0.5 and mAP@0.5.max == 0.4 and 损失.min < 1",
        "`top 1.max` == 0.9 and `in` == 3",
        "µ == 'micro sign' and μ == 'Greek letter'",
        "absent != 1 and absent not in [1] and arch != 1",
        "absent == None and absent is None and lr != None and lr is not None",
        "absent in [None, 1]",
        "not absent > 1",
        "loss.last == nan and loss.max == inf and lr != nan and lr > -inf",
        r"""note == 'it\'s "a && b"'""",
        "'2025-03-01' < started_at < '2025-03-10T07:00:01-05:00'",
    ],
)
def test_matches(expression):
    assert matches(expression) is True


@pytest.mark.parametrize(
    "expression",
    [
        "16 < batch_size < 128",
        "lr > 1 and (lr > 2 or augment)",
        "not augment",
        "arch == 'resnet18'",
        "absent",
        "absent < 1 or absent >= 1 or absent == 1 or absent in [1]",
        "absent == absent or lr < None",
        "arch < 1 or arch == 1 or batch_size == '128'",
        "loss.last < 1 or loss.last >= 1",
        "layers < [3, 'a'] or 1 in lr or 1 in arch",
        "started_at > 'yesterday' or started_at > 5",
    ],
)
def test_does_not_match(expression):
    assert matches(expression) is False


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        (" ", "empty"),
        ("lr = 0.1", "write `==` instead of `=`"),
        ("lr < 1 && augment", "write `and` instead of `&&`"),
        ("lr < 1 | augment", "write `or` instead of `|`"),
        ("arch == ResNet18", "quote it: 'ResNet18'"),
        ("arch == “ResNet18”", "quote it: 'ResNet18'"),
        ("arch in [vgg]", "quote it: 'vgg'"),
        ("batchsize > 1", "Did you mean 'batch_size'"),
        ("val_acc > 0.5", "Did you mean 'val_acc.max'"),
        ("'lr' < 0.1", "backticks"),
        ("arch == 'ResNet", "the ' at character 9 is never closed"),
        ("(lr < 1", "expected `)` but found the end"),
        ("lr <", "expected a column or a value"),
        ("lr in [1 2]", "expected `,` or `]`"),
        ("lr * 2 < 1", "no arithmetic"),
        ("arch is 'x'", "only with None"),
        ("__import__('os').mkdir('made')", "no column '__import__'"),
        ("(" * 1000 + "augment" + ")" * 1000, f"more than {MAX_DEPTH} levels"),
        ("not " * 500 + "augment", f"more than {MAX_DEPTH} levels"),
        ("lr in " + "[" * 1000, f"more than {MAX_DEPTH} levels"),
        ("lr < 1 or " * 1000, f"longer than {MAX_LENGTH}"),
        (lambda trial: True, "must be text"),
    ],
    ids=lambda value: str(value)[:20] if isinstance(value, str) else "function",
)
def test_mistakes_are_explained(expression, message):
    with pytest.raises(SkellyError, match=re.escape(message)):
        matches(expression)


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


PIECES = [*TRIAL, *"()[],'`<-1", "==", "!=", "not", "in", "is", "and", "or", "None", "'a'", "nan"]


@given(st.lists(st.sampled_from(PIECES), max_size=7).map(" ".join) | st.text())
def test_any_input_gives_an_answer_or_a_message(expression):
    try:
        predicate = compile_where(expression, TRIAL)
    except SkellyError as error:
        assert str(error).startswith("Cannot use the filter")
    else:
        assert predicate(TRIAL.get) in (True, False)
