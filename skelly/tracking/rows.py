"""The hot path: turning a `metric()` call into one write to a journal.

A row with tensors on a GPU waits in a queue, so that the host need not wait for the device. Only
a thread that logs, or that must wait for the rows, ever calls the device's driver: a call from any
other would break a CUDA graph that the script is capturing.
"""

from __future__ import annotations

import contextlib
import math
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import orjson

from skelly.base.messages import warn
from skelly.base.text import brief
from skelly.base.values import (
    Value,
    check_one_element,
    iteration_number,
    metric_items,
    metric_value,
)
from skelly.errors import SkellyError
from skelly.folder.journal import MAX_ROW_BYTES, encode_row
from skelly.folder.trial_dir import TrialDir
from skelly.tracking.media.value import MediaValue, listed

# Most trials log no media, and never load the code that stores it.
if TYPE_CHECKING:
    from skelly.tracking.held_rows import Held, HeldRows
    from skelly.tracking.media.numbering import Numbering
    from skelly.tracking.media.writer import Items, MediaWriter

MAX_BACKLOG_BYTES = 64 * 2**20

_MAX_PENDING_ROWS = 10_000
_MAX_REMEMBERED_NAMES = 100_000
_RETRY_AFTER_S = 1.0
_DRAIN_INTERVAL_S = 0.05
_OVERDUE_S = 2.0
_SMALL_ITERATION = 2**30 - 1  # Python compares integers up to here without a call.
_LOW, _HIGH = float("-inf"), float("inf")  # orjson would write these, and NaN, as null.
_PLAIN = frozenset({int, bool, str})
_MAY_BE_MEDIA = (MediaValue, list, tuple)
_APPEND = os.O_WRONLY | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)
# Where a non-blocking copy and an event are dependable. Other devices are read at once.
_ASYNCHRONOUS_DEVICES = ("cuda", "xpu")


class _WithMedia(NamedTuple):
    """A row's values, checked. One that is still on a device is also in `values`, as 0."""

    values: dict[str, Value]
    on_device: dict[str, Any]
    media: dict[str, list[MediaValue]]


