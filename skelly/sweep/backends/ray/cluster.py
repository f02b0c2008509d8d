"""The Ray back end: an actor per job, and a thread here that mirrors its trial."""

from __future__ import annotations

import contextlib
import math
import os
import threading
import time
from collections.abc import Collection, Sequence
from concurrent import futures
from pathlib import Path
from typing import Any

import orjson

from skelly.base import files, settings
from skelly.errors import SkellyError, UsageError
from skelly.folder import liveness
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import UnreadableTrial
from skelly.folder.trial_dir import TrialDir
from skelly.sweep.backends.base import Exit
from skelly.sweep.backends.process import THREAD_VARIABLES
from skelly.sweep.backends.ray import connection, shipment
from skelly.sweep.backends.ray.mirror import Receiver, Sender
from skelly.sweep.backends.ray.node import NodeJob, Setup
from skelly.sweep.options import Options
from skelly.sweep.reservations import status_of
from skelly.sweep.work import Job

_STOPPED = "stopped with the sweep"
_POLL_S = 0.2
_SURVEY_INTERVAL_S = 2.0
_WAIT_FOR_NODE_S = 300.0
_MAX_JOBS = 256  # Each has a thread.
_GPU_UNITS = 10_000  # Ray counts in these parts of a GPU.


class RayBackend:
    """Runs jobs on Ray's nodes, which need share no filesystem. They end with their driver."""

    def __init__(self, project: ProjectDir, options: Options) -> None:
        self._project, self._options = project, options
        self._notes = self._project.sweeps / "ray"
        address = options.ray_address or os.environ.get("RAY_ADDRESS") or "local"
        self._is_local = address == "local"
        self._shipment: Any = None
        self._running: set[futures.Future[Exit]] = set()
        self._closing, self._abandoning = threading.Event(), threading.Event()
        with contextlib.ExitStack() as stack:
            self._ray = stack.enter_context(
                connection.connected(None if self._is_local else address)
            )
            nodes = self._nodes()
            self._cpus = options.cpus_per_trial or 1
            has_gpus = any(node.get("GPU") for node in nodes)
            share = options.gpus_per_trial
            self._gpus = float(has_gpus) if share is None else share
            self.capacity = self._capacity(nodes)
            if not self.capacity:
                raise UsageError(
                    f"{self._shortage(nodes)}. Ask for less, or add such a node.",
                    kind="unsupported",
                )
            self._actor_class = self._ray.remote(NodeJob)
            self._threads = stack.enter_context(futures.ThreadPoolExecutor(_MAX_JOBS))
            self._resources = stack.pop_all()
        self._surveyed_at = self._fitted_at = time.monotonic()

    def _nodes(self) -> list[dict[str, float]]:
        return [node["Resources"] for node in self._ray.nodes() if node["Alive"]]

    def _capacity(self, nodes: list[dict[str, float]]) -> int:
        fit = 0
        for node in nodes:
            room, gpus = int(node.get("CPU", 0) // self._cpus), int(node.get("GPU", 0))
            if self._gpus >= 1:
                room = min(room, gpus // math.ceil(self._gpus))
            elif self._gpus:
                room = min(room, gpus * (_GPU_UNITS // max(1, int(self._gpus * _GPU_UNITS))))
            fit += room
        return min(self._options.jobs or fit, _MAX_JOBS) if fit else 0

    def _shortage(self, nodes: list[dict[str, float]]) -> str:
        kinds = {f"{n.get('CPU', 0):g} CPU(s) and {n.get('GPU', 0):g} GPU(s)" for n in nodes}
        return (
            f"No Ray node fits a trial with --cpus_per_trial {self._cpus} and --gpus_per_trial "
            f"{self._gpus:g}. The nodes have {'; '.join(sorted(kinds))}"
        )

    def recover(self) -> set[str]:
        """Mark dead the trials that a killed driver mirrored: Ray ended their jobs with it."""
        for note in self._notes.glob("*.json"):
            self._release_if_orphaned(note)
        return set()

    def submit(self, jobs: Sequence[Job]) -> None:
        """Queue an actor for each job."""
        if self._shipment is None and not self._is_local:
            dataroots = set(map(shipment.dataroot_of, jobs))
            self._shipment = self._ray.put(shipment.pack(Path.cwd(), self._project, dataroots))
        self._notes.mkdir(parents=True, exist_ok=True)
        self._running |= {self._threads.submit(self._run, job) for job in jobs}

    def wait(self, timeout_s: float) -> list[Exit]:
        """Return the jobs that have ended, and follow the cluster's size."""
        if (now := time.monotonic()) - self._surveyed_at > _SURVEY_INTERVAL_S:
            self._surveyed_at, nodes = now, self._nodes()
            if capacity := self._capacity(nodes):
                self.capacity, self._fitted_at = capacity, now
            elif now - self._fitted_at > _WAIT_FOR_NODE_S:
                raise SkellyError(
                    f"{self._shortage(nodes)}, and none has joined in {_WAIT_FOR_NODE_S:g} s. "
                    "Add one, then run the same command again.",
                    kind="external",
                )
        if not self._running:
            time.sleep(timeout_s)
        ended, self._running = futures.wait(self._running, timeout_s, futures.FIRST_COMPLETED)
        return [future.result() for future in ended]

    def close(self, recovered: Collection[str] = ()) -> None:
        """Terminate every job and fetch its last files. A second Ctrl-C kills them."""
        self._closing.set()
        try:
            futures.wait(self._running)
        finally:
            self._abandoning.set()
            self._resources.close()

    def _run(self, job: Job) -> Exit:
        # Two nodes cannot see each other's claims on a trial, so their drivers take turns.
        note = self._notes / f"{job.trial_id}.json"
        while not _claim(note):
            self._release_if_orphaned(note)
            if self._closing.wait(_POLL_S):
                return Exit(job.trial_id, _STOPPED)
        try:
            return self._run_on_node(job)
        finally:
            self._release(job.trial_id)

    def _run_on_node(self, job: Job) -> Exit:
        errors = self._ray.exceptions
        trial = self._project.trial(job.trial_id)
        if status_of(self._project, job.trial_id) == "dead":
            trial.mark_dead()  # The node cannot see that a process of this machine is gone.
        request = {"num_cpus": self._cpus, "num_gpus": self._gpus and max(self._gpus, 1e-4)}
        actor = self._actor_class.options(**request).remote()
        try:
            self._start(actor, job, trial)
            return self._follow(actor, trial)
        except futures.CancelledError:
            return Exit(job.trial_id, _STOPPED)
        except errors.RayError as error:
            if isinstance(error, errors.RayActorError) and not error.actor_init_failed:
                return Exit(job.trial_id, "its Ray node or worker was lost", lost=True)
            cause = str(error).strip().rpartition("\n")[2]
            if "ModuleNotFoundError" in str(error):
                cause += ". Install the same version of skelly on every node"
            return Exit(job.trial_id, f"on its Ray node: {cause}")
        finally:
            self._ray.kill(actor)

    def _start(self, actor: Any, job: Job, trial: TrialDir) -> None:
        environment = dict.fromkeys(THREAD_VARIABLES, str(self._cpus))
        if self._is_local:
            environment["HOME"] = str(Path.home())  # Ray itself was given another.
        if not self._gpus:
            environment["CUDA_VISIBLE_DEVICES"] = ""
        if url := settings.alert_url():  # A node has an environment of its own.
            environment[settings.ALERT_URL] = url
        dataroot = shipment.dataroot_of(job)
        needed = shipment.project_files(job, self._project)
        setup = Setup(job, Path.cwd(), dataroot, environment, self._options.time_limit_s, needed)
        self._get(actor.prepare.remote(setup, self._shipment), unless=self._closing)
        for batch in Sender(trial).batches():
            self._get(actor.receive.remote(batch), unless=self._closing)
        self._get(actor.start.remote(), unless=self._closing)

    def _follow(self, actor: Any, trial: TrialDir) -> Exit:
        receiver = Receiver(trial, self._notes / trial.id)
        while True:
            call = actor.poll.remote(trial.is_asked_to_stop(), self._closing.is_set())
            batch, end = self._get(call, unless=self._abandoning)
            if batch is not None:
                receiver.receive(batch)
            if end is not None:
                return Exit(*end)
            if batch is None or batch.round is not None:
                time.sleep(_POLL_S)

    def _get(self, call: Any, *, unless: threading.Event) -> Any:
        while not unless.is_set():
            with contextlib.suppress(self._ray.exceptions.GetTimeoutError):
                return self._ray.get(call, timeout=_POLL_S)
        raise futures.CancelledError

    def _release_if_orphaned(self, note: Path) -> None:
        with contextlib.suppress(FileNotFoundError):
            try:
                alive = liveness.is_alive(orjson.loads(note.read_bytes()))
            except (LookupError, TypeError, ValueError):  # Not written yet, or damaged.
                alive = None
            if alive is None:
                is_recent = liveness.is_recent(note.stat().st_mtime)
                alive = is_recent or status_of(self._project, note.stem) == "running"
            if not alive:
                self._release(note.stem)

    def _release(self, trial_id: str) -> None:
        """Stop standing for a job whose process is gone."""
        with contextlib.suppress(UnreadableTrial):
            self._project.trial(trial_id).mark_dead()
        files.remove(self._notes / trial_id)
        files.remove(self._notes / f"{trial_id}.json")


def _claim(note: Path) -> bool:
    try:
        with note.open("xb") as file:
            file.write(orjson.dumps(liveness.this_process()))
    except FileExistsError:
        return False
    return True
