import csv
import io
import json
from pathlib import Path

from hypothesis import example, given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from skelly.importers.runs import ImportRequest, Skipped
from skelly.importers.tables.cells import readings
from skelly.importers.tools import history
from skelly.importers.tools.lightning.hparams import read_hparams

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=100)
numbers = st.floats() | st.integers(-(2**80), 2**80)
words = st.text('aé ,;|\t"\n', max_size=6).map("x{}y".format)
tables = st.lists(
    st.builds(lambda x, y: {"loss": x, "note": y}, numbers, words), min_size=1, max_size=5
)


def read(data, name="history.txt"):
    path = Path(name).absolute()
    path.write_bytes(data)
    found = []
    for run in history.claim(path.parent, [path], ImportRequest(path)).runs:
        found += [run] if isinstance(run, Skipped) else [values for *_, values in run.rows()]
    return found


def assert_rows_or_a_message(data, name):
    path = Path(name).absolute()
    path.write_bytes(data)
    answers = 0
    for run in history.claim(path.parent, [path], ImportRequest(path)).runs:
        answers += 1
        if isinstance(run, Skipped):
            assert run.is_failure and name in run.why
        else:
            rows = [values for *_, values in run.rows()]
            # The writer reports a run with nothing in it, by the id that the file gives it.
            assert all(rows) and (rows or run.params or run.left_out or run.part)
    assert answers


@seeded
@given(numbers)
def test_a_number_reads_back_exactly_with_either_mark(number):
    grouped = f"{number:,}"
    assert repr(readings(repr(number))["."]) == repr(readings(grouped)["."]) == repr(number)
    assert repr(readings(grouped.translate(str.maketrans(".,", ",.")))[","]) == repr(number)


@seeded
@given(
    tables,
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["", "A title\n\n"]),
)
def test_what_the_csv_module_writes_reads_back(table, separator, end, encoding, title):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=end)
    writer.writerow(["step", "loss", "note", "lr"])
    writer.writerows([step, *row.values(), 0.5] for step, row in enumerate(table))
    found = read((title + text.getvalue()).encode(encoding))
    assert repr(found) == repr([row | {"lr": 0.5} for row in table])


@seeded
@given(tables, st.data())
def test_json_reads_back_and_is_refused_wherever_it_is_cut(table, data):
    text = json.dumps(table, indent=data.draw(st.sampled_from([None, 1])))
    assert repr(read(text.encode())) == repr(table)
    (refusal,) = read(text[: data.draw(st.integers(0, len(text) - 1))].encode())
    assert refusal.is_failure


PIECES = [
    *'",;\t\n\r #{}[]:.-%\0é',
    "step",
    "loss",
    "run",
    "time",
    "1",
    "0.5",
    "1,234",
    '"step"',
    "sep=",
]


@settings(seeded, max_examples=400)
@given(
    st.lists(st.sampled_from(PIECES), max_size=25).map("".join),
    st.sampled_from(["", "step,loss\n"]),
)
def test_any_text_gives_rows_or_a_message(text, header):
    assert_rows_or_a_message((header + text).encode(), "history.txt")


keys = st.sampled_from(
    ["step", "loss", "value", "run", "time", "columns", "data", "schema", "1", ""]
)
documents = st.recursive(
    st.none() | st.booleans() | numbers | keys,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=4),
    max_leaves=12,
)


@settings(seeded, max_examples=200)
@given(documents)
@example({"run": [None, None, 0.0], "step": [None, None, []]})
@example([{"step": 0}, {"step": 1, "run": "a", "loss": 0.5}])
def test_any_json_gives_rows_or_a_message(document):
    assert_rows_or_a_message(json.dumps(document).encode(), "history.json")


settings_trees = st.recursive(
    st.none() | st.booleans() | numbers | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=8,
)


@seeded
@given(st.dictionaries(words, settings_trees, max_size=3))
def test_plain_hparams_read_back(params):
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = False
    yaml.dump(params, Path("hparams.yaml"))
    found = read_hparams(Path("hparams.yaml"), {})
    assert json.dumps(found, sort_keys=True) == json.dumps(params, sort_keys=True)