class RowWriter:
    """Appends rows to one process's journal. An I/O fault delays rows; it never raises.

    Attributes:
        next_iteration: The iteration of the next row that names none.
        lost_rows: How many rows were dropped because the backlog was full, or lack their media.
        has_carried_riders: Whether any row has taken along what `add_rider` was given.
        is_reopened: Whether rows that name no iteration are marked as such.
        on_non_finite: Called with the name, the value and the iteration of each name's first NaN
            or infinity, once its row is written. Any thread may call it, outside this one's lock.
    """

    def __init__(
        self,
        path: Path,
        next_iteration: int = 0,
        *,
        is_reopened: bool = False,
        trial: TrialDir | None = None,
    ) -> None:
        self.path, self.is_reopened = path, is_reopened
        self._trial = trial or TrialDir(path.parent)
        self._media: MediaWriter | None = None
        self._numbering: Numbering | None = None
        self._has_numbers = False
        self._riders: dict[Hashable, Rider] = {}
        self.has_carried_riders = False
        self.next_iteration = next_iteration
        self.lost_rows = 0
        self.on_non_finite: Callable[[str, float, int], None] | None = None
        self._non_finite_names: set[str] = set()
        self._unannounced: deque[tuple[str, float, int]] = deque()
        self._descriptor: int | None = None
        self._closed = False
        # Re-entrant, because a signal handler may log while the main thread is logging.
        self._lock = threading.RLock()
        self._checked_names: set[str] = set()
        self._pending: deque[PendingRow] = deque()
        # Written rows, kept for a thread that logs to free, as that calls the driver.
        self._spent: list[PendingRow] = []
        self._is_draining = False
        self._backlog = bytearray()
        self._retry_at = 0.0
        self._unsynced = False
        self._held: HeldRows | None = None
        self._held_riders: dict[Hashable, Rider] = {}

    def log(self, values: Mapping[str, Any] | None, iteration: Any, named: dict[str, Any]) -> None:
        """Write one row, or raise and write nothing."""
        if values is not None:
            named = values if type(values) is dict and not named else merged(values, named)
        with self._lock:
            unnumbered, given = False, iteration
            if iteration is None:
                iteration, unnumbered = self.next_iteration, self.is_reopened
            if type(iteration) is not int or not 0 <= iteration <= _SMALL_ITERATION:
                iteration = iteration_number(iteration)
            # A training step leaves the CPU's caches cold, and then each further call costs
            # microseconds. So a row of familiar names and plain values is written right here.
            for name in named:
                value = named[name]
                if name not in self._checked_names or not (
                    _LOW < value < _HIGH if type(value) is float else type(value) in _PLAIN
                ):
                    break
            else:
                row = {"iteration": iteration, "logged_at": time.time(), "values": named}
                try:
                    line = orjson.dumps(row, None, orjson.OPT_APPEND_NEWLINE)
                    must_wait = self._backlog or self._pending or unnumbered
                    if self._descriptor and not must_wait and len(line) <= MAX_ROW_BYTES:
                        written = os.write(self._descriptor, line)
                        self._unsynced, self.next_iteration = True, iteration + 1
                        if written < len(line):
                            self._append(line[written:])
                        return
                except (OSError, TypeError):  # TypeError: a very wide integer, or invalid text.
                    pass
            unwritten = self._log_carefully(iteration, named, unnumbered)
        if unwritten:
            self._log_with_media(None if given is None else iteration, *unwritten)
        if self._unannounced:
            self._announce()

    def add_rider(self, sender: Hashable, rider: Rider) -> None:
        """Have the next row of numbers take further values along, in place of the sender's last."""
        with self._lock:
            self._riders[sender] = rider
            self._checked_names.clear()  # So that the quick path need not look for riders.

    @property
    def held(self) -> HeldRows:
        """The rows that may yet change. They are appended by `release`, or before a save."""
        if self._held is None:
            from skelly.tracking.held_rows import HeldRows

            self._held = HeldRows(self.path)
        return self._held

    def hold(self, rows: list[Held], *, release: bool = False) -> None:
        """Keep rows safe in place of those held so far, or after releasing those."""
        with self._lock:
            if self._closed:
                raise self._finished()
            held, later_riders = self.held, self._riders
            self._riders = self._held_riders  # Those that came before a row's last call are its.
            for iteration, values, items in held.to_release() if release else ():
                self._put(iteration, values, {}, items, False, held.logged_at)
                if values:
                    self.next_iteration = iteration + 1
            held.replace(rows, may_grow=not release)
            waiting = self._riders | later_riders
            self._riders, self._held_riders = ({}, waiting) if rows else (waiting, {})
            if waiting:
                self._checked_names.clear()
        if self._unannounced:
            self._announce()

    def extend_held(self, additions: dict[tuple[int, bool], dict[str, Any]]) -> bool:
        """Add to the held rows, unless they must be held anew. See `HeldRows.extend`."""
        with self._lock:
            return not (self._closed or self._riders) and self.held.extend(additions)

    def release(self) -> None:
        """Append the rows that are held."""
        if self._held is not None and self._held.rows:
            self.hold([], release=True)

    def stored(self, media: dict[str, list[MediaValue]]) -> Items:
        """Write the files of a held row's media, and return what the row says of them."""
        items = self._media_writer.store(
            media, lambda items: _check_size(encode_row(0, 0, {}, False, items), {}, items)
        )
        self.lost_rows += items is None
        return items or {}

    @property
    def _media_writer(self) -> MediaWriter:
        if self._media is None:
            from skelly.tracking.media.writer import MediaWriter

            self._media = MediaWriter(self._trial)
        return self._media

    def _log_carefully(
        self, iteration: int, named: Mapping[str, Any], unnumbered: bool
    ) -> _WithMedia | None:
        """Check each value and write the row. One with media is returned instead."""
        values: dict[str, Value] = {}
        on_device = {}
        media: dict[str, list[MediaValue]] = {}
        for name, value in metric_items(named):
            if name in values or name in media:
                raise given_twice(name)
            if type(value) is float:
                values[name] = value
            elif is_on_accelerator(value):
                _check_on_device(name, value)
                on_device[name], values[name] = value, 0.0
            elif (
                issubclass(type(value), _MAY_BE_MEDIA)
                and (found := listed(name, value)) is not None
            ):
                media[name] = found
            else:
                values[name] = metric_value(name, value)
        if media:
            return _WithMedia(values, on_device, media)
        self._put(iteration, values, on_device, None, unnumbered)
        self.next_iteration = iteration + 1
        return None

    def _log_with_media(
        self,
        given: int | None,
        values: dict[str, Value],
        on_device: dict[str, Any],
        media: dict[str, list[MediaValue]],
    ) -> None:
        """Encoding may take seconds, so it is done while other threads can log."""
        if self._closed:
            raise self._finished()
        if self._numbering is None:
            from skelly.tracking.media.numbering import Numbering

            self._numbering = Numbering(self._trial, is_reopened=self.is_reopened)
        numbering = self._numbering
        if not all(media.values()):
            with self._lock:
                media = _without_empty_lists(media, numbering)
            if not (media or values):
                return
        items = self._media_writer.store(
            media, lambda items: _check_size(encode_row(0, 0, values, False, items), values, items)
        )
        with self._lock:
            self.lost_rows += items is None
            if (iteration := given) is None:
                iteration = self.next_iteration
                if not values:
                    iteration = numbering.iteration_for(
                        media, iteration, has_numbers=self._has_numbers
                    )
                    if numbering.awaited:
                        self._checked_names.clear()  # So that `_put` sees the next numbers.
                iteration = iteration_number(iteration)
            if values or items:
                self._put(iteration, values, on_device, items, self.is_reopened and given is None)
            if values:
                self.next_iteration = iteration + 1
            numbering.note(media, iteration, self.next_iteration)

    def _put(
        self,
        iteration: int,
        values: dict[str, Value],
        on_device: dict[str, Any],
        items: Items | None,
        unnumbered: bool,
        logged_at: float | None = None,
    ) -> None:
        logged_at = logged_at or time.time()
        line = encode_row(iteration, logged_at, values, unnumbered, items)
        if len(line) > MAX_ROW_BYTES:
            _check_size(line, values, items)
        if values:
            self._has_numbers = True
            if self._numbering is not None:
                self._numbering.note_numbers(iteration)
        if len(self._checked_names) < _MAX_REMEMBERED_NAMES:
            self._checked_names.update(values)
        if not (on_device or self._pending or self._riders) or self._closed:
            self._write(line, iteration, values)
            return
        row = PendingRow(iteration, logged_at, values, on_device, items, unnumbered)
        if self._riders and values:
            row.take_along(list(self._riders.values()))
            self._riders, self.has_carried_riders = {}, True
        self._pending.append(row)
        is_full = len(self._pending) > _MAX_PENDING_ROWS
        # Media has cost more than the wait, and must survive a kill once the call returns.
        is_due = bool(items) and not any(each.is_beside_capture() for each in self._pending)
        self._write_pending(wait=is_full or is_due or self._pending[0].has_failed())
        if on_device or (row.transfers and not row.is_beside_capture()):
            self._spent.clear()
        if self._pending and not self._is_draining:
            self._is_draining = True
            # Not a daemon, so that even a multiprocessing child waits for its last rows.
            threading.Thread(target=self._drain, name="skelly-drain", daemon=False).start()

    def _write(self, line: bytes, iteration: int, values: dict[str, Value]) -> None:
        self._append(line)
        if self.on_non_finite and b'{"$float"' in line:
            for name, value in values.items():
                is_non_finite = type(value) is float and not math.isfinite(value)
                if is_non_finite and name not in self._non_finite_names:
                    self._non_finite_names.add(name)
                    self._unannounced.append((name, float(value), iteration))

    def _announce(self) -> None:
        while self.on_non_finite:
            try:
                found = self._unannounced.popleft()
            except IndexError:
                return
            self.on_non_finite(*found)

    def _drain(self) -> None:
        is_draining = True
        while is_draining:
            time.sleep(_DRAIN_INTERVAL_S)
            with self._lock:
                # Once the script has ended, only waiting tells a slow device from a failed one.
                self._write_pending(wait=not threading.main_thread().is_alive())
                is_draining = self._is_draining = bool(self._pending)
            self._announce()

    def _write_pending(self, *, wait: bool) -> None:
        while self._pending and (wait or self._pending[0].is_ready()):
            row = self._pending.popleft()
            if row.transfers:
                self._spent.append(row)
            try:
                line, values = row.finished()
            except RuntimeError as error:
                self.lost_rows += 1
                warn(f"A row is lost, as its values never left the device: {error}", key="device")
            else:
                self._write(line, row.iteration, values)

    def _append(self, line: bytes) -> None:
        # Even the first line goes straight out, or a signal could leave it written and waiting.
        if not (self._backlog or self._closed):
            try:
                written = os.write(self.open(), line)
            except OSError:
                written = 0
            self._unsynced = True
            if written == len(line):
                return
            line = line[written:]
        if self._closed:
            raise self._finished()
        if time.monotonic() >= self._retry_at:
            self._write_backlog()
        if len(self._backlog) + len(line) > MAX_BACKLOG_BYTES:
            self.lost_rows += 1
            return
        self._backlog += line
        if time.monotonic() >= self._retry_at:
            self._write_backlog()

    def _finished(self) -> SkellyError:
        return SkellyError(
            f"Trial {self._trial.id} has finished. To add rows to it, use "
            "`with skelly.reopen(trial_dir):`.",
            kind="outside_trial",
        )

    def _write_backlog(self) -> None:
        try:
            while self._backlog:
                del self._backlog[: os.write(self.open(), self._backlog)]
                self._unsynced = True
        except OSError as error:
            self._retry_at = time.monotonic() + _RETRY_AFTER_S
            warn(
                f"Cannot write to {self.path}: {error.strerror}. Training goes on; up to "
                f"{MAX_BACKLOG_BYTES >> 20} MiB of rows wait in memory until writing works again.",
                key=str(self.path),
            )

    def open(self) -> int:
        """Create the journal now rather than with the first row."""
        if self._descriptor is None:
            self._descriptor = os.open(self.path, _APPEND, 0o666)
        return self._descriptor

    def flush(self, *, wait: bool, releases: bool = True) -> bool:
        """Write what is held back, optionally waiting for the device; say if that is all.

        Args:
            releases: Whether waiting also ends the rows that may yet change.
        """
        if wait and releases:
            self.release()
        with self._lock:
            self._write_pending(wait=wait)
            self._write_backlog()
            is_complete = not self._backlog and not self._pending
        self._announce()
        return is_complete

    def sync(self) -> None:
        """Force written rows onto the disk. Logging does not wait for it."""
        if self._media is not None:
            self._media.sync()
        if self._held is not None:
            self._held.sync()
        if self._unsynced and self._descriptor is not None:
            self._unsynced = False
            with contextlib.suppress(OSError):  # The next write meets the fault, and reports it.
                os.fsync(self._descriptor)

    def close(self) -> None:
        """Write what can be written, count the rest as lost, and refuse further rows."""
        self.release()
        with self._lock:
            self._write_pending(wait=True)
            self._write_backlog()
            self.lost_rows += self._backlog.count(b"\n")
            self._backlog.clear()
            self._spent.clear()
            self._riders.clear()
            self.sync()
            if self._held is not None:
                self._held.empty()
            self.abandon()
        self._announce()

    def abandon(self) -> None:
        """Let go of the file without writing, as a forked child must."""
        descriptor, self._descriptor, self._closed = self._descriptor, None, True
        if self._held is not None:
            self._held.close()
        if descriptor is not None:
            with contextlib.suppress(OSError):
                os.close(descriptor)


