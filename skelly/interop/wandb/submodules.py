"""W&B's submodules. Every `wandb.*` import ends here, so none of an installed W&B can load."""

from __future__ import annotations

import functools
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_HOME = __name__.rpartition(".")[0]


def answer_to_wandb() -> None:
    """Give the stand-in W&B's name. One module has both, so a rebound `run` shows under each."""
    sys.modules["wandb"] = sys.modules[_HOME]
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


def find(name: str) -> ModuleType | None:
    """Return the submodule that `wandb.NAME` means without an import, if there is one."""
    return _module(name) if name in ("sdk", "wandb_run") else None


@functools.cache
def _module(path: str) -> ModuleType:
    module = ModuleType(f"wandb.{path}")
    module.__path__ = []

    def member(name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(sys.modules[_HOME], name)

    module.__getattr__ = member  # type: ignore[method-assign]
    return module


class _Finder:
    @classmethod
    def find_spec(cls, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, cls) if name.startswith("wandb.") else None  # type: ignore[arg-type]

    @staticmethod
    def create_module(spec: ModuleSpec) -> ModuleType:
        return _module(spec.name.partition(".")[2])

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        pass
