"""A short hash for a parameter whose text does not show its settings."""

from __future__ import annotations

import contextlib
import enum
import functools
import hashlib
import json
import math
import os
import re
import sys
import types
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from skelly.base.messages import warn
from skelly.base.params import objects
from skelly.base.params.attributes import changed_variables
from skelly.base.params.objects import IN_PART, SCALARS, Hidden, is_a, readable
from skelly.base.secrets import MASK, is_secret, scrub
from skelly.base.values import MAX_NESTING

MAX_ELEMENTS = 2**27
MAX_VALUES = 50_000
_CHUNK = 2**18
_MAX_ITEMS = 2_000
_MAX_LOADED = 16
_MAX_LABEL_CHARS = 200


def identifying_text(value: Any) -> str:
    """Return an object's text, followed by a hash of its settings if the text may hide some."""
    if hasattr(type(value), "get_secret_value"):
        return f"<{type(value).__name__}>"
    walk = _Walk()
    try:
        if _is_told_by_text(value):
            return _text(value)
        digest, label = walk.digest(value), _label(value)
    except Exception as error:  # noqa: BLE001 - an object that cannot be read must not fail the trial
        return unreadable_text(value, error)
    if walk.is_sampled:
        warn(
            f"A parameter of type {type(value).__name__} is too large to compare in full, so a "
            "small change to it may go unnoticed. Pass its name or version as well."
        )
    return f"{label} #{digest[:12]}{IN_PART if walk.is_partial or walk.is_sampled else ''}"


def unreadable_text(value: Any, error: Exception) -> str:
    """Warn of an object that raised when it was looked at, and return its text."""
    warn(
        f"A parameter of type {type(value).__name__} cannot be read ({type(error).__name__}), "
        "so trials that differ only in it count as the same. Pass its settings as well."
    )
    with contextlib.suppress(Exception):
        if isinstance(value, Hidden) or objects.is_data(value):
            return _label(value) + IN_PART
    return readable(value) + IN_PART


def short_hash(value: Any) -> str:
    """Hash a plain value, without the secrets in it."""
    return _Walk().digest(value)[:12]


def _is_told_by_text(value: Any) -> bool:
    if isinstance(value, Hidden) or objects.is_store(value):
        return False
    if isinstance(value, functools.partial):
        given = (value.func, *value.args, *value.keywords.values())
        return all(map(_is_plain_argument, given))
    if isinstance(value, types.FunctionType):
        return "<" not in value.__qualname__ and not _closure(value)
    if isinstance(value, types.MethodType):
        return isinstance(value.__self__, type)
    if objects.is_data(value):
        return getattr(value, "shape", None) == () or getattr(value, "is_meta", False)
    return isinstance(value, type) or objects.settings(value) is None


def _is_plain_argument(value: Any) -> bool:
    if type(value) in (tuple, list):
        return all(map(_is_plain_argument, value))
    return type(value) in SCALARS or (hasattr(value, "__qualname__") and _is_told_by_text(value))


def _text(value: Any) -> str:
    if getattr(value, "is_meta", False) is True:
        return objects.array_text(value)
    return re.sub(r" at 0x[0-9a-fA-F]{6,}", "", readable(value))


def _label(value: Any) -> str:
    """Return text that is the same in every process, as an object's own may not be."""
    if isinstance(value, Hidden):
        return "<hidden>"
    if isinstance(value, functools.partial):
        return f"functools.partial({_label(value.func)}, ...)"
    if hasattr(value, "__qualname__") or is_a(value, "torch", "Module"):
        return _text(value)
    if objects.is_data(value) and hasattr(value, "shape"):
        return objects.array_text(value)
    kind: Any = type(value)
    if objects.is_library(kind) and objects.has_own_text(kind):
        return _text(value)[:_MAX_LABEL_CHARS]
    return f"<{kind.__name__} object>"


def _closure(function: types.FunctionType) -> dict[str, Any]:
    """Return the values that a function was made with. A library's wrapper has none."""
    wrapped = getattr(function, "__wrapped__", None)
    if wrapped and objects.is_installed(function.__globals__.get("__name__", "")):
        return {}
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if name != "__class__" and cell != types.CellType():
            found[name] = cell.cell_contents
    # Its text names the function that it wraps, and tells all if there is nothing else.
    is_bare = all(item is wrapped for item in found.values())
    return {} if is_bare and wrapped is not None and _is_told_by_text(wrapped) else found


def _names_used(code: types.CodeType) -> set[str]:
    inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return set(code.co_names).union(*map(_names_used, inner))


