"""The dashboard's server. It shows and changes nothing outside the folder that it is given."""

from __future__ import annotations

import importlib
import ipaddress
import secrets
import socket
import sys
from collections.abc import Callable, Collection
from urllib.parse import urlencode

import uvicorn

from skelly.dashboard.guard import Access
from skelly.dashboard.routes import build_app
from skelly.dashboard.shelf import Shelf
from skelly.errors import SkellyError
from skelly.postprocess.project import Project

_PORTS = range(7535, 7555)
_SWITCH_INTERVAL_S = 0.0005


def serve(
    served: Project | Shelf,
    host: str,
    port: int | None,
    names: Collection[str],
    on_ready: Callable[[str], object],
    *,
    is_editable: bool = False,
) -> None:
    """Serve until interrupted. `on_ready` is given the address to open."""
    with _listen(host, port) as listener:
        bound, port = listener.getsockname()[:2]
        address = ipaddress.ip_address(bound)
        shown = socket.gethostname() if address.is_unspecified else host
        access = Access(
            names,
            own_name=shown,
            token=None if address.is_loopback else secrets.token_urlsafe(24),
            edit_token=secrets.token_urlsafe(24) if is_editable else None,
        )
        config = uvicorn.Config(
            build_app(served, access),
            log_level="warning",
            ws="none",
            lifespan="off",
            server_header=False,
            timeout_graceful_shutdown=2,
        )
        # SQLite gives up the GIL for each row, and beside a slow answer would wait 5 ms for it.
        sys.setswitchinterval(_SWITCH_INTERVAL_S)
        # The first verdict would load it, and hold up the first charts for half a second.
        importlib.import_module("scipy.special")
        tokens = {"token": access.token, "edit": access.edit_token}
        query = urlencode({key: token for key, token in tokens.items() if token})
        shown = f"[{shown}]" if ":" in shown else shown
        on_ready(f"http://{shown}:{port}/" + (query and f"?{query}"))
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for candidate in _PORTS if port is None else [port]:
        try:
            return socket.create_server((host, candidate), family=family)
        except (OSError, TypeError) as error:
            cause = getattr(error, "strerror", None) or str(error)
    raise SkellyError(
        f"Cannot listen on {host}, port {candidate}: {cause.partition(' (while')[0]}. Choose "
        "another with --host or --port.",
        kind="io",
    )
