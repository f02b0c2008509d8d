"""Who may talk to the dashboard, and who may change anything through it."""

from __future__ import annotations

import hmac
import ipaddress
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
}
_NO_CONTENT = 204


@dataclass(frozen=True)
class Access:
    """What a server asks of its callers.

    Attributes:
        names: Further host names that it answers to, such as a proxy's.
        own_name: The host of the address that it printed.
        token: What every request needs, beyond loopback.
        edit_token: What an edit needs as well. It is never a cookie, which a browser would also
            send to other users' servers on this machine. With None, nothing can be edited.
    """

    names: Collection[str] = ()
    own_name: str = "localhost"
    token: str | None = None
    edit_token: str | None = None

    def knows(self, host: str) -> bool:
        """Refuse other names for this server, by which a web page could reach it."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            if name in ("localhost", self.own_name.lower()) or self._is_named(name):
                return True
            # An address cannot be rebound, but on loopback no other one leads here.
            return ipaddress.ip_address(name).is_loopback or bool(self.token)
        except ValueError:
            return False

    def refusal_to_edit(self, request: Request) -> str | None:
        """Say why a request may not change anything, or return None if it may."""
        if self.edit_token is None:
            return "This dashboard is read-only. Start it with `skelly ui --edit` to edit."
        if not self._is_own_origin(request.headers.get("origin", ""), request.headers["host"]):
            return (
                "Only the dashboard's own page may edit. Behind a proxy, start it with "
                "--allow_host NAME."
            )
        if not _matches(request.headers.get("x-skelly-edit", ""), self.edit_token):
            return "To edit, open the address that `skelly ui --edit` printed when it last started."
        return None

    def _is_own_origin(self, origin: str, host: str) -> bool:
        try:
            parts = urlsplit(origin)
        except ValueError:
            return False
        # A proxy may put its own Host in place of the browser's.
        is_proxied = not host.lower().startswith(f"{parts.hostname}:")
        return parts.netloc.lower() == host.lower() or (
            is_proxied and self._is_named(parts.hostname or "")
        )

    def _is_named(self, name: str) -> bool:
        return name in map(str.lower, self.names)


class Guard:
    """Lets through only the requests that `Access` allows to read."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access
        # Cookies ignore ports, so two dashboards on one machine need two names.
        digest = hmac.digest((access.token or "").encode(), b"name", "sha256")
        self._cookie = f"skelly-{digest.hex()[:8]}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, token = Request(scope), self._access.token
        in_address, app, cookie = request.query_params.get("token"), self._app, None
        if not self._access.knows(request.headers.get("host", "")):
            app = PlainTextResponse(
                "This dashboard does not answer to that name. Start it with --allow_host NAME.", 400
            )
        elif token and not _matches(in_address or request.cookies.get(self._cookie, ""), token):
            app = PlainTextResponse(
                "Open the address that `skelly ui` printed, with its token.", 403
            )
        elif token and in_address:
            cookie = f"{self._cookie}={token}; HttpOnly; Path=/; SameSite=strict"

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.setdefault("Cache-Control", "no-cache")
                if message["status"] != _NO_CONTENT:  # An idle poll has nothing to protect.
                    headers.update(_HEADERS)
                if cookie:
                    headers.append("Set-Cookie", cookie)
            await send(message)

        await app(scope, receive, send_with_headers)


def _matches(given: str, token: str) -> bool:
    return hmac.compare_digest(given.encode(), token.encode())
