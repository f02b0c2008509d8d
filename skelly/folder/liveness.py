"""Telling a process that still runs from one that died without a word."""

from __future__ import annotations

import functools
import math
import os
import sys
import time
from pathlib import Path

from skelly.base.text import storable
from skelly.folder.record import Process

BEAT_INTERVAL_S = 5.0
STALE_AFTER_S = 120.0  # Leaves room for clock skew and for a network filesystem's caches.

_HAS_PROC = sys.platform == "linux"
_CREATION_SLACK_S = 2.0


def this_process() -> Process:
    """Identify the calling process."""
    pid = os.getpid()
    process: Process = {"host": _host(), "machine": _machine(), "pid": pid, "start": _start_of(pid)}
    if process["start"] is None:
        process["created"] = _first_read_creation(pid)
    return process


def _host() -> str:
    if not hasattr(os, "uname"):
        return os.environ.get("COMPUTERNAME", "")
    return storable(os.uname().nodename)


@functools.cache
def _machine() -> str:
    """Name the space in which a process id has meaning: containers and reboots each get one."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot}/{os.stat('/proc/self/ns/pid').st_ino}"
    except OSError:
        return _host()


def _start_of(pid: int) -> str | None:
    """Return when Linux started a live process, which tells it from a later one with its id.

    It is in ticks since boot. psutil would add the time of the boot, which moves with the clock.
    """
    if not _HAS_PROC:
        return None
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except (OSError, ValueError):
        return None
    return "" if state in (b"Z", b"X") else fields[18].decode()


@functools.cache
def _first_read_creation(own_pid: int) -> float:
    import psutil

    return float(psutil.Process(own_pid).create_time())


def started_at() -> float:
    """Return the Unix time at which the calling process began."""
    if ticks := _start_of(os.getpid()):
        age_s = time.clock_gettime(time.CLOCK_BOOTTIME) - int(ticks) / os.sysconf("SC_CLK_TCK")
        return time.time() - age_s
    return _first_read_creation(os.getpid())


def is_alive(process: Process | None, seen_at: float = math.inf) -> bool | None:
    """Say whether a process lives, or None if this machine cannot see it.

    Args:
        seen_at: A Unix time at which it lived, for a record that does not say when it began.
    """
    if process is None or process["machine"] != _machine():
        return None
    if process["start"] is None or not _HAS_PROC:
        return _is_alive_by_psutil(process, seen_at)
    if (start := _start_of(process["pid"])) is not None:
        return start == process["start"]
    try:
        os.kill(process["pid"], 0)
    except PermissionError:  # Another user's, and hidden from /proc.
        return True
    except (OSError, OverflowError):
        return False
    return True


def _is_alive_by_psutil(process: Process, seen_at: float) -> bool | None:
    import psutil

    # Once the clock has been set, psutil moves the creation of every process by the same amount.
    first_read = _first_read_creation(os.getpid())
    moved_s = psutil.Process().create_time() - first_read
    try:
        found = psutil.Process(process["pid"])
        if found.status() == psutil.STATUS_ZOMBIE:
            return False
        created = float(found.create_time() - moved_s)
    except psutil.AccessDenied:
        return None
    except (psutil.NoSuchProcess, OverflowError, ValueError):
        return False
    if "created" in process:
        return abs(created - process["created"]) < 1e-3
    return created <= seen_at + _CREATION_SLACK_S


def is_recent(seen_at: float) -> bool:
    """Say whether a process that this machine cannot see, last seen then, still counts as alive."""
    return time.time() - seen_at < STALE_AFTER_S


def may_have_children() -> bool:
    """Say False only if this process is known to have no child, which is quick to find out."""
    if hasattr(os, "waitid"):
        try:
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)  # Looks, and reaps none.
        except ChildProcessError:
            return False
    return True
