import os
import shlex
from pathlib import Path

import skelly


def test_the_commands_that_it_prints_work(command, cli):
    printed = command("init", "my study").lines[1:]
    (cd, folder), *commands = map(shlex.split, printed)
    assert cd == "cd"
    for program, *arguments in commands:
        done = cli(*arguments, cwd=folder)
        assert (program, done.returncode) == ("skelly", 0), done.stderr
    assert "Best: val_loss" in done.stdout
    project = skelly.Project("my study/proj")
    assert sorted(project.trials()["lr"]) == [0.03, 0.1, 0.3]
    assert project.best().value < 0.05
    assert project.best().checkpoint.is_file()


def test_nothing_is_overwritten(command):
    Path("sweep.yaml").write_text("mine")
    result = command("init")
    assert (result.code, os.listdir()) == (1, ["sweep.yaml"])
    assert "already sweep.yaml" in result.err
    assert "Cannot write" in command("init", "sweep.yaml").err
    assert Path("sweep.yaml").read_text() == "mine"