def _without_empty_lists(
    media: dict[str, list[MediaValue]], numbering: Numbering
) -> dict[str, list[MediaValue]]:
    for name, values in media.items():
        if not values and not numbering.has_held_media(name):
            warn(
                f"The metric {name!r} is an empty list, so nothing is logged for it. If it is no "
                "list of media, log a number, a boolean or a string."
            )
    return {name: values for name, values in media.items() if values}


def _check_size(line: bytes, values: dict[str, Value], items: Items | None) -> None:
    if len(line) > MAX_ROW_BYTES:
        everything = {**values, **(items or {})}
        largest = max(everything, key=lambda name: len(str(everything[name])))
        raise SkellyError(
            f"This row takes {len(line):,} bytes, most of all {brief(largest)}; the limit is "
            f"{MAX_ROW_BYTES:,}. Save large data with skelly.artifact().",
            kind="too_large",
        )


def _check_on_device(name: str, tensor: Any) -> None:
    """Raise now, while the caller can still be told."""
    check_one_element(name, tensor)
    if tensor.is_complex():
        metric_value(name, tensor)
    if is_capturing(tensor.device):
        raise SkellyError(
            f"The metric {name!r} has no value yet, as a graph is being captured. Log the tensor "
            "after graph.replay().",
            kind="conflict",
        )


