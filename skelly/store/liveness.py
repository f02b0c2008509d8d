"""Telling a running trial from one whose process died without a word."""

from __future__ import annotations

import contextlib
import functools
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
_BEAT_BYTES = 16
_RESERVE_BYTES = 2**15


def this_process() -> Process:
    """Identify the calling process."""
    pid = os.getpid()
    return {"host": _host(), "machine": _machine(), "pid": pid, "start": _start_of(pid)}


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
    """Return when Linux started a live process, which tells it from a later one with its id."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except (OSError, ValueError):
        return None
    return "" if state in (b"Z", b"X") else fields[18].decode()


def is_alive(process: Process | None) -> bool | None:
    """Say whether a process lives, or None if this machine cannot see it."""
    if process is None or process["machine"] != _machine() or sys.platform == "win32":
        return None
    start = _start_of(process["pid"])
    if start is not None and process["start"] is not None:
        return start == process["start"]
    try:
        os.kill(process["pid"], 0)
    except PermissionError:  # Another user's, and hidden from /proc.
        return True
    except (OSError, OverflowError):
        return False
    return True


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
    alive = is_alive(record["attempts"][-1]["process"])
    if alive is None:
        alive = time.time() - last_seen(trial_dir, record) < STALE_AFTER_S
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
