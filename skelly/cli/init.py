"""`skelly init`."""

from __future__ import annotations

import os
import shlex
from pathlib import Path

import click

from skelly.base import files
from skelly.base.text import printable
from skelly.cli import completers
from skelly.errors import SkellyError

_STARTER = Path(__file__).with_name("starter")
_FILES = {"train.py": "train.py.txt", "sweep.yaml": "sweep.yaml"}
_NEXT = ("skelly run train.py", "skelly sweep train.py --config sweep.yaml", "skelly report")


@click.command()
@click.argument("folder", metavar="[DIR]", default=".", shell_complete=completers.folders)
def init(folder: str) -> None:
    """Write a small working script and a sweep config to start from.

    They are train.py and sweep.yaml, in DIR or the current folder. Nothing is overwritten.
    """
    home = files.absolute(folder)
    if taken := [str(Path(folder, name)) for name in _FILES if os.path.lexists(home / name)]:
        raise SkellyError(
            f"There is already {' and '.join(taken)}, so nothing was written. Name a new folder, "
            "as in: skelly init example",
            kind="conflict",
        )
    try:
        home.mkdir(parents=True, exist_ok=True)
        for name, source in _FILES.items():
            with (home / name).open("xb") as file:
                file.write((_STARTER / source).read_bytes())
    except OSError as error:
        raise SkellyError(
            f"Cannot write in {home}: {error.strerror}. Name another DIR.", kind="io"
        ) from None
    print(printable(f"Wrote {' and '.join(str(Path(folder, name)) for name in _FILES)}. Next:"))
    enter = [] if home == Path.cwd() else [f"cd {shlex.quote(os.path.expanduser(folder))}"]
    for command in (*enter, *_NEXT):
        print(f"  {printable(command)}")
