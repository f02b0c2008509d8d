"""Running command lines as a user would, with whichever skelly this process has imported."""

import io
import json
import os
import runpy
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import skelly

CHECKOUT = Path(skelly.__file__).resolve().parents[1]


class Done(NamedTuple):
    status: int
    stdout: str
    stderr: str


def run(line, **variables):
    """Run `python ...` or `skelly ...`. Only a command that loads a script pays for a process."""
    program, *words = shlex.split(line)
    if program == "python":
        return python(*words, **variables)
    assert program == "skelly", line
    if words[0] in ("run", "sweep"):
        return python("-m", "skelly", *words, **variables)
    return run_here(line, **variables)


def output(line, status=0, **variables):
    """Return what a command prints, which must end with this status."""
    done = run(line, **variables)
    assert done.status == status, f"`{line}` ended with status {done.status}:\n{done.stderr}"
    return done.stdout


def document(line, status=0):
    """Return what a command prints as JSON."""
    return json.loads(output(f"{line} --format json", status))


def python(*words, **variables):
    done = subprocess.run(
        [sys.executable, *map(str, words)],
        env=_environment(variables),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=600,
    )
    return Done(done.returncode, done.stdout, done.stderr)


def run_here(line, **variables):
    """Run `python SCRIPT ...` or `skelly ...` in this process, to save importing torch again."""
    program, *words = shlex.split(line)
    stdin, stdout, stderr = (
        io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(3)
    )
    argv, status = words if program == "python" else [program, *words], 0
    mains = {name: sys.modules.get(name) for name in ("__main__", "__mp_main__")}
    with (
        mock.patch.dict(os.environ, _environment(variables)),
        mock.patch.multiple(sys, argv=argv, path=sys.path[:]),
        mock.patch.multiple(sys, stdin=stdin, stdout=stdout, stderr=stderr),
    ):
        try:
            if program == "python":
                runpy.run_path(words[0], run_name="__main__")
            else:
                runpy.run_module("skelly", run_name="__main__")
        except SystemExit as stop:
            status = stop.code or 0
        finally:
            sys.modules.update({name: main or mains["__main__"] for name, main in mains.items()})
    return Done(status, stdout.buffer.getvalue().decode(), stderr.buffer.getvalue().decode())


def _environment(variables):
    path = os.pathsep.join(filter(None, [str(CHECKOUT), os.environ.get("PYTHONPATH")]))
    return {**os.environ, "PYTHONPATH": path, **variables}
