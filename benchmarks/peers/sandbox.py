"""Where trackers run: without a network, in a small git repository, with a scratch HOME."""

import json
import os
import resource
import shutil
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
from environments import environment_of
from trackers import Tracker

HERE = Path(__file__).resolve().parent
JOB_LIMIT_S = 600
HELPER_LIMIT_S = 10
TELEMETRY_OFF = {
    "AIM_UI_TELEMETRY_ENABLED": "0",
    "DO_NOT_TRACK": "1",
    "GRADIO_ANALYTICS_ENABLED": "False",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_MODE": "offline",
}


class JobError(Exception):
    """A tracker failed, or read back something else than it was given."""


def isolated(command: list[str]) -> list[str]:
    """Wrap a command so that it has only loopback, and is process 1 of a PID namespace.

    As process 1 it inherits the helpers that trackers leave behind, so it can count their CPU, and
    none outlives it.
    """
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    unshare = ["unshare", *as_root, "--net", "--pid", "--mount-proc", "--kill-child"]
    return [*unshare, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *command]


def is_isolated() -> bool:
    links = [name for name, link in psutil.net_if_stats().items() if link.isup]
    return os.getpid() == 1 and links == ["lo"]


def _cpu_of_ended_processes() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _wait_for_helpers() -> None:
    while helpers := psutil.Process().children():
        for stuck in psutil.wait_procs(helpers, HELPER_LIMIT_S)[1]:
            stuck.kill()


@dataclass(frozen=True)
class Finished:
    """A script's answer, its wall time, and the CPU of every process that it started."""

    answer: Any
    wall_s: float
    cpu_s: float


class Sandbox:
    """A new folder in which one tracker's scripts run."""

    def __init__(self, tracker: Tracker, scratch: Path) -> None:
        self._python = environment_of(tracker, scratch) / "bin/python"
        self._root = Path(tempfile.mkdtemp(dir=scratch))
        self._answer, self._output = scratch / "answer.json", scratch / "output.txt"
        self.repository, home = self._root / "code", self._root / "home"
        home.mkdir()
        self._variables = {
            **TELEMETRY_OFF,
            "ANSWER_FILE": str(self._answer),
            "CUDA_VISIBLE_DEVICES": "",
            "HOME": str(home),
            "LANG": "C.UTF-8",
            "PATH": f"{self._python.parent}:{os.environ['PATH']}",
        }
        shutil.copytree(HERE / "jobs", self.repository)
        shutil.copy(HERE / "adapters" / f"{tracker.name}.py", self.repository / "adapter.py")
        (self.repository / ".gitignore").write_text("*\n!*.py\n!.gitignore\n")
        git = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.com"]
        for words in (["init"], ["add", "."], ["commit", "-m", "Add the scripts"]):
            options = {"cwd": self.repository, "env": self._variables, "capture_output": True}
            subprocess.run([*git, *words], check=True, **options)

    def bytes_on_disk(self) -> int:
        """Return the size of every file in the repository and in HOME, where caches go."""
        files = [path.lstat() for path in self._root.rglob("*") if path.is_file()]
        return sum({file.st_ino: file.st_size for file in files}.values())

    def script(self, *words: str, status: int = 0) -> Finished:
        """Run a script of jobs/, and wait for its helpers too."""
        self._answer.unlink(missing_ok=True)
        cpu_before = _cpu_of_ended_processes()
        with self._output.open("wb") as output:
            start = time.perf_counter()
            process = subprocess.Popen(
                [self._python, *words],
                cwd=self.repository,
                env=self._variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
            # wait(timeout) polls, which would blur a short run's time.
            signal.signal(signal.SIGALRM, lambda *_: process.kill())
            signal.alarm(JOB_LIMIT_S)
            process.wait()
            wall_s = time.perf_counter() - start
            signal.alarm(0)
        _wait_for_helpers()
        if wall_s >= JOB_LIMIT_S:
            raise JobError(f"It had not finished after {JOB_LIMIT_S} s.")
        if process.returncode != status:
            raise self._failure(process.returncode)
        answer = json.loads(self._answer.read_text()) if self._answer.exists() else None
        return Finished(answer, wall_s, _cpu_of_ended_processes() - cpu_before)

    def job(self, script: str, name: str, /, status: int = 0, **arguments: Any) -> Finished:
        """Call a function of one of the scripts, in a fresh process."""
        given = self._answer.with_name("arguments.json")
        given.write_text(json.dumps(arguments))
        finished = self.script(f"{script}.py", name, str(given), status=status)
        if status == 0 and not self._answer.exists():
            raise self._failure(status)
        return finished

    def _failure(self, status: int) -> JobError:
        output = self._output.read_text(errors="replace").strip()
        return JobError(output[-3000:] or f"It exited with status {status}.")
