import argparse
import json
from pathlib import Path

import pytest

from skelly.errors import SkellyError, UsageError
from skelly.harness.config.reading import Config
from skelly.harness.config.tree import tree_of
from skelly.harness.flags.command_line import CommandLine


def flag(*names, **options):
    return lambda parser: parser.add_argument(*names, **options)


def common(parser):
    parser.add_argument("--lr", type=float, default=0.1)
    parser.add_argument("--batch_size", type=int, default=8)
    parser.add_argument("--max-samples_per-gpu", type=int)


def commands(parser):
    parser.add_argument("--device", default="cpu")
    choose = parser.add_subparsers(dest="command", required=True)
    choose.add_parser("fit", aliases=["f"]).add_argument("--lr", type=float, required=True)
    choose.add_parser("score").add_argument("weights")


def exclusive(parser):
    group = parser.add_mutually_exclusive_group(required=True)
    group.add_argument("--epochs", type=int)
    group.add_argument("--steps", type=int)


def constants(parser):
    parser.add_argument("--adam", dest="opt", action="store_const", const="adam", default="sgd")
    parser.add_argument("--lars", dest="opt", action="store_const", const="lars")


@pytest.mark.parametrize(
    ("line", "name", "value"),
    [
        ("--batch-size 4", "batch_size", 4),
        ("--batch-size=4", "batch_size", 4),
        ("--max_samples_per_gpu 2", "max_samples_per_gpu", 2),
        ("--lr -1e-3", "lr", -0.001),
        ("--lr -.5", "lr", -0.5),
        ("--lr -inf", "lr", float("-inf")),
    ],
)
def test_spellings(values, line, name, value):
    assert values(common, line)[name] == value


@pytest.mark.parametrize(
    ("add_args", "line", "message"),
    [
        (common, "--batch 4", "unknown flag '--batch'. Did you mean '--batch_size'"),
        (common, "--proj p", "unknown flag '--proj'. Did you mean '--project'"),
        (common, "--lr fast", "--lr: invalid float value: 'fast'"),
        (common, "stray", "unexpected argument 'stray'"),
        (common, "--seed -1", "--seed: expected a whole number, 0 or more"),
        (common, "--project ''", "the path is empty"),
        (common, "--config", "--config needs the path"),
        (common, "--config a.yaml --config b.yaml", "more than once"),
        (flag("--arch", choices=["ResNet18", "MLP"]), "--arch resnet", "Did you mean 'ResNet18'"),
        (commands, "--devise gpu fit", "unknown flag '--devise'. Did you mean '--device'"),
        (exclusive, "", "one of the arguments --epochs --steps is required"),
    ],
)
def test_bad_command_lines(plan, add_args, line, message):
    with pytest.raises(UsageError, match=message):
        plan(add_args, line)


BOTH = argparse.BooleanOptionalAction


