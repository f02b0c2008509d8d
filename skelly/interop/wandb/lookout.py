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
from collections.abc import MutableMapping

from skelly.base import settings

_MESSAGE = (
    "skelly: warning: Nothing was recorded here, as the command never called wandb.init() in "
    "skelly's stand-in. Turn its W&B logging on, with a flag such as --report_to wandb, and see "
    "that it adds to $PYTHONPATH rather than replacing it."
)
_WAIT = """trap '' HUP INT TERM; exec 3<&0
{ read -r called <&3 || printf '%s\\n' "$2" >&2; rm -r "$1"; } &"""


def post() -> dict[str, str]:
    """Start to wait, and return the variable by which the command can dismiss the lookout."""
    if sys.platform == "win32":
        return {}
    with contextlib.suppress(OSError):  # It is only a courtesy.
        folder = tempfile.mkdtemp(prefix="skelly-wandb-")
        os.mkfifo(pipe := os.path.join(folder, "init"))
        with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
            os.set_inheritable(os.open(pipe, os.O_WRONLY), True)
            os.set_blocking(reader.fileno(), True)
            command = ["/bin/sh", "-c", _WAIT, "skelly-wandb", folder, _MESSAGE]
            subprocess.run(command, stdin=reader, stdout=subprocess.DEVNULL, cwd="/")
        return {settings.WANDB_LOOKOUT: pipe}
    return {}


def dismiss(environ: MutableMapping[str, str] = os.environ) -> None:
    """Say that `init` was called. The pipe is gone after the first time, or on another machine."""
    if pipe := environ.pop(settings.WANDB_LOOKOUT, None):
        # Also a reader, since a write must raise no SIGPIPE if the lookout has just left.
        with contextlib.suppress(OSError), open(pipe, "r+b", buffering=0) as writer:
            writer.write(b"\n")
