"""All of a command's processes, though launchers give theirs a session and may die before them.

As a program, it kills what is left of a command whose job was killed.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

from skelly.base import settings

_THIS_MODULE = "skelly.harness.commands.processes"
# It waits in the background of a shell that has gone, since Ray kills an actor's children with it.
_JANITOR = 'exec 3<&0; (read -r line <&3 || exec "$@") &'


def of_command(scratch: Path) -> list[psutil.Process]:
    """List the live processes that have inherited the assignment with this folder."""
    found: dict[int, psutil.Process] = {}
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if scratch.name in process.environ().get(settings.ASSIGNMENT, ""):
                # One that sets its title, as Ray's workers do, writes over its environment.
                found |= {each.pid: each for each in (process, *process.children(recursive=True))}
    return [process for process in found.values() if _is_to_stop(process)]


def _is_to_stop(process: psutil.Process) -> bool:
    """An alert's courier may outlive its trial."""
    with contextlib.suppress(psutil.Error, OSError):
        is_alive = process.status() != psutil.STATUS_ZOMBIE
        return is_alive and settings.ALERT_BODY not in process.environ()
    return False


def terminate_tops(scratch: Path, told: set[int]) -> bool:
    """Ask those to stop that have no parent to pass that on, once each. Say whether any is left."""
    left = of_command(scratch)
    pids = {process.pid for process in left}
    for process in left:
        with contextlib.suppress(psutil.Error):
            if process.pid not in told and process.ppid() not in pids:
                told.add(process.pid)
                process.terminate()
    return bool(left)


def kill_all(scratch: Path) -> None:
    """Kill them, and any that they start meanwhile."""
    killed: set[psutil.Process] = set()
    while left := set(of_command(scratch)) - killed:
        killed |= left
        for process in left:
            with contextlib.suppress(psutil.Error):
                process.kill()


@contextlib.contextmanager
def ending_with_this_one(scratch: Path) -> Iterator[None]:
    """Kill them when the block ends, or when this process is killed inside it."""
    with contextlib.ExitStack() as stack:
        if os.name == "posix":
            janitor = subprocess.Popen(
                ["/bin/sh", "-c", _JANITOR, "sh", sys.executable, "-m", _THIS_MODULE, scratch],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd=os.sep,
                start_new_session=True,
            )
            stack.callback(janitor.communicate, b"done\n")
        stack.callback(kill_all, scratch)
        yield


if __name__ == "__main__":
    kill_all(Path(sys.argv[1]))
    shutil.rmtree(sys.argv[1], ignore_errors=True)
