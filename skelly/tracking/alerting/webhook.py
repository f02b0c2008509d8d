"""Posting an alert to `$SKELLY_ALERT_URL`, as a message that Slack's incoming webhooks accept."""

from __future__ import annotations

import contextlib
import json
import os
import re
import subprocess
import sys
import threading
import time
from typing import Any

from skelly.base import settings
from skelly.base.messages import warn
from skelly.base.secrets import scrub
from skelly.base.text import storable
from skelly.errors import SkellyError
from skelly.folder.alerts import TrialAlert
from skelly.folder.project_dir import ProjectDir
from skelly.folder.trial_dir import TrialDir
from skelly.tracking import runtime

_COURIER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "courier.py")
_MAX_BLOCK_CHARS = 3000  # Slack refuses a message with a longer one.
# A loop of trials has no limit on its alerts in all, and must not fill the machine with couriers.
_MAX_COURIERS = 32
_SPARE_COURIERS = 8  # For skelly's own alerts.
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def message(trial: TrialDir, alert: TrialAlert) -> dict[str, Any]:
    """Return the message. Slack finds no markup, mention or link in a block of plain text."""
    name = None
    with contextlib.suppress(SkellyError):
        name = trial.read().name
    place = f"Trial {trial.id}{f' ({name})' if name else ''} in {ProjectDir.of(trial)}"
    parts = [alert.heading, alert.text, storable(scrub(place))]
    texts = [_escaped(part) for part in parts if part]
    return {
        # Notifications show this, and so do services that copy Slack's format without its blocks.
        # Some of those look for `@channel` and addresses in any text, so both are broken up.
        "text": re.sub(r"@|:(?=//)", "\\g<0>\N{WORD JOINER}", "\n".join(texts)),
        "blocks": [
            {"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}}
            for text in texts
        ],
        "mrkdwn": False,
        "unfurl_links": False,
        "unfurl_media": False,
    }


def _escaped(text: str) -> str:
    escaped = text.translate(_ENTITIES)
    if len(escaped) <= _MAX_BLOCK_CHARS:
        return escaped
    return re.sub(r"&\w*\Z", "", escaped[: _MAX_BLOCK_CHARS - 1]) + "…"


def post(trial: TrialDir, alert: TrialAlert) -> None:
    """Start an alert on its way, if there is a webhook. A fault costs a warning."""
    try:
        if not settings.alert_url():
            return
        if len(runtime.posts) >= _MAX_COURIERS + (alert.kind != "script") * _SPARE_COURIERS:
            _warn_unsent("too many are on their way")
        else:
            Post(json.dumps(message(trial, alert)))  # In ASCII, which any locale carries.
    except (OSError, SkellyError) as error:
        _warn_unsent(str(error).rstrip("."))


def wait_for_room() -> None:
    """Wait until another alert can be posted, as a process that does no training may."""
    while len(runtime.posts) >= _MAX_COURIERS:
        time.sleep(0.05)


class Post:
    """A message in the hands of a courier. The process's exit waits a little for it."""

    def __init__(self, body: str) -> None:
        variables = [settings.ALERT_URL, settings.ALERT_BODY]
        # A signal's handler may raise an alert, and would wait for ever for the main thread's lock.
        is_main = threading.current_thread() is threading.main_thread()
        with contextlib.nullcontext() if is_main else runtime.no_fork:
            self._courier = subprocess.Popen(
                [sys.executable, "-I", "-S", _COURIER, *variables],
                env=os.environ | {settings.ALERT_BODY: body},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                # Launchers end a failed job by its process group.
                start_new_session=True,
            )
        self._listener = threading.Thread(target=self._listen, name="skelly-post", daemon=True)
        runtime.posts.append(self)
        with contextlib.suppress(RuntimeError):  # Python 3.12 starts no thread once it is exiting.
            self._listener.start()

    def _listen(self, timeout_s: float | None = None) -> None:
        problem = self._courier.communicate(timeout=timeout_s)[0].decode()
        if problem or self._courier.returncode:
            _warn_unsent(problem or f"its process ended with status {self._courier.returncode}")
        runtime.posts.remove(self)

    def wait(self, timeout_s: float) -> None:
        """Wait for the delivery, and warn if it takes longer. The courier then goes on alone."""
        if self._listener.ident is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._listen(timeout_s)
        else:
            self._listener.join(timeout_s)
        if self in runtime.posts:
            warn(f"An alert may not reach ${settings.ALERT_URL}, which has not taken it yet.")


def _warn_unsent(problem: str) -> None:
    warn(f"An alert was not posted to ${settings.ALERT_URL}: {problem}.")
