"""Every `SKELLY_*` environment variable. See docs/reference/stability.md."""

from __future__ import annotations

import os
import re

from skelly.errors import SkellyError

PROJECT = "SKELLY_PROJECT"
CACHE_DIR = "SKELLY_CACHE_DIR"
ALERT_URL = "SKELLY_ALERT_URL"

SHARED_FS = "SKELLY_SHARED_FS"
CAPTURE = "SKELLY_CAPTURE"
SNAPSHOT = "SKELLY_SNAPSHOT"
MACHINE_USE = "SKELLY_MACHINE_USE"

# What one of skelly's processes tells another. People do not set these.
TRIAL = "SKELLY_TRIAL"
TRIAL_NOTE = "SKELLY_TRIAL_NOTE"
SWEEP_JOB = "SKELLY_SWEEP_JOB"
ASSIGNMENT = "SKELLY_ASSIGNMENT"
WANDB_LOOKOUT = "SKELLY_WANDB_LOOKOUT"
SLURM_JOBS = "SKELLY_SLURM_JOBS"
ALERT_BODY = "SKELLY_ALERT_BODY"

# With these, a new process would take itself for part of another trial or launch.
NOT_INHERITED = (TRIAL, ASSIGNMENT, "RANK", "LOCAL_RANK", "NODE_RANK", "WORLD_SIZE")

_WHEN_OFF = {
    SHARED_FS: "to treat the project as on a local disk",
    CAPTURE: "to keep no console output",
    SNAPSHOT: "to keep no source and no diff",
    MACHINE_USE: "to take no samples of CPU, memory and GPU",
}


def default_project() -> str:
    """Return the project to use when none is named."""
    return os.environ.get(PROJECT) or "proj"


def cache_dir() -> str | None:
    """Return the folder chosen for private indexes, if any."""
    return os.environ.get(CACHE_DIR) or None


def alert_url() -> str | None:
    """Return where alerts are posted, if anywhere. It is a secret, so no message repeats it."""
    url = os.environ.get(ALERT_URL, "").strip()
    if url and not re.fullmatch(r"(?i)https?://(?![/?#:])[!-~]+", url):
        raise SkellyError(
            f"${ALERT_URL} is not a webhook's address, which starts with https:// or http:// and "
            "has no spaces. Mend it, or unset it to post no alerts.",
            kind="setting",
        )
    return url or None


def switch(name: str) -> bool | None:
    """Return how a switch is set, or None if it is left to skelly. A mistyped value raises."""
    value = os.environ.get(name, "").strip().lower()
    if value in ("", "auto"):
        return None
    if value in ("1", "true", "yes", "on"):
        return True
    if value in ("0", "false", "no", "off"):
        return False
    raise SkellyError(
        f"${name} is {value!r}. Set it to 0 {_WHEN_OFF[name]}, or to 1 or auto.", kind="setting"
    )


def is_on(name: str) -> bool:
    """Say whether something that is on by default is left on."""
    return switch(name) is not False


def check_switches() -> None:
    """Raise on any mistyped setting, so that no trial starts without what was asked for."""
    for name in _WHEN_OFF:
        switch(name)
    alert_url()
