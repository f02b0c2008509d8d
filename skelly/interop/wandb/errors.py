"""`wandb.errors`: the exceptions that scripts catch, each of them a `SkellyError` too."""

from __future__ import annotations

from skelly import errors


class Error(errors.SkellyError):
    """The base of W&B's errors."""


class UsageError(Error):
    """A call that is out of order, or whose arguments do not go together."""


class UnsupportedError(UsageError):
    """A call that needs W&B's servers."""

    kind = "unsupported"


class ConfigError(Error):
    """A change to a run's config that was not allowed."""

    kind = "changed"


class CommError(Error):
    """A failure to reach W&B's servers, which the stand-in never tries to."""


class AuthenticationError(CommError):
    """A refused key. The stand-in asks for none."""
