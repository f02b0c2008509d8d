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
    """Run `python ...` or `skelly ...`. Only a command that runs a script pays for a process."""
    program, *words = shlex.split(line, comments=True)
    if program == "python":
        return python(*words, **variables)
    assert program == "skelly", line
    is_classifier = words[:2] == ["run", "--arch"]
    if variables or (words[0] in ("run", "sweep", "rerun") and not is_classifier):
        return python("-m", "skelly", *words, **variables)
    return _run_here(words)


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
        env={**os.environ, "PYTHONPATH": str(CHECKOUT), **variables},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=600,
    )
    return Done(done.returncode, done.stdout, done.stderr)


def _run_here(words):
    streams = [io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(3)]
    stdin, stdout, stderr = streams
    status = 0
    with mock.patch.multiple(
        sys, argv=["skelly", *words], path=sys.path[:], stdin=stdin, stdout=stdout, stderr=stderr
    ):
        try:
            runpy.run_module("skelly", run_name="__main__")
        except SystemExit as stop:
            status = stop.code or 0
    return Done(status, stdout.buffer.getvalue().decode(), stderr.buffer.getvalue().decode())
