"""Logging tensors that live on a GPU without making the host wait for the device."""

from __future__ import annotations

import sys
from typing import Any

from skelly.base.values import Value, check_one_element, metric_value
from skelly.folder.journal import encode_row

# Where a non-blocking copy and an event are dependable. Other devices are read at once.
_ASYNCHRONOUS_DEVICES = ("cuda", "xpu")


def is_on_accelerator(value: Any) -> bool:
    """Say whether a value is a torch tensor whose reading would wait for a device."""
    if getattr(value, "is_cpu", True):  # Several times quicker than asking for the device.
        return False
    kind = getattr(getattr(value, "device", None), "type", None)
    return kind in _ASYNCHRONOUS_DEVICES and isinstance(value, sys.modules["torch"].Tensor)


class PendingRow:
    """A row whose tensors are being copied to the host, behind the work that computes them."""

    def __init__(
        self,
        iteration: int,
        logged_at: float,
        values: dict[str, Value],
        tensors: dict[str, Any],
        unnumbered: bool = False,
    ) -> None:
        for name, tensor in tensors.items():
            check_one_element(name, tensor)
            if tensor.is_complex():
                metric_value(name, tensor)  # Raises now, while the caller can still be told.
        self._iteration, self._logged_at, self._values = iteration, logged_at, values
        self._unnumbered = unnumbered
        # The copy is queued now, so a later in-place change of the tensor cannot reach it.
        self._copies = {n: t.detach().to("cpu", non_blocking=True) for n, t in tensors.items()}
        self._events = [
            getattr(sys.modules["torch"], device.type).current_stream(device).record_event()
            for device in {tensor.device for tensor in tensors.values()}
        ]

    def is_ready(self) -> bool:
        """Say whether `line` would return at once."""
        try:
            return all(event.query() for event in self._events)
        except RuntimeError:  # The device has failed; line() says how.
            return True

    def line(self) -> bytes:
        """Wait for the copies and return the row's journal line."""
        for event in self._events:
            if not event.query():
                event.synchronize()
        arrived = {name: metric_value(name, copy) for name, copy in self._copies.items()}
        return encode_row(
            self._iteration, self._logged_at, self._values | arrived, self._unnumbered
        )
