"""Pushing trials to remote storage while they run."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator

from skelly.base import files
from skelly.base.messages import warn
from skelly.errors import SkellyError
from skelly.remote.disk import Disk
from skelly.remote.relatives import Relatives
from skelly.remote.side import File, Side
from skelly.remote.storage import masked
from skelly.remote.syncing import open_side, sync_trial

# Well under `liveness.STALE_AFTER_S`, so that a fresh pull shows a running trial as running.
PUSH_INTERVAL_S = 30.0


def check_remote(url: str) -> None:
    """Raise `SkellyError` for a malformed URL, or a missing extra, bucket or credentials."""
    open_side(url).trial_ids()


@contextlib.contextmanager
def pushing(
    project: files.StrPath, url: str, trial_ids: Callable[[], Iterable[str]]
) -> Iterator[None]:
    """Push trials in the background while the block runs, and once more when it ends.

    A failure only warns, and the next push tries again.

    Args:
        project: The folder that holds the trials.
        url: Where they go.
        trial_ids: Called before each push, from another thread too. An id whose trial does not
            exist yet is skipped.
    """
    pusher = _Pusher(Disk(project), url, trial_ids)
    ended = threading.Event()

    def keep_pushing() -> None:
        while not ended.wait(PUSH_INTERVAL_S):
            if problem := pusher.push():
                warn(f"A push failed, and will be tried again. {problem}", key=f"push {url}")

    thread = threading.Thread(target=keep_pushing, name="skelly-push", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        if problem := pusher.push():
            warn(
                f"The last push failed. {problem} The trials are safe in {project}; send them "
                f"with `skelly sync {project} {masked(url)}`."
            )


class _Pusher:
    def __init__(self, project: Disk, url: str, trial_ids: Callable[[], Iterable[str]]) -> None:
        self._project, self._url, self._trial_ids = project, url, trial_ids
        self._remote: Side | None = None
        self._relatives: Relatives | None = None
        self._pushed: dict[str, dict[str, File]] = {}

    def push(self) -> str | None:
        """Push the trials that changed, and return the first problem."""
        try:
            problems = [self._push_trial(trial_id) for trial_id in list(self._trial_ids())]
        except SkellyError as error:
            return str(error)
        except Exception as error:  # noqa: BLE001 - A push must never end the training.
            return f"{type(error).__name__}: {error}."
        return next(filter(None, problems), None)

    def _push_trial(self, trial_id: str) -> str | None:
        files = self._project.trial(trial_id).files()
        if not files or files == self._pushed.get(trial_id):
            return None
        self._remote = self._remote or open_side(self._url)
        self._relatives = self._relatives or Relatives(self._project, self._remote)
        outcome = sync_trial(self._project, self._remote, trial_id, relatives=self._relatives)
        if outcome.problem:
            self._remote.trial_ids()  # If it is out of reach, do not wait on it for every trial.
            return f"Trial {trial_id}: {outcome.problem}"
        self._pushed[trial_id] = files
        return None
