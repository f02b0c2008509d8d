"""Seeding, saving and restoring the global random generators, importing none of them."""

from __future__ import annotations

import importlib.util
import random
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_SEEDERS: dict[str, Callable[[Any, int], object]] = {
    "numpy.random": lambda module, seed: module.seed(seed % 2**32),
    "torch": lambda module, seed: module.manual_seed(seed % 2**64),
}


class _SeedOnImport:
    """An import hook that seeds a library as soon as it has loaded."""

    def __init__(self) -> None:
        self.waiting: dict[str, int] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.waiting:
            return None
        # Taken out meanwhile, so that the search below passes this hook by.
        seed = self.waiting.pop(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.waiting[name] = seed
        if spec is None or spec.loader is None:
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_then_seed(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name and name in self.waiting:
                _SEEDERS[name](module, self.waiting.pop(name))

        loader.exec_module = execute_then_seed
        return spec


_hook = _SeedOnImport()


def seed_everything(seed: int) -> None:
    """Seed random, numpy and torch: now if they are loaded, else when they are."""
    random.seed(seed)
    for name, seeder in _SEEDERS.items():
        if name in sys.modules:
            seeder(sys.modules[name], seed)
        else:
            _hook.waiting[name] = seed
    if _hook.waiting and _hook not in sys.meta_path:
        sys.meta_path.insert(0, _hook)


def capture() -> dict[str, Any]:
    """Return the generators' states, in types that a weights-only `torch.load` accepts."""
    import torch

    states: dict[str, Any] = {"python": random.getstate(), "torch": torch.get_rng_state()}
    if "numpy.random" in sys.modules:
        states["numpy"] = _as_lists(sys.modules["numpy.random"].get_state(legacy=False))
    if torch.cuda.is_initialized():
        states["cuda"] = torch.cuda.get_rng_state_all()
    return states


def _as_lists(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: _as_lists(value) for key, value in state.items()}
    return state.tolist() if hasattr(state, "tolist") else state


def restore(states: dict[str, Any]) -> None:
    """Undo `capture`, for as many GPUs as this machine has."""
    import torch

    random.setstate(states["python"])
    torch.set_rng_state(states["torch"])
    if "numpy" in states:
        importlib.import_module("numpy.random").set_state(states["numpy"])
    for device, state in enumerate(states.get("cuda", [])[: torch.cuda.device_count()]):
        torch.cuda.set_rng_state(state, device)