def is_on_accelerator(value: Any) -> bool:
    """Say whether a value is a torch tensor whose reading would wait for a device."""
    if getattr(value, "is_cpu", True):  # Several times quicker than asking for the device.
        return False
    kind = getattr(getattr(value, "device", None), "type", None)
    return kind in _ASYNCHRONOUS_DEVICES and isinstance(value, sys.modules["torch"].Tensor)


class HostCopies:
    """Tensors that are being copied to the host, behind the work that computes them.

    A random number is copied after them. Finding it in the host's memory shows that they have
    arrived, with no call to the driver.
    """

    def __init__(self, tensors: Mapping[str, Any]) -> None:
        self.devices = {tensor.device for tensor in tensors.values()}
        # The copy is queued now, so a later in-place change of the tensor cannot reach it.
        self._copies = {n: t.detach().to("cpu", non_blocking=True) for n, t in tensors.items()}
        self._token = int.from_bytes(os.urandom(7), "little")
        self._arrivals, self._events = [], []
        for device in self.devices:
            torch = sys.modules["torch"]
            token = torch.full((), self._token, dtype=torch.int64, device=device)
            self._arrivals.append(token.to("cpu", non_blocking=True))
            self._events.append(getattr(torch, device.type).current_stream(device).record_event())

    def is_ready(self) -> bool:
        """Say whether `arrived` would return at once. Any thread may ask."""
        return all(arrival.item() == self._token for arrival in self._arrivals)

    def check(self) -> None:
        """Ask the driver, which raises if the tensors will never arrive."""
        for device, event in zip(self.devices, self._events, strict=True):
            if not is_capturing(device):
                event.query()

    def arrived(self) -> dict[str, Any]:
        """Wait for the copies and return them."""
        if not self.is_ready():
            for event in self._events:
                event.synchronize()
        return self._copies


