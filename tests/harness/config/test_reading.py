import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from skelly.errors import UsageError
from skelly.harness.config.reading import read_config
from skelly.harness.config.tree import MAX_BYTES, natural

CLEAN = {
    "c.yaml": "# réglages\nlr: 1e-3  # taux\nsteps: 1000\nnote: café\n",
    "c.json": '// réglages\n{"lr": 1e-3, /* taux */\n"steps": 1000,\n"note": "café",\n}\n',
    "c.toml": '# réglages\nlr = 1e-3  # taux\nsteps = 1_000\nnote = "café"\n',
}
EXPECTED = {"lr": 0.001, "steps": 1000, "note": "café"}
reuses_its_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def add_args(parser):
    parser.add_argument("--lr", type=float, default=0.1)
    parser.add_argument("--steps", type=int, default=1)
    parser.add_argument("--note")


def read(text, name="c.yaml"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_config(name).values


@pytest.mark.parametrize("name", CLEAN)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_a_file_as_people_save_it(values, name, newline, encoding):
    data = CLEAN[name].replace("\n", newline).encode(encoding)
    assert values(add_args, "", data, name=name.upper()) == EXPECTED


@pytest.mark.parametrize("name", CLEAN)
def test_a_file_pasted_from_a_web_page(values, name):
    pasted = CLEAN[name].replace(": ", ":\xa0").replace(" = ", "\xa0=\xa0")
    assert values(add_args, "", f"```text\n{pasted}```\n", name=name) == EXPECTED


@pytest.mark.parametrize("name", CLEAN)
def test_an_empty_file_gets_a_warning(name, capsys):
    assert read("\n", name) == {}
    assert "holds no values" in capsys.readouterr().err


@pytest.mark.parametrize("text", ["012", "no", "on", "1.10", "1e3", "True", "2024-01-01", "0x_"])
def test_a_string_flag_keeps_the_text(values, text):
    assert values(add_args, "", f"note: {text}")["note"] == text


@pytest.mark.parametrize(("name", "text"), [("c.json", '{"note": 1.10}'), ("c.toml", "note=1.10")])
def test_json_and_toml_keep_the_text_too(values, name, text):
    assert values(add_args, "", text, name=name)["note"] == "1.10"


@pytest.mark.parametrize(
    "text", ["1e3", "1_000", "+1000", "01000", "1000.0", "0x3E8", "'1000'", "1,000", "1\xa0000"]
)
def test_spellings_of_an_integer(values, text):
    assert repr(values(add_args, "", f"steps: {text}")["steps"]) == "1000"


@pytest.mark.parametrize("text", ["-.5", "-5E-1", "-0,5", "−0.5", "'-0.50'"])
def test_spellings_of_a_float(values, text):
    assert values(add_args, "", f"lr: {text}")["lr"] == -0.5


def test_yaml_infinity(values):
    assert values(add_args, "", "lr: -.inf")["lr"] == float("-inf")


def test_a_grid_holds_floats():
    found = read("lr: {grid_search: [1e-3, .1, 1.]}")
    assert repr(natural(found)) == "{'lr': {'grid_search': [0.001, 0.1, 1.0]}}"


def test_anchors_merges_and_a_closing_separator():
    found = read("---\na: &base {x: 1, y: 2}\nb: {<<: *base, y: 3}\n---\n")
    assert natural(found)["b"] == {"x": 1, "y": 3}


def test_comment_marks_inside_json_strings_are_text():
    found = read(r'{"a": "http://x/#y,}", "b": "\"/*"}', "c.json")
    assert natural(found) == {"a": "http://x/#y,}", "b": '"/*'}


def test_json_takes_comments_as_python_writes_them():
    found = read('# rates\n{"lr": 0.5, # half\n"note": "#1"}', "c.json")
    assert natural(found) == {"lr": 0.5, "note": "#1"}


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))
BAD = [
    ("c.yaml", "lr: 1\nlr: 2", "line 2: 'lr' is given twice"),
    ("c.json", '{"lr": 1, "lr": 2}', "'lr' is given twice"),
    ("c.toml", "lr = 1\nlr = 2\n", "given twice.*'lr = 2'"),
    ("c.yaml", "lr: [1\nsteps: 2", "line 2"),
    ("c.yaml", "a:\n\tb: 1", "line 2: YAML does not allow a tab"),
    ("c.yaml", r'path: "C:\Users"', "single quotes"),
    ("c.json", '{\n"lr": }', "line 2, column 7"),
    ("c.json", '/* a\nb */ {\n"lr": }', "line 3, column 7"),
    ("c.json", r'{"path": "C:\Users"}', "line 1, column 13.*escape"),
    ("c.toml", "lr: 1", "not TOML"),
    ("c.yaml", "lr=0.1", "names their values"),
    ("c.yaml", "a: 1\n---\na: 2", "second YAML document"),
    ("c.yaml", "a: !!python/name:os.getcwd", "not supported"),
    ("c.ini", "lr = 1", "format is unknown"),
    ("c.yaml", b"\x89PNG\x00\x81", "Save it as UTF-8"),
    ("c.yaml", "#" * (MAX_BYTES + 1), "limit of 1 MiB"),
    ("c.yaml", BOMB, "over 20,000 values"),
    ("c.yaml", f"a: &a {'x' * 5000}\nb: [{'*a,' * 500}]", "2 MiB of text"),
    ("c.yaml", "a: &a [*a]", "contains itself"),
    ("c.yaml", "a: " + "[" * 40 + "]" * 40, "32 levels"),
    ("c.toml", "a" + ".a" * 5000 + " = 1", "32 levels"),
    ("c.json", "[" * 100_000 + "]" * 100_000, "32 levels"),
]


@pytest.mark.parametrize(("name", "text", "message"), BAD, ids=[case[2] for case in BAD])
def test_a_bad_file_gets_a_message(name, text, message):
    with pytest.raises(UsageError, match=f"^config {name}: .*{message}") as caught:
        read(text, name)
    is_size = "MiB" in str(caught.value)
    assert caught.value.kind == ("too_large" if is_size else "bad_file")


@pytest.mark.parametrize(("path", "message"), [("absent.yaml", "no such file"), (".", "be read")])
def test_an_unreadable_file(path, message):
    with pytest.raises(UsageError, match=message) as caught:
        read_config(path)
    assert caught.value.kind == "io"


def test_the_recorded_config_gives_the_same_values_again(plan):
    first = plan(add_args, "", "{lr: .inf, steps: 0x10, note: 012}")
    recorded = json.dumps(first.launch.config, allow_nan=False)
    assert plan(add_args, "", recorded, name="again.json").params == first.params


@reuses_its_folder
@given(st.floats(allow_nan=False), st.integers(), st.text(), st.sampled_from(["c.json", "c.yaml"]))
def test_values_arrive_unchanged(values, lr, steps, note, name):
    written = {"lr": lr, "steps": steps, "note": note}
    assert values(add_args, "", json.dumps(written), name=name) == written


@reuses_its_folder
@given(
    st.lists(st.sampled_from([*"[]{}:,=#&*!|'\"\\\n\t -.1e", "lr: ", "steps", "<<", "!!int "])),
    st.sampled_from(list(CLEAN)),
)
def test_any_text_gives_values_or_a_message(values, pieces, name):
    try:
        found = values(add_args, "", "".join(pieces), name=name)
    except UsageError as error:
        assert str(error).startswith(f"config {name}: ")
    else:
        assert found.keys() == EXPECTED.keys()
