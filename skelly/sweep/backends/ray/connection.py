"""Joining a Ray cluster, or starting one that contacts nothing outside this machine."""

from __future__ import annotations

import contextlib
import logging
import os
import signal
import site
import socket
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from skelly.base.extras import require
from skelly.errors import SkellyError, UsageError

_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
_CONNECT_TIMEOUT_S = 10
_CLIENT_PORT = 10001


@contextlib.contextmanager
def _variables(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextlib.contextmanager
def local_settings(home: Path) -> Iterator[None]:
    """Keep a cluster that is imported and started in the block on loopback, and silent.

    Ray asks the clouds' metadata servers about the machine, whatever its telemetry setting,
    unless its home folder holds a cluster config. So it gets `home`, an empty folder.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    private = {"HOME": str(home), "PYTHONUSERBASE": site.getuserbase()}
    with _variables({**_QUIET, **private, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}):
        yield


@contextlib.contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """Yield the `ray` module, connected to the cluster at `address` or else to a new one."""
    with contextlib.ExitStack() as stack:
        options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
        if address is None:
            home = stack.enter_context(tempfile.TemporaryDirectory(prefix="skelly-ray-home-"))
            settings = local_settings(Path(home))
            # Declaring no TPU skips a detection that asks Google's metadata server.
            options |= {"include_dashboard": False, "resources": {"TPU": 0}}
        else:
            _check_reachable(address)
            settings = _variables(_QUIET)
        with settings, _keeping_sigterm():
            ray = require("ray", purpose="--backend ray")
            stack.callback(ray.shutdown)
            try:
                ray.init(address=address or "local", **options)
            except (ImportError, OSError, RuntimeError, ValueError) as error:
                goal = f"join the Ray cluster at {address!r}" if address else "start Ray"
                raise SkellyError(f"Cannot {goal}: {error}", kind="external") from None
        yield ray


@contextlib.contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """Undo Ray's takeover of SIGTERM, on which the driver has trials to stop."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


def _check_reachable(address: str) -> None:
    """Fail in seconds where Ray would retry for minutes."""
    if address == "auto":
        return
    try:
        url = urlsplit(address if "://" in address else f"//{address}")
        port = url.port or (_CLIENT_PORT if url.scheme else None)
        if url.scheme not in ("", "ray") or not url.hostname or port is None:
            raise ValueError(address)
        socket.create_connection((url.hostname, port), _CONNECT_TIMEOUT_S).close()
    except ValueError:
        raise UsageError(
            f"{address!r}, from --ray_address or $RAY_ADDRESS, is no Ray address. "
            "Give HOST:PORT, ray://HOST:PORT or auto."
        ) from None
    except OSError as error:
        raise SkellyError(
            f"No Ray cluster answers at {address!r} ({error.strerror or error}). Check the address "
            "with `ray status`, or leave out --ray_address and $RAY_ADDRESS to start a local one.",
            kind="external",
        ) from None