@pytest.mark.parametrize(
    ("add_args", "config", "line", "expected"),
    [
        (flag("--x", type=int, default=1), "x: 2", "", 2),
        (flag("--x", type=int, default=1), "x: 2", "--x 1", 1),
        (flag("--x", type=int), "x: nonsense", "--x 1", 1),
        (flag("--x", type=int, required=True), "x: 2", "", 2),
        (flag("--x", type=int), "x: null", "", None),
        (flag("--rate", dest="x", type=float), "rate: 2", "", 2.0),
        (flag("--rate", dest="x", type=float), "x: 2", "", 2.0),
        (flag("--x", default=0.1), "x: 1e-3", "", 0.001),
        (flag("x", type=Path), "x: a/b", "", Path("a/b")),
        (flag("x"), "x: file", "line", "line"),
        (flag("x", nargs="?", default="default"), "x: file", "", "file"),
        (flag("x", nargs="*"), "x: [a, b]", "", ["a", "b"]),
        (flag("--x", nargs="+"), "x: [--a, '--']", "", ["--a", "--"]),
        (flag("--x", nargs="+", type=int), "x: 3", "", [3]),
        (flag("--x", nargs=2, type=float), "x: [-1e-3, 1]", "", [-0.001, 1.0]),
        (flag("--x", action="append", default=["d"]), "x: [a, b]", "", ["a", "b"]),
        (flag("--x", action="append"), "x: [a, b]", "--x c", ["c"]),
        (
            flag("--x", action="append", nargs=2),
            "x: [[a, b], [c, d]]",
            "",
            [["a", "b"], ["c", "d"]],
        ),
        (flag("--x", action="extend", nargs="+", type=int), "x: [1, 2]", "", [1, 2]),
        (flag("-x", action="count", default=0), "x: 3", "", 3),
        (flag("-x", action="count", default=0), "x: 3", "-xx", 2),
        (flag("--x", action="store_true"), "x: yes", "", True),
        (flag("--x", action="store_true"), "x: false", "--x", True),
        (flag("--no-x", dest="x", action="store_false"), "x: false", "", False),
        (flag("--no-x", dest="x", action="store_false"), "no_x: true", "", False),
        (flag("--no-x", dest="x", action="store_false"), "no_x: false", "", True),
        (flag("--x", action=BOTH, default=True), "x: off", "", False),
        (flag("--x", action=BOTH, default=True), "no-x: true", "", False),
        (flag("--x", action=BOTH), "x: true", "--no_x", False),
        (flag("--x", type=bool), "x: false", "", False),
        (flag("--x", type=bool), "", "--x False", False),
        (flag("--x", type=json.loads), "x: {a: [1e-3]}", "", {"a": [0.001]}),
        (flag("--x", type=lambda text: text.split("+")), "x: a+b", "", ["a", "b"]),
        (lambda parser: parser.set_defaults(x="1.0"), "x: 1.10", "", "1.10"),
        (lambda parser: parser.set_defaults(x=0.5), "x: 1e-3", "", 0.001),
    ],
)
def test_command_line_beats_file_beats_default(values, add_args, config, line, expected):
    assert repr(values(add_args, line, config)) == repr({"x": expected})


@pytest.mark.parametrize(
    ("add_args", "config", "message"),
    [
        (common, "batchsize: 1", "config c.yaml: unknown key 'batchsize'. Did you mean 'batch_s"),
        (common, "batch_size: 1\nbatch-size: 2", "set the same value"),
        (common, "batch_size: 1.5", "batch_size: invalid int value: '1.5'"),
        (common, "batch_size: true", "invalid int value: 'true'"),
        (common, "lr: [1, 2]", r"lr: expected a single value, not \[1, 2\]"),
        (common, "lr:", "lr: it needs a value"),
        (common, "lr: 1,000", "decimal point"),
        (common, "config: other.yaml", "cannot name another config"),
        (common, "help: true", "unknown key 'help'"),
        (flag("--x", nargs="+", type=float), "x: 1,2", "in brackets"),
        (flag("--x", nargs=2), "x: [1]", "a list of 2, not of 1"),
        (flag("--x", choices=["a"]), "x: b", "invalid choice: 'b'"),
        (flag("--x", action="store_true"), "x: maybe", "true or false"),
        (flag("--x", type=lambda text: text.split(",")), "x: [a, b]", "a single value"),
        (exclusive, "{epochs: 1, steps: 2}", "exclude each other"),
        (constants, "{adam: true, lars: true}", "set the same value"),
        (commands, "command: fitt", "Did you mean 'fit'"),
    ],
)
def test_bad_configs(plan, add_args, config, message):
    with pytest.raises(UsageError, match=message):
        plan(add_args, "", config)


def test_exclusive_groups(values):
    assert values(exclusive, "", "{epochs: 3, steps: null}") == {"epochs": 3, "steps": None}
    assert values(exclusive, "--steps 9", "epochs: 3") == {"epochs": None, "steps": 9}


def test_flags_that_share_a_dest(values):
    assert values(constants, "", "opt: lars") == {"opt": "lars"}
    assert values(constants, "", "{adam: true, lars: false}") == {"opt": "adam"}
    assert values(constants, "--adam", "lars: true") == {"opt": "adam"}


def test_custom_actions_run_once_and_the_command_line_beats_their_effects(values):
    calls = []

    class Recipe(argparse.Action):
        def __call__(self, parser, namespace, value, option_string=None):
            calls.append(value)
            namespace.lr, namespace.batch_size = 5.0, 4096

    def add_args(parser):
        common(parser)
        parser.add_argument("--recipe", action=Recipe)

    found = values(add_args, "--lr 1", "recipe: large")
    assert (found["lr"], found["batch_size"]) == (1.0, 4096)
    values(add_args, "--recipe small", "lr: 1")
    assert calls == ["large", "small"]


