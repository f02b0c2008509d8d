"""A job's side on a Ray node: one actor, with one process and a scratch project."""

from __future__ import annotations

import signal
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from skelly.folder.project_dir import ProjectDir
from skelly.sweep.backends.base import Exit
from skelly.sweep.backends.process import JobProcess
from skelly.sweep.backends.ray.mirror import Batch, Receiver, Sender
from skelly.sweep.backends.ray.shipment import Shipment
from skelly.sweep.work import Job

# It reads the job's process group, until the actor's end closes its input. Ray ends an actor with
# SIGKILL, and its children too, so this runs in the background of a shell that exits at once.
_JANITOR = """
exec 3<&0
(
    while read -r line; do group=$line; done <&3
    [ -z "$group" ] || kill -s KILL -- "-$group"
    rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }
) &
"""


class Setup(NamedTuple):
    """How a job runs. Without a shipment, it runs in `folder` itself."""

    job: Job
    folder: Path
    dataroot: Path
    environment: dict[str, str]
    time_limit_s: float | None
    project_files: dict[str, bytes]


class NodeJob:
    """The actor. The driver calls `prepare`, `receive` for a trial to resume, `start`, `poll`."""

    def prepare(self, setup: Setup, shipment: Shipment | None) -> None:
        """Make the scratch folder, which goes when this process does, however that happens."""
        scratch = Path(tempfile.mkdtemp(prefix="skelly-job-"))
        self._janitor = subprocess.Popen(
            ["sh", "-c", _JANITOR, "sh", scratch],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )
        self._janitor.wait()
        self._setup = setup
        self._folder = setup.folder
        if shipment is not None:
            self._folder = shipment.unpack(scratch / "code", setup.dataroot)
        self._project = ProjectDir(scratch / "proj")
        for name, content in setup.project_files.items():
            (self._project.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self._project.path / name).write_bytes(content)
        self._trial = self._project.trial(setup.job.trial_id)
        self._receiver = Receiver(self._trial, scratch / "incoming")

    def receive(self, batch: Batch) -> None:
        """Take a part of the trial as earlier attempts left it."""
        self._receiver.receive(batch)

    def start(self) -> None:
        """Start the process."""
        self._sender = Sender(self._trial, already_there=True)
        self._round: Iterator[Batch] | None = None
        # Ray blocks it in its processes, and a child would inherit that.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
        self._process = JobProcess(
            self._setup.job,
            self._project,
            cwd=self._folder,
            environment=self._setup.environment,
            time_limit_s=self._setup.time_limit_s,
        )
        self._tell_janitor(str(self._process.pid))

    def poll(self, prune: bool, terminate: bool) -> tuple[Batch | None, Exit | None]:
        """Return the next changes. The exit comes with the last of them."""
        if prune and self._trial.path.is_dir():
            self._trial.ask_to_stop()
        if terminate:
            self._process.terminate()
        end = self._process.poll()
        if end is not None:
            self._tell_janitor("")  # The number may soon be another group's.
        if self._round is None:
            self._round, self._end_before_round = self._sender.batches(), end
        batch = next(self._round, None)
        if batch is not None and batch.round is None:
            return batch, None
        self._round = None
        return batch, self._end_before_round

    def _tell_janitor(self, group: str) -> None:
        assert self._janitor.stdin is not None
        self._janitor.stdin.write(f"{group}\n".encode())
