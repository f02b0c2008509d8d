"""Running a program that may be missing, may hang or may print without end."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import threading
import time

_POLL_MS = 50


class ChildFailed(Exception):
    """The program gave no answer. The message says why."""


def output_of(
    words: list[str], env: dict[str, str], limit: int, timeout_s: float, cancelled: threading.Event
) -> bytes:
    """Return a program's output. Once that is longer than `limit`, the program is stopped."""
    try:
        if hasattr(os, "posix_spawnp"):
            return _spawned(words, env, limit, time.monotonic() + timeout_s, cancelled)
        return _through_subprocess(words, env, timeout_s)
    except OSError as error:
        raise ChildFailed(f"it cannot be run: {error.strerror}") from None


def _spawned(
    words: list[str], env: dict[str, str], limit: int, deadline: float, cancelled: threading.Event
) -> bytes:
    """Do without `subprocess`, whose import alone takes as long as git does."""
    with contextlib.ExitStack() as cleanup, contextlib.ExitStack() as write_ends:
        actions: list[tuple[int | str, ...]] = [
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)
        ]
        received: dict[int, bytearray] = {}
        for stream in (1, 2):
            read_end, write_end = os.pipe()
            cleanup.callback(os.close, read_end)
            write_ends.callback(os.close, write_end)
            actions.append((os.POSIX_SPAWN_DUP2, write_end, stream))
            received[read_end] = bytearray()
        # In a group of its own, so that whatever it starts can be stopped with it.
        pid = os.posix_spawnp(words[0], words, env, file_actions=actions, setpgroup=0)
        write_ends.close()
        output, errors = received.values()
        code = None
        try:
            poll = select.poll()
            for read_end in received:
                poll.register(read_end, select.POLLIN)
            open_ends = len(received)
            while len(output) <= limit and len(errors) <= limit:
                if cancelled.is_set() or time.monotonic() > deadline:
                    raise ChildFailed("it took too long")
                ready = poll.poll(_POLL_MS if open_ends else 1)
                for read_end, _ in ready:
                    chunk = os.read(read_end, 65_536)
                    received[read_end] += chunk
                    if not chunk:
                        poll.unregister(read_end)
                        open_ends -= 1
                # The exit decides: a fork of ours may hold the pipes open for much longer.
                if code is not None and not (ready and open_ends):
                    break
                if code is None and not (ready and open_ends):
                    code = _exit_code(pid, os.WNOHANG)
                    if code is not None and not open_ends:
                        break
        finally:
            if code is None:
                with contextlib.suppress(OSError):
                    os.killpg(pid, signal.SIGKILL)
                _exit_code(pid, 0)
    return _checked(code or 0, bytes(output), bytes(errors))


def _exit_code(pid: int, flags: int) -> int | None:
    try:
        ended, status = os.waitpid(pid, flags)
    except ChildProcessError:  # The script ignores SIGCHLD, or reaps every child itself.
        return 0
    return os.waitstatus_to_exitcode(status) if ended else None


def _through_subprocess(words: list[str], env: dict[str, str], timeout_s: float) -> bytes:
    import subprocess

    try:
        done = subprocess.run(words, env=env, input=b"", capture_output=True, timeout=timeout_s)
    except subprocess.TimeoutExpired:
        raise ChildFailed("it took too long") from None
    return _checked(done.returncode, done.stdout, done.stderr)


def _checked(code: int, output: bytes, errors: bytes) -> bytes:
    if code:
        first_line = errors.decode(errors="replace").strip().partition("\n")[0]
        raise ChildFailed(first_line or f"it exited with status {code}")
    return output
