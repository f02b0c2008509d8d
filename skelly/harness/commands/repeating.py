"""A swept command's trial again, on its saved source: as it was, or with another seed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from skelly.base.command_words import settings_in
from skelly.base.secrets import has_mask
from skelly.errors import SkellyError
from skelly.folder.launch import Launch, SweptCommand
from skelly.harness.commands import placeholders
from skelly.harness.commands.job import CommandOrder
from skelly.harness.flags.spelling import canonical
from skelly.harness.replay.recorded import Recorded
from skelly.harness.saved_source import with_secrets


def command_of(recorded: Recorded, words: Sequence[str], values: Mapping[str, Any]) -> SweptCommand:
    """Return a trial's command with other words or values, and what is known of its script."""
    old = recorded.record.launch.command
    if has_mask(list(old.texts.values())):
        raise SkellyError(
            f"A value that the sweep gave trial {recorded.trial.id} is a secret, which is never "
            "recorded. Write it in the command itself, or in a variable, and sweep once more.",
            kind="not_repeatable",
        )
    new = SweptCommand({"words": list(words), "folder": old.folder})
    new.values = {**old.values, **values}
    new.texts = {**old.texts, **{name: str(value) for name, value in values.items()}}
    flags = placeholders.flags_of(words)
    for name, holder in old.holders.items():
        flags[name] = list(dict.fromkeys([holder, *flags.get(name, ())]))
    new.flags, new.seed_names, new.label = flags, old.seed_names, old.label
    new.argv = placeholders.filled(words, new.texts)
    return new


def order_for(
    recorded: Recorded,
    attempt: int,
    command: SweptCommand,
    flags: Sequence[str],
    prompt: str,
    **marks: Any,
) -> CommandOrder:
    """Return the job that runs a command on an attempt's source.

    Args:
        flags: They give the command's secrets again, and any others are added to it.
        prompt: What a person types before those.
        **marks: What the launch is to say of why it ran.
    """
    argv, added = with_secrets(command.argv, flags, prompt)
    if added:  # It is another command now, whose last words may beat a placeholder.
        keys = {canonical(key) for key, _, _ in settings_in(added)}
        command.words, command.argv = [*command.words, *added], [*command.argv, *added]
        command.values = {
            name: value
            for name, value in command.values.items()
            if keys.isdisjoint(map(canonical, command.flags.get(name, ())))
        }
    launch = Launch({"command": command.raw, **marks})
    if recorded.launch.wandb:
        launch.wandb = True
    return CommandOrder([*argv, *added], launch.plain().masked().raw, (recorded.trial.id, attempt))
