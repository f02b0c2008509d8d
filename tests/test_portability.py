"""Importing, logging and reporting need nothing that Windows lacks."""

import json

WITHOUT_POSIX = """
import os, select, signal, sys
import numpy, psutil  # Their builds for this system may use what it has.

for name in "fcntl resource termios tty pty pwd grp readline syslog".split():
    sys.modules[name] = None
for module, names in {
    os: "fork forkpty register_at_fork uname getuid geteuid getgid getegid getpgid setsid killpg "
    "posix_spawn posix_spawnp sched_getaffinity getloadavg statvfs fdatasync fchmod chown pread "
    "pwrite mkfifo nice wait lockf O_NOFOLLOW O_DIRECTORY O_NONBLOCK O_CLOEXEC",
    signal: "SIGHUP SIGUSR1 SIGUSR2 SIGKILL SIGPIPE SIGALRM SIGCHLD SIGQUIT SIGWINCH alarm "
    "setitimer pthread_sigmask",
    select: "poll epoll",
}.items():
    for name in names.split():
        vars(module).pop(name, None)

import skelly
from skelly.cli.main import main

with skelly.trial("proj", params={"lr": 0.1}, seed=1) as trial:
    skelly.metric(iteration=0, loss=0.5)
    skelly.debug("hello")
    (trial.dir / "weights.bin").write_text("w")
    skelly.save_checkpoint(trial.dir / "weights.bin", iteration=0, monitor="loss")
    skelly.artifact(__file__)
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


def test_a_trial_and_the_commands_run_without_posix(python, script):
    done = python(script(WITHOUT_POSIX))
    assert done.returncode == 0, done.stderr
    assert "warning" not in done.stderr.lower()
    report = json.loads(done.stdout.splitlines()[-1])
    assert [trial["status"] for trial in report["trials"]] == ["completed", "completed"]
    assert report["best"]["checkpoint"].endswith("weights.bin")