@pytest.mark.parametrize(
    ("line", "config"),
    [
        ("--device gpu fit --lr 2 --name n", None),
        ("--name n fit", "{lr: 2, device: gpu}"),
        ("", "{command: fit, lr: 2, device: gpu, name: n}"),
        ("--device gpu --lr 2 --name n", "command: fit"),
    ],
)
def test_subcommands(plan, line, config):
    found = plan(commands, line, config)
    assert found.name == "n"
    assert found.params == {
        "device": "gpu",
        "command": "fit",
        "lr": 2,
        "seed": 1,
        "dataroot": "./data",
    }


def test_keys_of_another_subcommand_are_reported(values, capsys):
    found = values(commands, "score w.pt", "{command: fit, lr: 2}")
    assert found == {"device": "cpu", "command": "score", "weights": "w.pt"}
    assert "'lr' is not used" in capsys.readouterr().err


def test_sections_give_dotted_flags(values):
    assert values(flag("--optim.lr", type=float), "", "optim: {lr: 1}") == {"optim.lr": 1.0}


def test_a_script_may_peek_at_its_flags(values):
    def add_args(parser):
        parser.add_argument("--arch")
        if parser.parse_known_args()[0].arch == "vit":
            parser.add_argument("--heads", type=int)

    assert values(add_args, "--arch vit --heads 4") == {"arch": "vit", "heads": 4}


def test_harness_flags(plan, tmp_path):
    found = plan(None, "--project p --seed 3 --dataroot d --name n --tag a --tag b")
    assert (found.project.path, found.seed, found.name) == (tmp_path / "p", 3, "n")
    assert (found.tags, found.params) == (["a", "b"], {"seed": 3, "dataroot": "d"})
    assert vars(found.call()) == {"seed": 3, "dataroot": "d", "project": str(tmp_path / "p")}


def test_the_project_defaults_to_the_environment_then_proj(plan, tmp_path, monkeypatch):
    assert plan().project.path == tmp_path / "proj"
    monkeypatch.setenv("SKELLY_PROJECT", "runs")
    assert plan().project.path == tmp_path / "runs"
    assert plan(config="project: file").project.path == tmp_path / "file"


def test_set_defaults_changes_a_harness_default(plan):
    def add_args(parser):
        parser.set_defaults(seed=7)

    assert (plan(add_args).seed, plan(add_args, "--seed 2").seed) == (7, 2)


def test_the_scripts_meaning_of_a_name_wins(plan, tmp_path):
    def add_args(parser):
        parser.add_argument("name")
        parser.add_argument("--project")
        parser.add_argument("--config")

    Path("c.yaml").write_text("{project: mine, skelly_project: ours}")
    found = plan(add_args, "own --config absent.py --skelly_name label --skelly-config c.yaml")
    assert (found.name, found.project.path) == ("label", tmp_path / "ours")
    own = [found.params[name] for name in ("name", "project", "config")]
    assert own == ["own", "mine", "absent.py"]


@pytest.mark.parametrize(
    ("line", "own", "seed"),
    [("", None, 1), ("--seed 0", 0, 0), ("--seed -1", -1, 1), ("--seed 4 --skelly-seed 5", 4, 5)],
)
def test_the_scripts_own_seed(plan, line, own, seed):
    found = plan(flag("--seed", type=int), line)
    assert (found.params["seed"], found.seed) == (own, seed)


def test_check_may_change_or_refuse_the_flags(plan):
    def check(args):
        if args.lr > 1:
            raise SkellyError("too fast")
        args.batch_size, args.seed = 99, args.seed + 1

    found = plan(common, "--seed 4", check=check)
    assert (found.params["batch_size"], found.seed) == (99, 5)
    with pytest.raises(UsageError, match="too fast"):
        plan(common, "--lr 2", check=check)


def test_one_command_line_checks_many_configs():
    command_line = CommandLine(exclusive)
    for epochs in (1, 2):
        assert command_line.parse([], Config("", tree_of({"epochs": epochs}))).args.epochs == epochs
    with pytest.raises(UsageError, match="required"):
        command_line.parse([])


def test_help_shows_both_kinds_of_flag(plan, capsys):
    with pytest.raises(SystemExit) as stop:
        plan(flag("--name", required=True), "--help")
    shown = capsys.readouterr().out
    assert stop.value.code == 0
    assert all(text in shown for text in ("--name NAME", "--skelly-name", "--project"))
    assert "--skelly-project" not in shown
