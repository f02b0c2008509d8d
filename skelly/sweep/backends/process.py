"""One job as a process, on whichever machine a back end puts it."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import IO

from skelly.base.secrets import scrub
from skelly.folder.project_dir import ProjectDir
from skelly.sweep.backends.base import Exit
from skelly.sweep.work import Job

GRACE_S = 30.0
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")

_TAIL_BYTES = 16_384


class JobProcess:
    """A started job. Its trial keeps the output; here only enough is kept to say why it failed."""

    def __init__(
        self,
        job: Job,
        project: ProjectDir,
        *,
        cwd: Path | str | None = None,
        environment: Mapping[str, str] | None = None,
        time_limit_s: float | None = None,
    ) -> None:
        self.job = job
        self._time_limit_s = time_limit_s
        self._started_at = time.monotonic()
        self._terminated_at: float | None = None
        self._timed_out = False
        self._exit: Exit | None = None
        # Not a pipe, which would break when the driver is killed and the job goes on.
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - closed when the process ends
        # A job owns its trial, even on a node that was itself started as a rank.
        inherited = {name: value for name, value in os.environ.items() if name != "WORLD_SIZE"}
        self._process = subprocess.Popen(
            job.command(),
            cwd=cwd,
            env={**inherited, **(environment or {}), **job.environment(project)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=self._errors,
            # Ctrl-C then reaches only the driver, which stops each job once and in order.
            start_new_session=True,
        )

    @property
    def pid(self) -> int:
        """The process's id, which is also its group's."""
        return self._process.pid

    def poll(self) -> Exit | None:
        """Return how the job ended, or None while it runs. This enforces the time limit."""
        if self._exit is None and self._process.poll() is not None:
            self._kill_group()  # Workers that it left behind would keep its GPU.
            self._exit = Exit(self.job.trial_id, self._reason())
            self._errors.close()
        elif self._exit is None:
            now = time.monotonic()
            if self._terminated_at is not None:
                if now - self._terminated_at > GRACE_S:
                    self._kill_group()
            elif self._time_limit_s is not None and now - self._started_at > self._time_limit_s:
                self._timed_out = True
                self.terminate()
        return self._exit

    def terminate(self) -> None:
        """Ask the job to stop, which leaves its trial interrupted and resumable."""
        if self._terminated_at is None:
            self._terminated_at = time.monotonic()
            self._process.send_signal(
                signal.Signals[self.job.payload.get("stop_signal", "SIGTERM")]
            )

    def stop(self, grace_s: float = GRACE_S) -> Exit:
        """Terminate the job, kill it if it takes longer than `grace_s`, and wait for its end."""
        self.terminate()
        try:
            self._process.wait(grace_s)
        except subprocess.TimeoutExpired:
            self._kill_group()
            self._process.wait()
        return self.poll() or Exit(self.job.trial_id)

    def _kill_group(self) -> None:
        with contextlib.suppress(OSError):
            if sys.platform == "win32":
                self._process.kill()
            else:
                os.killpg(self._process.pid, signal.SIGKILL)

    def _reason(self) -> str | None:
        code = self._process.returncode
        if self._timed_out:
            return f"over the time limit of {self._time_limit_s:g} s"
        if code >= 0:
            return (self._last_error_line() or f"exit status {code}") if code else None
        return killed_text(code, is_asked=self._terminated_at is not None)

    def _last_error_line(self) -> str:
        lines = last_lines(self._errors)
        return scrub(lines[-1]) if lines else ""


def killed_text(code: int, *, is_asked: bool) -> str:
    """Describe the end of a process whose exit status is negative."""
    name = signal.Signals(-code).name if -code in set(signal.Signals) else f"signal {-code}"
    unasked = name == "SIGKILL" and not is_asked
    return f"killed by {name}{', perhaps for want of memory' if unasked else ''}"


def last_lines(errors: IO[bytes]) -> list[str]:
    """Return the last lines that a process wrote to its standard error."""
    errors.seek(max(0, errors.seek(0, os.SEEK_END) - _TAIL_BYTES))
    lines = errors.read().decode(errors="replace").splitlines()
    # The harness's own notes of where the trial is say nothing of the cause.
    causes = [line.removeprefix("skelly: error: ").strip() for line in lines]
    return [line for line in causes if line and not line.startswith("skelly: ")]
