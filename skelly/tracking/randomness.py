"""Seeding, saving and restoring the global random generators, importing none of them."""

from __future__ import annotations

import importlib
import os
import random
import sys
import threading
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from skelly.base.messages import warn
from skelly.tracking import runtime

_PutBack = Callable[[], object]

# Their generators exist only once something has used the device.
_LAZY_DEVICES = ("cuda", "xpu")


class _Library(NamedTuple):
    seed: Callable[[Any, int], object]
    remember: Callable[[Any], _PutBack]


def _remember_python(module: Any) -> _PutBack:
    state = module.getstate()
    return lambda: module.setstate(state)


def _remember_numpy(module: Any) -> _PutBack:
    generator, state = module.get_bit_generator(), module.get_state(legacy=False)

    def put_back() -> None:
        module.set_bit_generator(generator)
        module.set_state(state)

    return put_back


def _remember_torch(torch: Any) -> _PutBack:
    seed, on_cpu = torch.initial_seed(), torch.get_rng_state()
    started = [kind for kind in (torch.cuda, torch.xpu) if kind.is_initialized()]
    on_devices = [kind.get_rng_state_all() for kind in started]
    on_mps = torch.mps.get_rng_state() if torch.backends.mps.is_available() else None

    def put_back() -> None:
        # Reading the generator of a device would start it. Until then, all it has is this seed.
        torch.manual_seed(seed)
        torch.set_rng_state(on_cpu)
        for kind, states in zip(started, on_devices, strict=True):
            if kind.is_initialized():  # Not in a child forked since.
                kind.set_rng_state_all(states)
        if on_mps is not None:
            torch.mps.set_rng_state(on_mps)

    return put_back


_LIBRARIES = {
    "random": _Library(lambda module, seed: module.seed(seed), _remember_python),
    "numpy.random": _Library(lambda module, seed: module.seed(seed % 2**32), _remember_numpy),
    "torch": _Library(lambda module, seed: module.manual_seed(seed % 2**64), _remember_torch),
}


class Loan:
    """A block's use of the global generators. When it ends, they are as the caller left them.

    Args:
        seed: Seeds each library, now or when it is imported. With None, nothing is seeded, and
            only what a restored checkpoint sets is undone.
    """

    def __init__(self, seed: int | None) -> None:
        self._seed = seed
        self._borrower = os.getpid(), threading.get_ident()
        self._put_backs: dict[str, _PutBack] = {}
        for name in _LIBRARIES:
            runtime.imports.when_loaded(name, _lend)
        with runtime.loans_lock:
            if seed is not None and any(map(self._competes_with, runtime.loans)):
                warn(
                    "Seeded trials that run side by side in threads share the global random "
                    "generators, so their seeds do not reproduce them. Give each a process."
                )
            runtime.loans.append(self)
            for module in _loaded():
                self.take(module)

    def _competes_with(self, other: Loan) -> bool:
        (pid, thread), (own_pid, own_thread) = other._borrower, self._borrower
        return other._seed is not None and pid == own_pid and thread != own_thread

    def take(self, module: Any) -> None:
        """Seed a library, unless this loan has done so."""
        if self._seed is not None and module.__name__ not in self._put_backs:
            self.remember([module])
            _LIBRARIES[module.__name__].seed(module, self._seed)

    def remember(self, modules: Iterable[Any]) -> None:
        """Note the state of each library that has not been noted yet."""
        for module in modules:
            if module.__name__ not in self._put_backs:
                self._put_backs[module.__name__] = _LIBRARIES[module.__name__].remember(module)

    def end(self) -> None:
        """Give the generators back. Calling it again does nothing."""
        with runtime.loans_lock:
            if self not in runtime.loans:
                return
            later = runtime.loans[runtime.loans.index(self) + 1 :]
            runtime.loans.remove(self)
            if later:  # It is using them, and gives them back in this one's place.
                later[0]._put_backs |= self._put_backs
            else:
                for put_back in self._put_backs.values():
                    put_back()


def _loaded() -> list[Any]:
    modules = map(sys.modules.get, runtime.loaded_generators)
    return [module for module in modules if module is not None]


def _lend(module: Any) -> None:
    """Bring a library to where it would be, had it been loaded before the open loans began."""
    with runtime.loans_lock:
        runtime.loaded_generators.add(module.__name__)
        for loan in runtime.loans:
            loan.take(module)


def capture() -> dict[str, Any]:
    """Return the generators' states, in types that a weights-only `torch.load` accepts."""
    import torch

    states: dict[str, Any] = {"python": random.getstate(), "torch": torch.get_rng_state()}
    if "numpy.random" in sys.modules:
        states["numpy"] = _as_lists(sys.modules["numpy.random"].get_state(legacy=False))
    for name in _LAZY_DEVICES:
        if getattr(torch, name).is_initialized():
            states[name] = getattr(torch, name).get_rng_state_all()
    if torch.backends.mps.is_available():
        states["mps"] = torch.mps.get_rng_state()
    return states


def _as_lists(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: _as_lists(value) for key, value in state.items()}
    return state.tolist() if hasattr(state, "tolist") else state


def restore(states: dict[str, Any]) -> None:
    """Undo `capture`, for as many GPUs as this machine has."""
    import torch

    numpy_random = importlib.import_module("numpy.random") if "numpy" in states else None
    _remember_for_loan()
    random.setstate(states["python"])
    torch.set_rng_state(states["torch"])
    if numpy_random is not None:
        numpy_random.set_state(states["numpy"])
    for name in _LAZY_DEVICES:
        kind = getattr(torch, name)
        if name in states and kind.is_available():
            kind.init()  # Until then torch queues the state, and applies a queued seed after it.
            for device, state in enumerate(states[name][: kind.device_count()]):
                kind.set_rng_state(state, device)
    if "mps" in states and torch.backends.mps.is_available():
        torch.mps.set_rng_state(states["mps"])


def _remember_for_loan() -> None:
    with runtime.loans_lock:
        if runtime.loans:
            runtime.loans[-1].remember(_loaded())


def is_seeded_as(states: dict[str, Any]) -> bool:
    """Say whether torch has the same seed here as in the process that captured some states."""
    import torch

    theirs = torch.Generator()
    theirs.set_state(states["torch"])
    return theirs.initial_seed() == torch.initial_seed()


def branch(iteration: int) -> None:
    """Seed each generator from its own next number and an iteration, so that nothing repeats."""
    import torch

    _remember_for_loan()
    random.seed(mixed(random.random(), iteration))
    torch.manual_seed(mixed(int(torch.randint(2**62, (), device="cpu")), iteration))
    if (numpy_random := sys.modules.get("numpy.random")) is not None:
        numpy_random.seed(mixed(numpy_random.random(), iteration) % 2**32)


def mixed(number: float, iteration: int) -> int:
    """Return a seed that follows from two numbers, and is near neither."""
    return random.Random(f"{number} {iteration}").getrandbits(63)
