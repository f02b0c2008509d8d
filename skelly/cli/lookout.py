"""Telling the user that a command ended with no call of `init`, in any of its processes.

Nothing of `skelly wandb` is left once the command has taken its process over. So a shell waits
beside the command, on a pipe that `init` writes to and that the command's end closes.
"""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator

from skelly.base import settings

_MESSAGE = (
    "skelly: warning: Nothing was recorded here, as the command never called wandb.init() in "
    "skelly's stand-in. Turn its W&B logging on, with a flag such as --report_to wandb, and see "
    "that it adds to $PYTHONPATH rather than replacing it."
)
_WAIT = """trap '' HUP INT TERM; exec 3<&0
{ read -r called <&3 || printf '%s\\n' "$2" >&2; rm -r "$1"; } &"""


@contextlib.contextmanager
def posted() -> Iterator[dict[str, str]]:
    """Yield the variable by which `init` dismisses it. So does a command that fails to start."""
    variables, writer = {}, None
    if sys.platform != "win32":
        with contextlib.suppress(OSError):  # It is only a courtesy.
            folder = tempfile.mkdtemp(prefix="skelly-wandb-")
            os.mkfifo(pipe := os.path.join(folder, "init"))
            os.set_inheritable(writer := os.open(pipe, os.O_RDWR), True)
            with open(pipe, "rb") as reader:
                command = ["/bin/sh", "-c", _WAIT, "skelly-wandb", folder, _MESSAGE]
                subprocess.run(command, stdin=reader, stdout=subprocess.DEVNULL, cwd="/")
            variables[settings.WANDB_LOOKOUT] = pipe
    try:
        yield variables
    finally:
        if writer is not None:
            os.write(writer, b"\n")
            os.close(writer)
