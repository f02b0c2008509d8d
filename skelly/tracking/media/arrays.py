"""Reading the numbers of any library as a NumPy array."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skelly.base.text import brief
from skelly.base.values import check_whole, is_real
from skelly.errors import SkellyError

Array = NDArray[Any]


def is_tensor(data: Any) -> bool:
    """Recognise a torch tensor without importing torch."""
    return "torch" in sys.modules and isinstance(data, sys.modules["torch"].Tensor)


def as_array(data: Any, wanted: str) -> Array:
    """Return booleans, integers or floats, perhaps in the caller's memory. Masked ones are NaN.

    Args:
        wanted: The start of the error, which says what the caller takes.
    """
    if type(data) is np.ndarray and data.dtype.kind in "biuf":
        return data
    try:
        array = _converted(data)
    except (TypeError, ValueError, RuntimeError, OverflowError) as error:
        raise SkellyError(f"{wanted}, not {brief(data)} ({error}).") from None
    if array.dtype.kind not in "biuf":
        raise SkellyError(f"{wanted}, not {brief(data)}.")
    return array


def _converted(data: Any) -> Array:
    if is_tensor(data):
        return _from_tensor(data)
    if isinstance(data, list | tuple) and data and not isinstance(data[0], int | float):
        data = [each if each is None else _converted(each) for each in data]
        data = [np.nan if each is None else each for each in data]
    if np.ma.is_masked(data):
        data = data.astype(np.float64).filled(np.nan)
    array = np.asarray(data)
    if array.dtype.kind == "V" and not array.dtype.names:  # JAX's bfloat16.
        return array.astype(np.float32)
    is_objects = array.dtype.kind == "O" and data is not None
    if is_objects and all(each is None or is_real(each) for each in array.flat):
        return array.astype(np.float64)
    return array


def _from_tensor(tensor: Any) -> Array:
    torch = sys.modules["torch"]
    check_whole(tensor)
    tensor = tensor.detach()
    tensor = (tensor.to_local() if hasattr(tensor, "to_local") else tensor).cpu()
    tensor = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    if tensor.is_floating_point() and tensor.dtype != torch.float64:  # NumPy has no bfloat16.
        tensor = tensor.float()
    array: Array = tensor.numpy(force=True)
    return array
