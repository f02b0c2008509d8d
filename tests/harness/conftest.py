import json
import shlex
from pathlib import Path

import pytest

from skelly.harness.invocation import Invocation
from skelly.harness.program import Program


@pytest.fixture
def plan():
    """Plan a trial from a command line and, if given, the contents of a config file."""

    def make(add_args=None, line="", config=None, *, name="c.yaml", function=None, check=None):
        argv = shlex.split(line)
        if config is not None:
            Path(name).write_bytes(config if isinstance(config, bytes) else config.encode())
            argv = ["--config", name, *argv]
        program = Program(function or (lambda args: args), argv, Invocation(add_args, check))
        return program.plan(argv, program.command_line.read_config(argv))

    return make


@pytest.fixture
def values(plan):
    """Return the script's own values, as the trial would record them."""

    def parse(*args, **options):
        params = plan(*args, **options).params
        return {name: params[name] for name in params if name not in ("seed", "dataroot")}

    return parse


@pytest.fixture
def trials():
    """Read the trial files of a project, oldest first."""

    def read(project="proj"):
        paths = sorted(Path(project).glob("trials/*/trial.json"))
        return [json.loads(path.read_text(encoding="utf-8")) for path in paths]

    return read
