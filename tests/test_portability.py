"""Importing, logging and reporting take their Windows branches, and need nothing that it lacks."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

# Python and its libraries must know the real platform, so only skelly's modules are told that this
# is Windows. Their `os` also refuses what Windows refuses.
AS_WINDOWS = """
import builtins, errno, os, select, signal, sys
import filelock, numpy, psutil, subprocess  # Their builds for this system may use what it has.
from fcntl import F_GETFL, fcntl

for name in "fcntl resource termios tty pty pwd grp readline syslog".split():
    sys.modules[name] = None
for module, names in {
    os: "fork forkpty register_at_fork uname getuid geteuid getgid getegid getpgid setsid killpg "
    "posix_spawn posix_spawnp sched_getaffinity getloadavg statvfs fdatasync chown pread "
    "pwrite mkfifo nice wait waitid lockf",
    signal: "SIGHUP SIGUSR1 SIGUSR2 SIGPIPE SIGALRM SIGCHLD SIGQUIT SIGWINCH SIGXCPU alarm "
    "setitimer pthread_sigmask",
    select: "poll epoll",
}.items():
    for name in names.split():
        vars(module).pop(name, None)
os.environ["COMPUTERNAME"] = "DESKTOP"
# On Linux, psutil dates a process up to a second early, so this script would seem edited since.
os.utime(__file__, (os.path.getmtime(__file__) - 2,) * 2)


class StandIn:
    def __getattr__(self, name):
        # These stay in the real modules, where filelock and subprocess need them.
        if name in ("O_NOFOLLOW", "O_DIRECTORY", "O_NONBLOCK", "O_CLOEXEC", "SIGKILL", "fchmod"):
            raise AttributeError(name)
        return getattr(self.real, name)

    def __setattr__(self, name, value):
        setattr(self.real, name, value)


class WindowsSignal(StandIn):
    real = signal


class WindowsSys(StandIn):
    real, platform = sys, "win32"


class WindowsOs(StandIn):
    real, name, O_BINARY = os, "nt", 1 << 30
    refused = set()

    def open(self, path, flags, *rest):
        if os.path.isdir(path):
            raise PermissionError(errno.EACCES, "A folder cannot be opened")
        assert flags & self.O_BINARY or not flags & os.O_WRONLY, "text mode changes line ends"
        return os.open(path, flags & ~self.O_BINARY, *rest)

    def fsync(self, descriptor):
        if fcntl(descriptor, F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
            raise OSError(errno.EBADF, "A file that is only read cannot be synced")
        os.fsync(descriptor)

    def replace(self, source, target):
        if os.path.exists(target) and source not in self.refused:
            self.refused.add(source)
            raise PermissionError(errno.EACCES, "A reader has the file open just now")
        os.replace(source, target)

    def kill(self, pid, number):
        assert number, "signal 0 is Ctrl-C"
        os.kill(pid, number)


def refuse_link(*args, **options):
    raise OSError(errno.EPERM, "Only an administrator may make a link")


def import_for_skelly(name, names=None, *args, real=builtins.__import__, **options):
    stand_in = {"os": WindowsOs, "signal": WindowsSignal, "sys": WindowsSys}.get(name)
    if stand_in and (names or {}).get("__name__", "").startswith("skelly"):
        return stand_in()
    return real(name, names, *args, **options)


os.symlink, builtins.__import__ = refuse_link, import_for_skelly
"""

TRIAL_AND_COMMANDS = """
import skelly
from skelly.cli.main import main
from skelly.folder.trial_dir import TrialDir

with skelly.trial("proj", params={"lr": 0.1}, seed=1) as trial:
    skelly.metric(iteration=0, loss=0.5)
    skelly.debug("hello")
    (trial.dir / "weights.bin").write_text("w")
    skelly.save_checkpoint(trial.dir / "weights.bin", iteration=0, monitor="loss")
    skelly.artifact(__file__)
    assert skelly.Project("proj").trial("last").status == "running"
    with TrialDir(trial.dir).locked():
        assert list(trial.dir.parent.glob(".*.lock"))
with open("history.csv", "w") as file:
    file.write("epoch,loss\\n0,0.9\\n1,0.7\\n")

for line in [
    "import history.csv --project proj", "init new", "run new/train.py --help", "--help", "ls",
    "show best", "diff best last", "plot", "watch", "check", "index", "gc --dry_run",
    "tag best --add x", "sync proj copy", "sql SELECT(1)", "export out.csv",
    "report --html report.html", "report", "report --format json",
]:
    try:
        assert main(line.split()) == 0, line
    except SystemExit as exit:
        assert not exit.code, line
"""


def test_a_trial_and_the_commands_run_as_on_windows(python, script):
    done = python(script(AS_WINDOWS + TRIAL_AND_COMMANDS))
    assert done.returncode == 0, done.stderr
    assert "warning" not in done.stderr.lower()
    report = json.loads(done.stdout.splitlines()[-1])
    assert [trial["status"] for trial in report["trials"]] == ["completed", "completed"]
    weights = Path(report["best"]["checkpoint"])
    assert weights.name == "weights.bin"
    assert (weights.parent / "best.ckpt").read_text() == "w"
    process = json.loads((weights.parent / "trial.json").read_text())["attempts"][0]["process"]
    assert (process["host"], process["start"], "created" in process) == ("DESKTOP", None, True)


ASKING_GIT = """
import threading, skelly
from skelly.tracking.provenance import git

with skelly.trial("proj"):
    pass
print(skelly.Project("proj").trial("last").provenance["git"]["branch"])
cancelled = threading.Event()
cancelled.set()
try:
    git.run(["-c", "alias.slow=!sleep 2", "slow"], 1000, cancelled)
except git.GitFailed as error:
    print(error)
"""


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_git_is_asked_and_stopped_as_on_windows(python, script):
    subprocess.run(["git", "init", "-q", "-b", "topic"], check=True)
    done = python(script(AS_WINDOWS + ASKING_GIT))
    assert (done.stdout.splitlines(), done.stderr) == (["topic", "it took too long"], "")


def test_a_sweep_and_a_shared_project_work_as_on_windows(python, script):
    script("""
        import skelly

        skelly.supply_args(lambda parser: parser.add_argument("--lr", type=float))
        skelly.execute(lambda args: skelly.metric(loss=args.lr))
    """)
    code = """
import skelly
from skelly.cli.main import main

try:
    assert main("sweep train.py --grid lr=0.5,0.25".split()) == 0
except SystemExit as exit:
    assert not exit.code
os.environ["SKELLY_SHARED_FS"] = "1"
print(skelly.Project("proj").best("loss").value)
"""
    done = python(script(AS_WINDOWS + code, "driver.py"))
    assert (done.returncode, done.stdout.splitlines()[-1:]) == (0, ["0.25"]), done.stderr
    assert len(list(Path(os.environ["SKELLY_CACHE_DIR"]).glob("*.db"))) == 1


def test_keys_and_a_closed_pipe_are_noticed_as_on_windows(python, script):
    code = """
from types import SimpleNamespace
from skelly.cli.main import _is_closed_pipe
from skelly.report.terminal.full_screen import _keyboard

sys.modules["msvcrt"] = SimpleNamespace(kbhit=lambda: True, getwch=lambda: "q")
sys.stdin = SimpleNamespace(isatty=lambda: True)
with _keyboard() as pressed:
    print(pressed())
print([_is_closed_pipe(OSError(errno.EINVAL, "Invalid", name)) for name in (None, "a?.csv")])
"""
    done = python(script(AS_WINDOWS + code))
    assert (done.stdout.splitlines(), done.stderr) == (["q", "[True, False]"], "")
