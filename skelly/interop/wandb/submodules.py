"""W&B's submodules. Every `wandb.*` import ends here, so none of an installed W&B can load."""

from __future__ import annotations

import functools
import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from skelly.interop.wandb.unknown import Unknown, is_probe

_HOME = __name__.rpartition(".")[0]

# W&B's modules that have a counterpart in this package.
_COUNTERPARTS = {
    "cli.cli": "command_line",
    "errors": "errors",
    "errors.errors": "errors",
    "integration.keras": "integration.keras",
    "integration.keras.callbacks": "integration.keras",
    "integration.sb3": "integration.sb3",
    "integration.sb3.sb3": "integration.sb3",
    "integration.tensorboard": "boards",
    "keras": "integration.keras",
    "plot": "plot",
    "sdk.lib.config_util": "errors",
    "sdk.lib.runid": "util",
    "tensorboard": "boards",
    "util": "util",
}
# Under these, W&B defines the classes and functions that it also offers as `wandb.NAME`.
_DEFINING = ("apis", "data_types", "errors", "sdk", "wandb_run", "wandb_sdk")
_OTHER_NAMES = {"RunDisabled": "Run"}
# Scripts reach these with no import, as in `wandb.sdk.wandb_run.Run`.
_ATTRIBUTES = {
    *_COUNTERPARTS,
    *_DEFINING,
    *("apis.public", "errors.term", "integration", "sdk.lib", "sdk.lib.disabled"),
    *("sdk.artifacts", "sdk.artifacts.artifact", "sdk.wandb_artifacts", "sdk.wandb_alerts"),
    *("sdk.data_types", "sdk.data_types.image", "sdk.data_types.table", "sdk.data_types.video"),
    *("sdk.wandb_config", "sdk.wandb_run", "sdk.wandb_settings", "sdk.wandb_summary"),
}


def answer_to_wandb() -> None:
    """Give the stand-in W&B's name. One module has both, so a rebound `run` shows under each."""
    sys.modules["wandb"] = sys.modules[_HOME]
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


def find(path: str) -> ModuleType | None:
    """Return the submodule that `wandb.PATH` means without an import, if there is one."""
    path = path.replace("wandb_sdk", "sdk")
    return _module(path) if path in _ATTRIBUTES else None


@functools.cache
def _module(path: str) -> ModuleType:
    module = ModuleType(f"wandb.{path}")
    vars(module).update(__path__=[], __getattr__=functools.partial(member, path))
    return module


def member(path: str, name: str) -> Any:
    """Return `wandb.PATH.NAME`. What the stand-in lacks warns when it is used."""
    if not name.startswith("__"):
        if (submodule := find(f"{path}.{name}")) is not None:
            return submodule
        homes = [f"{_HOME}.{_COUNTERPARTS[path]}"] if path in _COUNTERPARTS else []
        homes += [_HOME] if path.partition(".")[0] in _DEFINING else []
        for home in homes:
            names = vars(importlib.import_module(home))
            if (known := _OTHER_NAMES.get(name, name)) in names:
                return names[known]
        # `from wandb.PATH import NAME` asks first, and would take a missing name for a module.
        if not is_probe() or sys._getframe(1).f_code.co_name == "_handle_fromlist":
            return Unknown(f"wandb.{path}.{name}")
    raise AttributeError(f"module 'wandb.{path}' has no attribute {name!r}")


class _Finder:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, rest = name.partition(".")
        if package != "wandb" or not rest:
            return None
        # Importing `wandb.config`, say, would put a module in the place of the config.
        if rest in vars(sys.modules[_HOME]) and rest not in _ATTRIBUTES:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _module(spec.name.partition(".")[2])

    def exec_module(self, module: ModuleType) -> None:
        pass


_FINDER = _Finder()
