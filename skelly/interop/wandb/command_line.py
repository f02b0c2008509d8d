"""What an installed W&B's own `wandb` program does in a shell script under `skelly wandb`."""

from __future__ import annotations

import sys

from skelly.base.messages import print_error, say

# These only prepare for a run.
_NEEDLESS = ("login", "init", "online", "offline", "on", "off", "enabled", "status", "verify")


def cli() -> int:
    """Pass over a command that sets W&B up, and refuse any other."""
    word = sys.argv[1] if len(sys.argv) > 1 else ""
    if word in _NEEDLESS:
        say(f"`wandb {word}` does nothing under `skelly wandb`, which needs no account.")
        return 0
    print_error(
        f"`{f'wandb {word}'.strip()}` does not run under `skelly wandb`, which reaches no server. "
        "Run it outside. For `sweep` and `agent` there is `skelly sweep ... -- COMMAND`."
    )
    return 1