class Rider:
    """Values that join a later row.

    Args:
        tensors: What they are made of, on any devices.
        read: Turns copies of those on the host into numbers and media.
    """

    def __init__(
        self,
        tensors: Mapping[str, Any],
        read: Callable[[Mapping[str, Any]], tuple[dict[str, Value], Items]],
    ) -> None:
        self._at_hand = {name: t for name, t in tensors.items() if not is_on_accelerator(t)}
        self.transfer = HostCopies({n: t for n, t in tensors.items() if n not in self._at_hand})
        self._read = read

    def values(self) -> tuple[dict[str, Value], Items]:
        """Wait for the device, and return the numbers and the media."""
        return self._read(self._at_hand | self.transfer.arrived())


class PendingRow:
    """A row that waits for a device, or behind one that does.

    Attributes:
        transfers: All that it waits for.
    """

    def __init__(
        self,
        iteration: int,
        logged_at: float,
        values: dict[str, Value],
        tensors: dict[str, Any],
        items: Items | None,
        unnumbered: bool,
    ) -> None:
        self.iteration, self._logged_at, self._unnumbered = iteration, logged_at, unnumbered
        self._values, self._items = values, items
        self.transfers = self._own = [HostCopies(tensors)] if tensors else []
        self._riders: list[Rider] = []

    def take_along(self, riders: list[Rider]) -> None:
        """Add their values, under the names that the row does not have."""
        self._riders = riders
        self.transfers = self._own + [each.transfer for each in riders if each.transfer.devices]

    def is_ready(self) -> bool:
        """Say whether `finished` would return at once. Any thread may ask."""
        return all(map(HostCopies.is_ready, self.transfers))

    def is_beside_capture(self) -> bool:
        """Say whether waiting for it would break a graph that is being captured."""
        return any(is_capturing(device) for each in self.transfers for device in each.devices)

    def has_failed(self) -> bool:
        """Ask the driver, if the row is overdue, whether it will never be ready."""
        try:
            if time.time() - self._logged_at > _OVERDUE_S and not self.is_ready():
                for transfer in self.transfers:
                    transfer.check()
        except RuntimeError:  # finished() says how.
            return True
        return False

    def finished(self) -> tuple[bytes, dict[str, Value]]:
        """Wait for the copies; return the row's line, and the values that the script gave."""
        own = self._values
        for transfer in self._own:
            own = own | {n: metric_value(n, copy) for n, copy in transfer.arrived().items()}
        line = self._line(own, self._items)
        if self._riders:
            values, items = dict(own), dict(self._items or {})
            taken = {*values, *items}
            for numbers, media in map(Rider.values, self._riders):
                values |= {name: each for name, each in numbers.items() if name not in taken}
                items |= {name: each for name, each in media.items() if name not in taken}
            if len(longer := self._line(values, items)) <= MAX_ROW_BYTES:
                return longer, own
            warn(
                f"What watch_gradients adds to a row is past the limit of {MAX_ROW_BYTES:,} bytes, "
                "and is left out. Watch a part of the model."
            )
        return line, own

    def _line(self, values: dict[str, Value], items: Items | None) -> bytes:
        return encode_row(self.iteration, self._logged_at, values, self._unnumbered, items)


def is_capturing(device: Any) -> bool:
    """Say whether a graph is being captured on a device, so that nothing may be read from it."""
    backend: Any = getattr(sys.modules["torch"], device.type, None)
    return hasattr(backend, "is_current_stream_capturing") and backend.is_current_stream_capturing()


def merged(values: object, named: dict[str, Any]) -> dict[str, Any]:
    """Return the values that `metric()` was given as a dict and as keywords."""
    if not isinstance(values, Mapping):
        raise SkellyError(
            f"metric() takes a dict or keywords, not {brief(values)}. For example: "
            "metric(loss=0.5, iteration=3) or metric({'train/loss': 0.5})."
        )
    for name in named.keys() & values.keys():
        raise given_twice(name)
    return {**values, **named}


def given_twice(name: str) -> SkellyError:
    """Return the error for a name that one call has twice."""
    return SkellyError(
        f"The metric {name!r} is given twice in one call. Rename one, or log two rows.",
        kind="conflict",
    )
