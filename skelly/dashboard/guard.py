"""Who may talk to the dashboard: a known Host header, and beyond loopback a token."""

from __future__ import annotations

import hmac
import ipaddress
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp

_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


class Guard(BaseHTTPMiddleware):
    """Refuses other names for this server, by which a web page could reach it (DNS rebinding)."""

    def __init__(self, app: ASGIApp, names: Collection[str], token: str | None) -> None:
        super().__init__(app)
        self._names = {"localhost", *(name.lower() for name in names)}
        self._token = token
        # Cookies ignore ports, so two dashboards on one machine need two names.
        self._cookie = f"skelly-{hmac.digest((token or '').encode(), b'name', 'sha256').hex()[:8]}"

    async def dispatch(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        if not self._is_known(request.headers.get("host", "")):
            refusal = (
                "This dashboard does not answer to that name. Start it with --allow_host NAME."
            )
            return PlainTextResponse(refusal, 400, _HEADERS)
        in_address = request.query_params.get("token")
        given = in_address or request.cookies.get(self._cookie, "")
        if self._token and not hmac.compare_digest(given.encode(), self._token.encode()):
            refusal = "Open the address that `skelly ui` printed, with its token."
            return PlainTextResponse(refusal, 403, _HEADERS)
        response = await call_next(request)
        response.headers.update(_HEADERS)
        if self._token and in_address:
            response.set_cookie(self._cookie, self._token, httponly=True, samesite="strict")
        return response

    def _is_known(self, header: str) -> bool:
        try:
            name = urlsplit(f"//{header}").hostname or ""
            # An address cannot be rebound, but on loopback no other one leads here.
            return (
                name in self._names or ipaddress.ip_address(name).is_loopback or bool(self._token)
            )
        except ValueError:
            return False
