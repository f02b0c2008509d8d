"""The calls that go to one particular trial, whichever is current."""

from __future__ import annotations

from collections.abc import Callable, Mapping, MutableMapping
from pathlib import Path
from typing import Any

from skelly.base import files, secrets
from skelly.base.params import flatten_params
from skelly.base.values import encode
from skelly.errors import SkellyError, warn
from skelly.folder.launch import Launch
from skelly.folder.trial_dir import TrialDir
from skelly.tracking import current
from skelly.tracking.recorder import Recorder


def fill(message: object, args: tuple[object, ...]) -> str:
    """Fill a message's `{}` from `args`. A message that does not fit them is not worth a crash."""
    if not args:
        return str(message)
    try:
        if (filled := str(message).format(*args)) != str(message):
            return filled
    except (AttributeError, LookupError, TypeError, ValueError):
        pass
    return " ".join(map(str, (message, *args)))


class TrialHandle:
    """A trial to write to. It can be sent to a child process. See the functions in `skelly`."""

    def __init__(self, recorder: current.Target | None = None) -> None:
        self._recorder = recorder

    @property
    def _target(self) -> current.Target:
        if self._recorder is None:
            raise SkellyError("This trial has not started. Use it in a `with`, or call start().")
        return self._recorder

    @property
    def dir(self) -> Path:
        """The trial's absolute directory."""
        return self._target.dir

    @property
    def id(self) -> str:
        """The trial's id, which is its directory's name."""
        return self.dir.name

    def metric(
        self,
        values: Mapping[str, Any] | None = None,
        /,
        *,
        iteration: int | None = None,
        **named: Any,
    ) -> None:
        """Log one row, as `skelly.metric` does."""
        self._target.log_row(values, iteration, named)

    def update_params(self, params: object) -> None:
        """Add parameters, or replace their values."""
        added = flatten_params(params)
        masked = secrets.masked_params(added)
        if isinstance(self._target, Recorder):
            secrets.announce(added, masked)
            record_params(self.dir, masked)

    def debug(self, message: object, *args: object) -> None:
        """Log a line of text, as `skelly.debug` does."""
        self._target.debug(fill(message, args))

    def artifact(self, path: Any, name: str | None = None) -> Path:
        """Keep a file, as `skelly.artifact` does."""
        return self._target.artifact(path, name)

    def save_checkpoint(
        self,
        state: Mapping[str, Any] | files.StrPath,
        *,
        iteration: int,
        monitor: str | None = None,
        mode: str | None = None,
        keep_last: int | None = None,
    ) -> Path:
        """Save a checkpoint, as `skelly.save_checkpoint` does."""
        return self._target.save_checkpoint(state, iteration, monitor, mode, keep_last)

    def restore_checkpoint(self, state: MutableMapping[str, Any] | Callable[[Path], object]) -> int:
        """Load the last checkpoint, as `skelly.restore_checkpoint` does."""
        return self._target.restore_checkpoint(state)

    def __reduce__(self) -> tuple[Any, ...]:
        return _handle_in_child, (current.address_of(self._target),)


def record_params(trial_dir: Path, masked: dict[str, Any]) -> None:
    """Add flat parameters, their secrets masked, to those that a trial started with."""
    try:
        with TrialDir(trial_dir).updating() as record:
            if record.given_params is None:
                record.given_params = dict(record.params)
            record.params |= encode(masked)
            record.launch = Launch(masked_launch(record.launch.raw))
            for attempt in record.attempts:
                if attempt.launch:
                    attempt.launch = Launch(masked_launch(attempt.launch.raw))
    except OSError as error:
        warn(f"Cannot record the parameters {', '.join(masked)} in {trial_dir}: {error}")


def masked_launch(launch: dict[str, Any]) -> dict[str, Any]:
    """The script's path is left alone: resuming and rerunning find the script by it."""
    given = {key: value for key, value in launch.items() if key in ("argv", "job_argv", "config")}
    return launch | secrets.masked_params(given)


def _handle_in_child(address: str) -> TrialHandle:
    return TrialHandle(current.join(address))
