"""What the harness says to flags that belong to a sweep, or to another tool."""

import re

import pytest

from skelly.errors import UsageError
from skelly.harness.scripts import run_script


def flags(parser):
    parser.add_argument("--lr", type=float, default=0.1)
    parser.add_argument("--model")


@pytest.mark.parametrize(
    ("line", "ending"),
    [
        ("--seeds 3", "`skelly sweep`, which runs many trials. Did you mean '--seed'?"),
        ("--grid lr=1,2", "`skelly sweep`, which runs many trials."),
        ("--dry-run", "`skelly sweep`, which runs many trials."),
        ("--lr 0.1,0.3", "give `skelly sweep` --grid lr=0.1,0.3"),
        ("lr=0.3", "Write --lr 0.3 to set it."),
        ("study.YAML", "--config study.YAML"),
    ],
)
def test_a_slip_is_told_the_way(plan, line, ending):
    with pytest.raises(UsageError, match=f"{re.escape(ending)}$"):
        plan(flags, line)


def test_a_typo_that_spells_a_sweeps_flag_still_gets_the_nearest(plan):
    with pytest.raises(UsageError, match="Did you mean '--model'"):
        plan(flags, "--mode big")


@pytest.mark.parametrize(
    ("name", "message"), [("study.yaml", "--config study.yaml"), ("a.ipynb", "is a notebook")]
)
def test_a_config_or_a_notebook_is_not_run_as_python(script, name, message):
    script("{}", name)
    with pytest.raises(UsageError, match=message):
        run_script(name, [])


def test_a_name_that_commands_cannot_reach_is_kept_with_a_warning(plan, capsys):
    assert plan(flags, "--name baseline").name == "baseline"
    assert capsys.readouterr().err == ""
    assert plan(flags, "--name best").name == "best"
    assert "'best' already means a trial" in capsys.readouterr().err