class _Walk:
    """Hashes what an object holds, within limits that depend on no clock."""

    def __init__(self) -> None:
        self.is_sampled = self.is_partial = self._omits_text = False
        self._values_left, self._elements_left = MAX_VALUES, MAX_ELEMENTS
        self._ancestors: list[int] = []

    def digest(self, value: Any, *, has_weights: bool = False) -> str:
        """Hash a value. In one that `has_weights`, only the shapes of arrays count."""
        self._values_left -= 1
        if isinstance(value, Hidden):
            before = self._omits_text
            self._omits_text |= value.may_be_credential
            found = _hash(self.digest(value.value, has_weights=has_weights).encode())
            self._omits_text = before
            return found
        if self._omits_text and isinstance(value, str | bytes):
            self.is_partial = True
            return MASK
        if type(value) in SCALARS:
            return repr(scrub(value) if type(value) is str else value)
        if id(value) in self._ancestors:
            return "cycle"
        if self._values_left < 0 or len(self._ancestors) > MAX_NESTING:
            self.is_sampled = True
            return "more"
        self._ancestors.append(id(value))
        parts = self._parts(value, has_weights)
        self._ancestors.pop()
        return _hash("\0".join([type(value).__name__, *parts]).encode("utf-8", "surrogatepass"))

    def _parts(self, value: Any, has_weights: bool) -> list[str]:
        if isinstance(value, types.FunctionType) and not _is_told_by_text(value):
            return self._function(value)
        if isinstance(value, types.CodeType):
            return [value.co_code.hex(), *value.co_names, self.digest(value.co_consts)]
        if isinstance(value, types.MethodType):
            return [value.__name__, self.digest(value.__self__, has_weights=has_weights)]
        if isinstance(value, functools.partial):
            return [self.digest((value.func, value.args, value.keywords), has_weights=has_weights)]
        if isinstance(value, types.ModuleType):
            return [value.__name__]
        if isinstance(value, type | types.FunctionType):
            # A script has one name when it is imported, and another when it is run.
            home = value.__module__ if objects.is_library(value) else ""
            return [
                home,
                value.__qualname__,
                *self._fields(None, objects.config_fields(value) or {}),
            ]
        if is_a(value, "torch", "Module"):
            return self._module(value, has_weights)
        if objects.is_data(value) and not isinstance(value, enum.Enum):
            return self._data(value, has_weights)
        if is_a(value, "torch", "Subset") and _is_shuffled(value.indices):
            self.is_partial = True  # As `random_split` draws it anew for each seed.
            return [self.digest((value.dataset, len(value.indices)))]
        fields = objects.container_fields(value)
        if fields is None and objects.is_collection(value) and not objects.is_declared(value):
            return self._items(value, has_weights)
        if fields is None and (fields := objects.settings(value)) is None:
            text = MASK if hasattr(type(value), "get_secret_value") else _text(value)
            is_seed = is_a(value, "torch", "Generator")
            self.is_partial |= objects.tells_nothing(text) and not is_seed
            return [self.digest(text)]
        return self._fields(value, fields, has_weights=has_weights)

    def _fields(
        self, owner: Any, fields: Mapping[Any, Any], *, has_weights: bool = False
    ) -> list[str]:
        if objects.is_store(fields):
            self.is_sampled, keys = True, sorted(fields, key=str)
            sample = {key: fields[key] for key in _spread(keys, _MAX_LOADED)}
            return [self.digest((keys, sample), has_weights=has_weights)]
        if len(fields) > _MAX_ITEMS:
            return self._items([(k, fields[k]) for k in sorted(fields, key=str)], has_weights)
        shown, found = objects.guarded(owner, fields), []
        self.is_partial |= shown.is_partial or len(shown) < len(fields)
        for key, item in shown.items():
            item = MASK if is_secret(key, item) else item
            found.append(f"{key!r}={self.digest(item, has_weights=has_weights)}")
        return sorted(found)

    def _items(self, collection: Iterable[Any], has_weights: bool) -> list[str]:
        items = list(collection)
        is_set = isinstance(collection, set | frozenset)
        if _MAX_ITEMS < len(items) <= self._elements_left // 16 and not self._omits_text:
            with contextlib.suppress(TypeError, ValueError):  # They are not plain data.
                text = json.dumps(sorted(items) if is_set else items, default=_plain_data)
                self._elements_left -= len(text)
                return [text]
        if len(items) > max(self._values_left, _MAX_ITEMS):
            self.is_sampled = True
            items = [len(items), *([] if is_set else _spread(items, _MAX_ITEMS))]
        found = [self.digest(item, has_weights=has_weights) for item in items]
        return sorted(found) if is_set else found

    def _function(self, function: types.FunctionType) -> list[str]:
        names = _names_used(function.__code__)
        shared = {name: function.__globals__[name] for name in names & function.__globals__.keys()}
        used, state = {}, changed_variables(function.__code__)
        for name, item in sorted((shared | _closure(function)).items()):
            if name in state and not isinstance(item, types.ModuleType):
                self.is_partial = True
                continue
            # `lambda step: step / args.warmup` does not depend on the other flags.
            fields = None if callable(item) else objects.container_fields(item)
            if fields and not isinstance(item, Mapping) and names.isdisjoint(dir(type(item))):
                item = {key: fields[key] for key in names & fields.keys()} or item
            used[name] = item
        made = (function.__code__, function.__defaults__, function.__kwdefaults__)
        return [self.digest(made), *self._fields(None, used)]

    def _module(self, module: Any, has_weights: bool) -> list[str]:
        # The tensors of a loss, or of a transform that learns nothing, are its settings.
        is_loss = type(module).__name__.endswith("Loss")
        has_weights = not is_loss and (has_weights or next(module.parameters(), None) is not None)
        fields = objects.settings(module)
        fields = objects.Settings() if fields is None else fields
        fields.update(module.named_children())
        for name, weights in module.named_parameters(recurse=False):
            fields[name] = self.digest(weights, has_weights=True)
        fields.update(module.named_buffers(recurse=False))
        return self._fields(module, fields, has_weights=has_weights)

    def _data(self, data: Any, has_weights: bool) -> list[str]:
        import numpy as np

        if is_a(data, "torch", "UninitializedTensorMixin"):  # Of a lazy layer, with no shape yet.
            return []
        if getattr(data, "shape", None) == () and not is_a(data, "torch", "Tensor"):
            return [repr(data.item())]
        if has_weights and hasattr(data, "shape"):
            return [str(tuple(data.shape)), str(getattr(data, "requires_grad", ""))]
        if hasattr(data, "tocoo"):
            matrix = data.tocoo()
            return [self.digest((matrix.shape, matrix.row, matrix.col, matrix.data))]
        if is_a(data, "torch", "Tensor") and "sparse" in str(data.layout):
            tensor = data.to_sparse().coalesce()
            return [self.digest((tuple(tensor.shape), tensor.indices(), tensor.values()))]
        if is_a(data, "pandas", "DataFrame"):
            return self._table(data)
        if is_a(data, "pandas", "Series"):
            return self._table(data.to_frame())
        if is_a(data, "pandas", "RangeIndex"):
            return [str(range(data.start, data.stop, data.step))]
        if is_a(data, "numpy", "matrix") or not hasattr(data, "shape"):
            data = np.asarray(data)
        size = math.prod(data.shape)
        return [str(tuple(data.shape)), *self._chunks(data, size)]

    def _table(self, frame: Any) -> list[str]:
        """Hash the columns of each type together, since there may be thousands."""
        places: dict[Any, list[int]] = {}
        for place, dtype in enumerate(frame.dtypes.tolist()):
            places.setdefault(dtype, []).append(place)
        parts = [self.digest((frame.index, frame.columns))]
        for dtype, columns in places.items():
            block = frame if len(places) == 1 else frame.iloc[:, columns]
            parts += [str(dtype), str(columns), *self._chunks(block, block.size)]
        return parts

    def _chunks(self, data: Any, size: int) -> list[str]:
        """Hash an array piece by piece, so that it is never copied, or read from a disk, whole."""
        rows = getattr(data, "iloc", data)
        if size <= _CHUNK:
            self._elements_left -= size
            return [self._chunk(data)]
        row_size = size // data.shape[0]
        step = max(1, _CHUNK // row_size)
        starts: Sequence[int] = range(0, data.shape[0], step)
        # Text and other objects are read one by one.
        is_table = is_a(data, "pandas", "DataFrame")
        dtype = data.dtypes.iloc[0] if is_table else getattr(data, "dtype", None)
        cost = 64 if getattr(dtype, "kind", None) == "O" else 1
        if size * cost > self._elements_left:
            self.is_sampled = True
            starts = _spread(starts, max(1, self._elements_left // (step * row_size * cost)))
        self._elements_left -= len(starts) * step * row_size * (cost - 1)
        if row_size > _CHUNK:
            return [part for start in starts for part in self._chunks(rows[start], row_size)]
        self._elements_left -= len(starts) * step * row_size
        return [self._chunk(rows[start : start + step]) for start in starts]

    def _chunk(self, chunk: Any) -> str:
        import numpy as np

        if is_a(chunk, "torch", "Tensor"):
            if chunk.is_meta:
                return "meta"
            # As bytes, since NumPy has no bfloat16.
            flat = chunk.detach().cpu().resolve_conj().reshape(-1).contiguous()
            return str(flat.dtype) + _hash(flat.view(sys.modules["torch"].uint8).numpy().tobytes())
        array = np.asanyarray(chunk)
        if array.dtype.hasobject:
            items = array.ravel().tolist()
            try:
                text = "\0".join(items)
            except TypeError:
                text = "\0".join(self._items(items, has_weights=False))
            return _hash(text.encode("utf-8", "surrogatepass"))
        return str(array.dtype) + _hash(array.tobytes())


def _plain_data(value: Any) -> Any:
    """Spell for JSON what else records commonly hold."""
    if isinstance(value, os.PathLike) or is_a(value, "numpy", "generic"):
        return str(value)
    if type(value).__name__ in ("NAType", "NaTType", "Timestamp", "date", "datetime", "Decimal"):
        return str(value)
    if hasattr(type(value), "__dataclass_fields__"):
        return objects.container_fields(value)
    raise TypeError


def _is_shuffled(indices: Any) -> bool:
    return isinstance(indices, list) and indices != sorted(indices)


def _spread(items: Sequence[Any], count: int) -> Sequence[Any]:
    return items[:: math.ceil(len(items) / count)]


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
