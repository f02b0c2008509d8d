"""Liveness and locking as Windows and macOS do them, with real processes on a stubbed platform."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import skelly
from skelly.folder import liveness
from skelly.folder.trial_dir import TrialDir

# Skelly chooses by platform as it loads, and the libraries here need to know the real one.
AS_PLATFORM = """
import os, sys, psutil, filelock, subprocess, sysconfig, pathlib, orjson
real = sys.platform, os.name
sys.platform, os.name = {!r}
def read_bytes(path):
    with open(str(path).replace("/proc/", "/no-proc/"), "rb") as file:
        return file.read()
pathlib.Path.read_bytes = read_bytes
if os.name == "nt":
    sys.modules["fcntl"] = None
    def kill(pid, number, real=os.kill):
        assert number, "on Windows, signal 0 is Ctrl-C"
        real(pid, number)
    os.kill = kill
from skelly.folder.trial_dir import TrialDir
os.name = real[1]
import skelly
"""
PLATFORMS = {"windows": ("win32", "nt"), "macos": ("darwin", "posix")}
STATUS = "print(TrialDir(sys.argv[1]).status())"


def on(platform, code):
    return ["-c", AS_PLATFORM.format(PLATFORMS[platform]) + code]


@pytest.fixture
def started():
    processes = []

    def start(*arguments):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        processes.append(subprocess.Popen([sys.executable, *arguments], **pipes))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def edit_process(trial_dir, without=None, **changes):
    file = trial_dir / "trial.json"
    record = json.loads(file.read_text())
    record["attempts"][0]["process"].update(changes)
    record["attempts"][0]["process"].pop(without, None)
    record["attempts"][0]["started_at"] = "2020-01-01T00:00:00+00:00"
    file.write_text(json.dumps(record))


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_killed_trial_is_dead_at_once_and_stays_so_when_its_id_is_reused(
    platform, started, python, eventually, tmp_path
):
    code = "sys.platform = real[0]\nprint(skelly.trial('proj').start().id, flush=True); input()"
    owner = started(*on(platform, code))
    trial_dir = tmp_path / "proj" / "trials" / owner.stdout.readline().strip()

    def status():
        done = python(*on(platform, STATUS), trial_dir)
        return done.stdout.strip() or done.stderr

    assert status() == "running"
    owner.kill()
    eventually(lambda: psutil.Process(owner.pid).status() == psutil.STATUS_ZOMBIE)
    assert status() == "dead"
    owner.wait()
    assert status() == "dead"
    edit_process(trial_dir, pid=started("-c", "input()").pid)
    assert status() == "dead"


@pytest.fixture
def without_proc(monkeypatch):
    monkeypatch.setattr(liveness, "_HAS_PROC", False)


def test_a_record_with_no_creation_time_is_judged_by_its_heartbeat(without_proc):
    with skelly.trial("proj") as trial:
        pass
    with TrialDir(trial.dir).updating() as record:
        record.status = "running"
    edit_process(trial.dir, without="created")
    began = psutil.Process().create_time()
    for beat_at, status in [(began + 1, "running"), (began - 60, "dead")]:
        TrialDir(trial.dir).beat(at=beat_at)
        assert TrialDir(trial.dir).status() == status


def test_setting_the_clock_kills_no_trial(without_proc, monkeypatch):
    process, before = liveness.this_process(), psutil.Process.create_time
    monkeypatch.setattr(psutil.Process, "create_time", lambda self: before(self) + 3600)
    assert liveness.is_alive(process) is True


def test_a_process_that_may_not_be_looked_at_is_not_taken_for_dead(without_proc, monkeypatch):
    def refuse(self):
        raise psutil.AccessDenied

    process = liveness.this_process()
    monkeypatch.setattr(psutil.Process, "status", refuse)
    assert liveness.is_alive(process) is None


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_on_linux_a_record_holds_the_kernel_ticks_that_every_release_compares(python):
    code = "import skelly, sys\nwith skelly.trial('proj'): print('psutil' in sys.modules)"
    assert python("-c", code, env={"SKELLY_MACHINE_USE": "0"}).stdout == "False\n"
    seconds = psutil.Process().create_time() - psutil.boot_time()
    assert int(liveness.this_process()["start"]) == round(seconds * os.sysconf("SC_CLK_TCK"))


ADD_TAGS = """
from concurrent.futures import ThreadPoolExecutor
import time
def add(number):
    with TrialDir(pathlib.Path(sys.argv[1])).updating() as record:
        time.sleep(0.005)
        record.tags.append(f"{os.getpid()}-{number}")
print(flush=True)
input()
with ThreadPoolExecutor(3) as pool:
    list(pool.map(add, range(12)))
"""


def test_on_windows_no_thread_or_process_loses_anothers_update(logged, started):
    trial = logged("x", [1])
    writers = [started(*on("windows", ADD_TAGS), trial.dir) for _ in range(2)]
    assert [writer.stdout.readline() for writer in writers] == ["\n"] * 2
    for writer in writers:
        print(file=writer.stdin, flush=True)
    assert [writer.wait(60) for writer in writers] == [0, 0]
    project = skelly.Project("proj")
    assert (len(project.trials()), len(project.trial("last").tags)) == (1, 24)


def test_threads_lose_no_update_on_a_filesystem_without_locks(logged, monkeypatch):
    def refuse(descriptor, operation):
        raise OSError

    def add(number):
        with TrialDir(trial.dir).updating() as record:
            time.sleep(0.005)
            record.tags.append(str(number))

    trial = logged("x", [1])
    monkeypatch.setattr("fcntl.flock", refuse)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(add, range(12)))
    assert len(TrialDir(trial.dir).read().tags) == 12


CRASHING = """
    import os, skelly
    from skelly.folder import liveness

    @skelly.experiment
    def train(lr: float = 0.1):
        # The third attempt would succeed, so that a driver which goes round does come to an end.
        if not (skelly.trial_dir() / "records" / "attempt-3.json").exists():
            os._exit(3)

    if __name__ == "__main__":
        {stub}
        skelly.execute(train)
"""


@pytest.mark.parametrize(
    "stub",
    [
        "liveness._HAS_PROC = False",
        "liveness._machine = lambda: str(os.getpid()); liveness.STALE_AFTER_S = 2",
    ],
    ids=["by psutil", "by heartbeat"],
)
def test_a_sweeps_crashing_trial_spends_its_retries(cli, script, stub):
    path = script(CRASHING.format(stub=stub))
    done = cli("sweep", path, "--grid", "lr=0.1", "--retries", "1")
    assert done.returncode == 1, done.stderr
    (trial_dir,) = (path.parent / "proj" / "trials").iterdir()
    assert len(TrialDir(trial_dir).read().attempts) == 2
