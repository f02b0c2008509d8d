"""When a Lightning checkpoint was saved, read from its file with neither torch nor its code."""

from __future__ import annotations

import pickle
import zipfile
from pathlib import Path
from typing import Any, NamedTuple


class SavedAt(NamedTuple):
    """A checkpoint's moment of training.

    Attributes:
        steps: What `trainer/global_step` may be in a row that was logged for these weights.
        is_mid_batch: Whether it was saved as a batch ended, before any validation of its weights.
            None if the file has only the weights.
    """

    epoch: int
    global_step: int
    steps: set[int]
    is_mid_batch: bool | None


class _Inert(dict[Any, Any]):
    """Stands for every class and function that the file names."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __call__(self, *args: Any, **kwargs: Any) -> _Inert:
        return _Inert()

    __setstate__ = add = append = extend = __init__
    __hash__ = object.__hash__  # type: ignore[assignment]


class _PlainValues(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        return _Inert

    def persistent_load(self, pid: Any) -> None:
        return None


def saved_at(file: Path) -> SavedAt | None:
    """Return a checkpoint's moment, or None if the file is not whole or not Lightning's."""
    try:
        with zipfile.ZipFile(file) as archive:
            (name,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
            with archive.open(name) as pickled:
                saved = _PlainValues(pickled).load()
        epoch, step = int(saved["epoch"]), int(saved["global_step"])
        if "loops" not in saved:
            return SavedAt(epoch, step, {step - 1}, None)
        loop = saved["loops"]["fit_loop"]
        batches = loop["epoch_loop.batch_progress"]["total"]
        logged = loop["epoch_loop.state_dict"]["_batches_that_stepped"]
        # Loggers count batches that took a step, and `global_step` counts each optimizer's.
        steps = {step - 1, batches["processed"] - 1} & {logged - 1, logged}
        return SavedAt(epoch, step, steps, batches["completed"] != batches["processed"])
    except (OSError, EOFError, zipfile.BadZipFile, pickle.PickleError):
        return None
    except (AttributeError, LookupError, TypeError, ValueError):  # It holds something else.
        return None
