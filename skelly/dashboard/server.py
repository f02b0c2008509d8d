"""The dashboard's server. It only reads, and only from inside the project."""

from __future__ import annotations

import ipaddress
import secrets
import socket
from collections.abc import Callable, Collection

import orjson
import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, Response
from starlette.routing import Route

from skelly.base import files
from skelly.dashboard import data
from skelly.dashboard.confinement import confined, is_own, own_trials
from skelly.dashboard.guard import Guard
from skelly.dashboard.page import build_page
from skelly.dashboard.parts import ANSWERS
from skelly.dashboard.query import Query
from skelly.errors import SkellyError
from skelly.folder.trial_dir import TrialDir
from skelly.postprocess.project import Project
from skelly.postprocess.view import View
from skelly.report.documents import Document

_PORTS = range(7535, 7555)
_INDEX_AGE_S = 0.5


class _Routes:
    """The handlers. They are not async, so Starlette runs each on a worker thread."""

    def __init__(self, project: Project) -> None:
        self._project, self._index = project.index.project, project.index
        self._index.max_age_s = _INDEX_AGE_S
        self._index.poll_in_turns()
        self._page = build_page()
        self._known: set[str] = set()
        self._cleared: dict[str, str] = {}

    def page(self, request: Request) -> Response:
        return HTMLResponse(self._page)

    def version(self, request: Request) -> Response:
        return _json({"version": View.read(self._index, lambda view: view.reader.version())})

    def answer(self, request: Request) -> Response:
        if (answer := ANSWERS.get(request.path_params["name"])) is None:
            raise HTTPException(404, "There is no such request.")
        query = Query(orjson.loads(request.query_params.get("q", "{}")))
        return _json(
            View.read(self._index, lambda whole: answer(confined(whole, self._cleared), query))
        )

    def artifact(self, request: Request) -> Response:
        folder = self._trial(request.path_params["trial"]).artifacts
        name = request.path_params["name"]
        file = files.absolute(folder / name)
        is_listed = "\0" not in name and file.is_relative_to(folder) and file.is_file()
        if not (is_listed and files.is_inside(file, self._project.path)):
            raise HTTPException(404, "There is no such artifact.")
        # As a sandboxed download, an HTML or SVG artifact never runs as part of the dashboard.
        return FileResponse(
            file,
            media_type=data.IMAGE_TYPES.get(file.suffix.lower(), "application/octet-stream"),
            filename=file.name,
            headers={"Content-Security-Policy": "sandbox; default-src 'none'"},
        )

    def _own(self, ids: list[str]) -> list[str]:
        if not self._known.issuperset(ids):
            self._known = own_trials(self._project)
        return [trial_id for trial_id in ids if trial_id in self._known]

    def _trial(self, trial_id: str) -> TrialDir:
        trial = self._project.trial(trial_id)
        if not (self._own([trial_id]) and is_own(trial, self._project)):
            raise HTTPException(404, "There is no such trial.")
        return trial


def _json(document: Document) -> Response:
    return Response(data.to_json(document), media_type="application/json")


def _explain(request: Request, error: Exception) -> Response:
    return Response(str(error).encode(errors="replace"), 400, media_type="text/plain")


def build_app(project: Project, names: Collection[str], token: str | None) -> Starlette:
    """Return the application. `names` are the host names that it answers to, beside localhost."""
    routes = _Routes(project)
    return Starlette(
        routes=[
            Route("/", routes.page),
            Route("/api/version", routes.version),
            Route("/api/{name}", routes.answer),
            Route("/files/{trial}/{name:path}", routes.artifact),
        ],
        middleware=[
            Middleware(Guard, names=names, token=token),
            Middleware(GZipMiddleware, compresslevel=1),  # It is often read through SSH.
        ],
        exception_handlers={SkellyError: _explain, OSError: _explain},
    )


def serve(
    project: Project,
    host: str,
    port: int | None,
    names: Collection[str],
    on_ready: Callable[[str], object],
) -> None:
    """Serve until interrupted. `on_ready` is given the address to open."""
    with _listen(host, port) as listener:
        bound, port = listener.getsockname()[:2]
        address = ipaddress.ip_address(bound)
        token = None if address.is_loopback else secrets.token_urlsafe(24)
        shown = socket.gethostname() if address.is_unspecified else host
        app = build_app(project, [*names, shown], token)
        shown = f"[{shown}]" if ":" in shown else shown
        on_ready(f"http://{shown}:{port}/" + (f"?token={token}" if token else ""))
        config = uvicorn.Config(app, log_level="warning", ws="none", timeout_graceful_shutdown=2)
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
