"""Telling a running trial from one whose process died without a word."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import sys
import time
from pathlib import Path

from skelly import paths
from skelly.store.journal import Journal, rows_backwards
from skelly.store.trial_file import Process, Status, TrialRecord, read_record, seconds
from skelly.text import storable

BEAT_INTERVAL_S = 5.0
STALE_AFTER_S = 120.0  # Leaves room for clock skew and for a network filesystem's caches.

_OVERWRITE = os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0)
_HAS_PROC = sys.platform == "linux"
_CREATION_SLACK_S = 2.0
_BEAT_BYTES = 16
_RESERVE_BYTES = 2**15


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


def beat(trial_dir: Path, *, reserve: bool = False, at: float | None = None) -> None:
    """Write the time into the heartbeat file: in place, so that a full disk does not stop it.

    With `reserve`, pad the file, so that on a full disk there is room to record how the trial ends.
    """
    descriptor = os.open(trial_dir / paths.HEARTBEAT, _OVERWRITE, 0o666)
    try:
        beat = f"{time.time() if at is None else at:.3f}".ljust(_BEAT_BYTES - 1) + "\n"
        os.write(descriptor, beat.ljust(_RESERVE_BYTES if reserve else 0).encode())
    finally:
        os.close(descriptor)


def release_reserve(trial_dir: Path) -> None:
    """Give back the room that `beat` reserved."""
    with contextlib.suppress(OSError):
        os.truncate(trial_dir / paths.HEARTBEAT, _BEAT_BYTES)


def last_seen(trial_dir: Path, record: TrialRecord) -> float:
    """Return when the latest attempt last showed life."""
    started = seconds(record["attempts"][-1]["started_at"])
    try:
        return max(started, float((trial_dir / paths.HEARTBEAT).read_bytes()))
    except (OSError, ValueError):
        return started


def last_active(trial_dir: Path, record: TrialRecord) -> float:
    """Return `last_seen`, or the time of the owner's last row if that came after its heartbeat."""
    journal = trial_dir / Journal(record["attempts"][-1]["number"]).name
    row = next(rows_backwards(journal, None), None) if journal.exists() else None
    return max(last_seen(trial_dir, record), row["logged_at"] if row else 0.0)


def read_with_status(trial_dir: Path) -> tuple[TrialRecord, Status]:
    """Return a trial's record and its true status, which may be `dead`."""
    record = read_record(trial_dir)
    if record["status"] != "running":
        return record, record["status"]
    seen_at = last_seen(trial_dir, record)
    alive = is_alive(record["attempts"][-1]["process"], seen_at)
    if alive is None:
        alive = time.time() - seen_at < STALE_AFTER_S
    if alive:
        return record, "running"
    # It may have finished, or been resumed, between the read and the look at its process.
    latest = read_record(trial_dir)
    return latest, "dead" if latest == record else latest["status"]


def duration_s(trial_dir: Path, record: TrialRecord) -> float:
    """Return the time spent in all attempts, leaving out the waits between them."""
    total = 0.0
    for attempt in record["attempts"]:
        ended = attempt["ended_at"]
        end = seconds(ended) if ended else last_active(trial_dir, record)
        total += max(0.0, end - seconds(attempt["started_at"]))
    return round(total, 6)
