"""`TrialHandle`: the calls that write to one trial."""

from __future__ import annotations

from collections.abc import Callable, Mapping, MutableMapping
from pathlib import Path
from typing import Any

from skelly.base import files, secrets
from skelly.base.messages import warn
from skelly.base.params import flatten_params
from skelly.errors import SkellyError
from skelly.tracking import current
from skelly.tracking.recorder import Recorder


class TrialHandle:
    """The calls that write to one trial, whichever is current. See the functions in `skelly`.

    It cannot start or end its trial. `reopen` gives one, and a `Trial` becomes one in a child
    process.
    """

    def __init__(self, recorder: current.Target | None = None) -> None:
        self._recorder = recorder

    @property
    def _target(self) -> current.Target:
        if self._recorder is None:
            raise SkellyError(
                "This trial has not started. Use it in a `with`, or call start().",
                kind="outside_trial",
            )
        return current.for_this_rank(self._recorder)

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
            self._target.add_params(added, masked)

    def note(self, text: str) -> None:
        """Add a dated note, which `skelly show` prints. On ranks other than 0 it does nothing."""
        from skelly.folder import notes

        text = notes.checked_text(text)
        if isinstance(self._target, Recorder):
            try:
                notes.add_note(self._target.trial, text)
            except OSError as error:  # It is not worth the training.
                warn(f"Cannot record the note {text!r} in {self.dir}: {error.strerror}.")

    def alert(self, title: str, text: str = "", level: str = "warn") -> None:
        """Call for attention, as `skelly.alert` does."""
        self._target.alerts.alert(title, text, level)

    def debug(self, message: object, *args: object) -> None:
        """Log a line of text, as `skelly.debug` does."""
        self._target.debug(message, args)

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
        background: bool = False,
    ) -> Path:
        """Save a checkpoint, as `skelly.save_checkpoint` does."""
        return self._target.save_checkpoint(state, iteration, monitor, mode, keep_last, background)

    def restore_checkpoint(self, state: MutableMapping[str, Any] | Callable[[Path], object]) -> int:
        """Load the last checkpoint, as `skelly.restore_checkpoint` does."""
        return self._target.restore_checkpoint(state)

    def __reduce__(self) -> tuple[Any, ...]:
        return _handle_in_child, (self._target.address,)


def _handle_in_child(address: str) -> TrialHandle:
    return TrialHandle(current.join(address))
