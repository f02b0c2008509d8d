import dataclasses
import json

import pytest

import skelly
from skelly.errors import UsageError

FORMATS = {"c.yaml": "x: {}", "c.json": '{{"x": "{}"}}', "c.toml": 'x = "{}"'}


def flag(**options):
    return lambda parser: parser.add_argument("--x", **options)


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(
    ("add_args", "text", "value", "grid"),
    [
        (flag(type=int), "128,256", 128256, "128,256"),
        (flag(type=int), "128,256,512", 128256512, "128,256,512"),
        (flag(type=int), "128 256", 128256, "128,256"),
        (flag(type=int), "1,000", 1000, "1,000"),
        (flag(type=int), "1,0", 1, "1,0"),
        (flag(type=float), "0,1", 0.1, "0,1"),
        (flag(type=float), "-1,1", -1.1, "-1,1"),
        (flag(default=8), "128,256", 128256, "128,256"),
        (flag(default=0.5), "0,1", 0.1, "0,1"),
        (lambda parser: parser.set_defaults(x=8), "128,256", 128256, "128,256"),
    ],
)
def test_several_numbers_read_as_one_get_a_warning(
    values, capsys, name, add_args, text, value, grid
):
    assert repr(values(add_args, "", FORMATS[name].format(text), name=name)["x"]) == repr(value)
    (warning,) = capsys.readouterr().err.splitlines()
    assert f"x: {text!r} is read as one number, {value}." in warning
    assert f"--grid x={grid}" in warning


def test_a_decorated_function_and_a_list_get_the_warning_too(plan, capsys):
    @skelly.experiment
    def train(size: int = 1, rate=0.5, layers: tuple[int, ...] = ()):
        return size, rate, layers

    config = "size: 64,128\nrate: 0,1\nlayers: 128 256"
    assert plan(None, "", config, function=train).call() == (64128, 0.1, (128256,))
    warnings = capsys.readouterr().err
    assert warnings.count("is read as one number") == 3
    assert "write a list in brackets: [128, 256]" in warnings


@pytest.mark.parametrize(
    ("add_args", "config", "line"),
    [
        (flag(type=int), "x: 1e3", ""),
        (flag(type=int), "x: 1'000", ""),
        (flag(type=int), "x: 1\xa0000", ""),
        (flag(), "x: 0,1", ""),
        (flag(type=lambda text: text.split(",")), "x: 0,1", ""),
        (flag(type=int), "x: 128,256", "--x 1"),
    ],
)
def test_what_is_read_as_it_was_written_gets_no_warning(values, capsys, add_args, config, line):
    values(add_args, line, config)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("add_args", "text"),
    [(flag(type=int), "32,64"), (flag(type=float), "1e-3, 1e-2"), (flag(default=1.0), "0.1,0.3")],
)
def test_several_numbers_that_are_refused_are_offered_as_a_grid(plan, add_args, text):
    with pytest.raises(UsageError, match=f"--grid x={text.replace(' ', '')}"):
        plan(add_args, "", f"x: {text}")


def test_the_end_of_a_range_gets_the_warning(capsys):
    from skelly.harness.config.reading import Config
    from skelly.harness.config.tree import tree_of
    from skelly.harness.flags.command_line import CommandLine
    from skelly.harness.sweep.axes import Template
    from skelly.sweep.options import Options

    config = Config("c", {"x": tree_of({"uniform": ["0,1", 1]})})
    template = Template(CommandLine(flag(type=float)), [], config, Options())
    assert dataclasses.astuple(template.ranges["x"]) == ("uniform", [0.1, 1.0])
    assert "x: '0,1' is read as one number, 0.1." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("add_args", "config"),
    [
        (flag(type=float, default=5.0), "x: null"),
        (flag(type=float, default=5.0), "x: ~"),
        (flag(type=float, default=5.0), "x: None"),
        (flag(type=float, default="5"), "x: null"),
        (flag(type=float), "x: none"),
        (flag(default=5.0), "x: None"),
        (flag(default="cosine"), "x: null"),
        (flag(default="a", choices=["a", None]), "x: null"),
        (flag(type=int, nargs="+", default=[1]), "x: null"),
    ],
)
def test_none_arrives_whatever_the_default(values, add_args, config):
    assert values(add_args, "", config) == {"x": None}


def test_toml_has_a_word_for_none_and_a_text_flag_keeps_that_word(values):
    assert values(flag(type=float, default=5.0), "", 'x = "none"', name="c.toml") == {"x": None}
    assert values(flag(default="a"), "", "x: none") == {"x": "none"}


@pytest.mark.parametrize(
    ("add_args", "config"),
    [
        (flag(type=float, default=5.0), "x:"),
        (flag(action="store_false"), "x: null"),
        (flag(default="a", choices=["a", "b"]), "x: null"),
    ],
)
def test_none_is_refused_where_the_flag_rules_it_out_or_the_value_is_forgotten(
    plan, add_args, config
):
    with pytest.raises(UsageError, match="x: it needs a value"):
        plan(add_args, "", config)


def test_only_an_annotation_rules_none_out_for_a_decorated_function(plan):
    @skelly.experiment
    def train(limit: int | None, clip=5.0, lr: float = 0.1):
        return limit, clip

    assert plan(None, "", "{limit: null, clip: null}", function=train).call() == (None, None)
    with pytest.raises(UsageError, match=r"lr: it needs a value.*\| None"):
        plan(None, "", "{limit: 1, lr: null}", function=train)


def test_none_lasts_through_a_sweep_a_second_sweep_a_resume_and_a_rerun(script, cli, trials):
    script("""
        import skelly

        def train(args):
            skelly.metric(clip=repr(args.clip))
            print("clip is", args.clip)

        skelly.supply_args(lambda parser: parser.add_argument("--clip", type=float, default=5.0))
        skelly.execute(train)
        """)
    script("clip: {grid_search: [null, 1]}", "c.yaml")
    done = cli("sweep", "train.py", "--config", "c.yaml", "--jobs", "1")
    assert done.returncode == 0, done.stderr
    assert [trial["params"]["clip"] for trial in trials()] == [None, 1.0]

    again = cli("sweep", "train.py", "--grid", "clip=null,1,5", "--dry_run", "--format", "json")
    assert [each["state"] for each in json.loads(again.stdout)["points"]] == ["done", "done", "new"]
    unclipped = trials()[0]["id"]
    assert "clip is None" in cli("run", "--resume", unclipped).stdout
    rerun = cli("rerun", unclipped)
    assert (rerun.returncode, "clip is None" in rerun.stdout) == (0, True)
