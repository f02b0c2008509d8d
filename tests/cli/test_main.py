import os
import subprocess
import sys

import click
import pytest

import skelly
from skelly.cli import main


@pytest.fixture
def register(monkeypatch):
    """Make a function the only command, `skelly try`."""

    def add(function):
        monkeypatch.setattr(main, "trying", click.command()(function), raising=False)
        monkeypatch.setattr(main, "COMMANDS", {"try": "skelly.cli.main:trying"})

    return add


def test_version_and_help(command):
    assert command("--version").out == f"skelly {skelly.__version__}\n"
    assert command().out == command("-h").out
    assert "Commands:" in command().out


def test_an_unknown_command_offers_the_nearest(command):
    result = command("reprot")
    assert result.code == 2
    assert "Did you mean 'report'" in result.err


@pytest.mark.parametrize(
    ("error", "code", "message"),
    [
        (skelly.SkellyError("no \x1b[2J"), 1, "skelly: error: no \\x1b[2J\n"),
        (skelly.errors.UsageError("bad flag"), 2, "skelly: error: bad flag\n"),
        (KeyboardInterrupt(), 130, "skelly: interrupted\n"),
    ],
)
def test_failures_are_one_line_and_a_code(command, register, error, code, message):
    @register
    def fail():
        raise error

    result = command("try")
    assert (result.code, result.out, result.err) == (code, "", message)


def test_underscores_and_hyphens_are_the_same_flag(command, register):
    @register
    @click.option("--dry-run", is_flag=True)
    @click.option("--per_trial")
    def echo(dry_run, per_trial):
        print(dry_run, per_trial)

    assert command("try", "--dry_run", "--per-trial=a_b").out == "True a_b\n"


@pytest.mark.parametrize("arguments", [["--help"], ["report"], ["ls"], ["show", "best"], ["index"]])
def test_reading_loads_nothing_heavy(python, record, arguments):
    record([0.5], saved=[0])
    code = (
        "import sys; from skelly.cli.main import main; assert main(sys.argv[1:]) == 0;"
        "sys.exit(' '.join({'torch', 'pandas', 'numpy', 'sqlalchemy'} & set(sys.modules)) or 0)"
    )
    result = python("-c", code, *arguments)
    assert result.returncode == 0, result.stderr


def test_a_closed_pipe_is_quiet(record):
    record([0.5])
    reading, writing = os.pipe()
    os.close(reading)
    arguments = [sys.executable, "-m", "skelly", "ls"]
    result = subprocess.run(arguments, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (result.returncode, result.stderr) == (141, b"")


def test_an_ascii_console_gets_ascii(cli, record):
    record([0.1, 0.9], {"数据": "é"}, metric="损失/loss")
    result = cli("report", env={"PYTHONIOENCODING": "ascii"})
    assert result.stdout.isascii()
    assert "_^" in result.stdout
    assert r"\u635f\u5931/loss" in result.stdout


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_a_terminal_gets_colour_unless_refused(command, record, monkeypatch, no_color, coloured):
    record([0.5])
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("NO_COLOR", no_color)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert ("\x1b[" in command("report").out) is coloured
