"""What a run is asked to be, by `init`'s arguments, by `Settings` and by `WANDB_*` variables."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from skelly.base.text import brief
from skelly.interop.wandb.errors import UsageError

_VARIABLES = {
    "project": "WANDB_PROJECT",
    "entity": "WANDB_ENTITY",
    "run_id": "WANDB_RUN_ID",
    "run_name": "WANDB_NAME",
    "run_notes": "WANDB_NOTES",
    "run_tags": "WANDB_TAGS",
    "run_group": "WANDB_RUN_GROUP",
    "run_job_type": "WANDB_JOB_TYPE",
    "resume": "WANDB_RESUME",
    "mode": "WANDB_MODE",
    "reinit": "WANDB_REINIT",
    "config_paths": "WANDB_CONFIG_PATHS",
}
_LISTS = ("run_tags", "config_paths")
_WORDS = {"true": True, "1": True, "false": False, "0": False}
_CHOICES: dict[str, tuple[object, ...]] = {
    "mode": ("online", "offline", "disabled", "shared", "dryrun", "run"),
    "resume": ("allow", "must", "never", "auto", True, False),
    "reinit": ("default", "return_previous", "finish_previous", "create_new", True, False),
}


class Settings:
    """W&B's settings. It takes any, and one that was not given reads as None.

    Most are about W&B's uploads and its helper process, and make no difference here.
    """

    def __init__(self, **given: Any) -> None:
        vars(self).update(given)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return None

    def update(self, given: Mapping[str, Any] | None = None, **named: Any) -> None:
        """Change some settings."""
        vars(self).update(given or {}, **named)

    def __repr__(self) -> str:
        return f"Settings({', '.join(vars(self))})"  # A value may be a key.


def chosen(*layers: Settings | Mapping[str, Any] | None) -> Settings:
    """Lay settings over those of the environment, the strongest last, and check them."""
    found: dict[str, Any] = {}
    for name, variable in _VARIABLES.items():
        if text := os.environ.get(variable, "").strip():
            words = [word.strip() for word in text.split(",") if word.strip()]
            found[name] = words if name in _LISTS else text
            if name in _CHOICES:
                found[name] = _WORDS.get(text.lower(), text.lower())
    if _WORDS.get(os.environ.get("WANDB_DISABLED", "").lower()):
        found["mode"] = "disabled"
    for layer in filter(None, layers):
        given = layer if isinstance(layer, Mapping) else vars(layer)
        found |= {name: value for name, value in given.items() if value not in (None, "")}
    for name, choices in _CHOICES.items():
        if name == "resume" and "run_id" not in found and found.get(name) not in (None, *choices):
            found |= {"run_id": found[name], name: "allow"}  # As early releases took an id.
        if found.get(name) not in (None, *choices):
            raise UsageError(
                f"W&B's {name} is {brief(found[name])}. Give wandb.init or ${_VARIABLES[name]} "
                f"one of {', '.join(map(repr, choices[:4]))}."
            )
    if "run_id" in found:
        found["run_id"] = str(found["run_id"])
    found["resume"] = "auto" if found.get("resume") is True else found.get("resume") or None
    return Settings(**found)
