"""A likely slip gets the command that was meant."""

import shlex

import pytest

import skelly
from skelly.cli.main import COMMANDS


@pytest.mark.parametrize(
    ("line", "meant"),
    [
        ("train.py", "`skelly run train.py`"),
        ("help", "`skelly --help`"),
        ("dashboard", "`skelly ui`"),
        ("show best proj", "skelly show proj best"),
        ("diff best last proj", "skelly diff proj best last"),
        ("export out.csv proj", "skelly export proj out.csv"),
        ("sql 'SELECT 1' proj", "skelly sql proj 'SELECT 1'"),
        ("rm best proj --yes", "skelly rm proj best"),
        ("tag best proj --add x", "skelly tag proj best"),
        ("import old.csv proj", "skelly import old.csv --project proj"),
        ("report best", "skelly show best"),
        ("plot last", "skelly plot --trial last"),
        ("completion", "Name a SHELL: bash, zsh or fish."),
    ],
)
def test_the_message_has_what_was_meant(command, record, line, meant):
    trial = record([0.5])
    result = command(*shlex.split(line))
    assert result.code in (1, 2)
    assert meant in result.err
    assert skelly.Project("proj").trial(trial.id).tags == []


def test_a_folder_or_a_trial_may_have_any_name(command, record):
    record([0.5], project="best")
    first, second = record([0.5], name="a"), record([0.7], name="proj")
    assert command("ls", "best").code == 0
    assert command("rm", "a", "proj", "--yes").code == 0
    assert not first.dir.exists()
    assert not second.dir.exists()


def test_plot_takes_a_trials_directory(command, record):
    first, _ = record([0.5, 0.6], name="first"), record([0.7, 0.8], name="second")
    result = command("plot", "--trial", first.dir)
    assert result.code == 0
    assert result.out == command("plot", "--trial", "first").out


def test_no_summary_is_cut_in_a_terminal_of_80_columns(command):
    summaries = command("--help").out.partition("Commands:\n")[2].splitlines()
    assert len(summaries) == len(COMMANDS)
    assert [line for line in summaries if line.endswith("...")] == []
