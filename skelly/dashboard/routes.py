"""The dashboard's addresses: those of one project, or of each in a folder under `p/NAME/`."""

from __future__ import annotations

import hashlib
import logging
import os
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from skelly.base.text import storable
from skelly.dashboard import downloads
from skelly.dashboard.data import to_json
from skelly.dashboard.edits import EDITS
from skelly.dashboard.guard import Access, Guard
from skelly.dashboard.live import LiveProject
from skelly.dashboard.pacing import Pacer
from skelly.dashboard.page import build_page, front_end_id
from skelly.dashboard.parts import ANSWERS
from skelly.dashboard.query import Query
from skelly.dashboard.shelf import Shelf
from skelly.errors import SkellyError
from skelly.postprocess.project import Project
from skelly.report.documents import Document

_MAX_QUERY_BYTES = 4_000_000
_LISTING_AGE_S = 10
# A page asks again after a 5xx, and takes the rest as final until the project changes.
_STATUS_OF_KIND = {"no_trial": 404, "no_project": 500, "io": 500, "busy": 500}

_S = TypeVar("_S", bound="_Site")


class _Site:
    """What the pages of one project, or of the list of projects, have in common."""

    def __init__(self, path: Path, root: Path, access: Access) -> None:
        self.about: Document = {
            "project": storable(path.name),
            "folder": None if path == root else storable(root.name),
            "is_editable": access.edit_token is not None,
            "server": _digest(root),
            "id": _digest(path, front_end_id(), access.edit_token is not None, type(self)),
        }

    def refusal(self, request: Request) -> Response | None:
        """Turn away a page that another server sent, so that it never mixes the two's answers."""
        if request.query_params.get("id", self.about["id"]) == self.about["id"]:
            return None
        return PlainTextResponse(
            f"skelly ui was started again, and this address now serves {self.about['project']}.",
            409,
        )

    async def page(self, request: Request) -> Response:
        return HTMLResponse(build_page(self.about))


class _ProjectSite(_Site):
    def __init__(self, project: Project, root: Path, access: Access) -> None:
        super().__init__(project.path, root, access)
        self._live, self._access = LiveProject(project), access
        self._pacer = Pacer(self._live)

    async def page(self, request: Request) -> Response:
        self._pacer.look_at_all()
        return await super().page(request)

    async def version(self, request: Request) -> Response:
        return _version(request, await self._pacer.version())

    async def answer(self, request: Request) -> Response:
        if (answer := ANSWERS.get(request.path_params["name"])) is None:
            return PlainTextResponse("There is no such request.", 404)
        query = await _query(request)
        return _json(
            await self._pacer.run(
                lambda: to_json(self._live.answer(answer, query)), request.is_disconnected
            )
        )

    async def edit(self, request: Request) -> Response:
        if refusal := self._access.refusal_to_edit(request):
            return PlainTextResponse(refusal, 403)
        if (edit := EDITS.get(request.path_params["name"])) is None:
            return PlainTextResponse("There is no such edit.", 404)
        outcome = await run_in_threadpool(edit, self._live, await _query(request))
        self._pacer.expire()
        return _json(to_json(outcome))

    async def artifact(self, request: Request) -> Response:
        trial, name = request.path_params["trial"], request.path_params["name"]
        return await run_in_threadpool(lambda: downloads.artifact(self._live.trial(trial), name))

    async def media(self, request: Request) -> Response:
        trial, name = request.path_params["trial"], request.path_params["name"]
        return await run_in_threadpool(lambda: downloads.media_file(self._live.trial(trial), name))


class _ShelfSite(_Site):
    def __init__(self, shelf: Shelf, access: Access) -> None:
        super().__init__(shelf.path, shelf.path, access)
        self.about["lists_projects"] = True
        self._shelf, self._access = shelf, access
        self._opened: dict[str, _ProjectSite] = {}

    async def version(self, request: Request) -> Response:
        return _version(request, str(int(time.monotonic() // _LISTING_AGE_S)))

    async def projects(self, request: Request) -> Response:
        return _json(to_json(await run_in_threadpool(self._shelf.listing)))

    def open(self, request: Request) -> _ProjectSite:
        name = request.path_params["project"]
        if not self._shelf.holds(name):
            raise HTTPException(404, f"There is no project {name!r} in this folder.")
        if name not in self._opened:
            project = Project(self._shelf.path / name)
            self._opened[name] = _ProjectSite(project, self._shelf.path, self._access)
        return self._opened[name]


def build_app(served: Project | Shelf, access: Access) -> Starlette:
    """Return the application."""
    if isinstance(served, Project):
        site = _ProjectSite(served, served.path, access)
        routes = _project_routes("", lambda _: site)
    else:
        shelf = _ShelfSite(served, access)
        routes = [
            _route("/", lambda _: shelf, _ShelfSite.page),
            _route("/api/version", lambda _: shelf, _ShelfSite.version),
            _route("/api/projects", lambda _: shelf, _ShelfSite.projects),
            *_project_routes("/p/{project}", shelf.open),
        ]
    return Starlette(routes=routes, middleware=[Middleware(Guard, access=access)])


def _project_routes(prefix: str, find: Callable[[Request], _ProjectSite]) -> list[Route]:
    site = _ProjectSite
    return [
        _route(prefix + "/", find, site.page),
        _route(prefix + "/api/version", find, site.version),
        _route(prefix + "/api/{name}", find, site.answer, methods=["GET", "POST"]),
        _route(prefix + "/edit/{name}", find, site.edit, methods=["POST"]),
        _route(prefix + "/files/{trial}/{name:path}", find, site.artifact, compresses=False),
        _route(prefix + "/media/{trial}/{name}", find, site.media, compresses=False),
    ]


def _route(
    path: str,
    find: Callable[[Request], _S],
    handle: Callable[[_S, Request], Awaitable[Response]],
    *,
    methods: list[str] | None = None,
    compresses: bool = True,
) -> Route:
    async def respond(request: Request) -> Response:
        try:
            site = find(request)
            return site.refusal(request) or await handle(site, request)
        except SkellyError as error:
            return PlainTextResponse(storable(str(error)), _STATUS_OF_KIND.get(error.kind, 400))
        except HTTPException as error:
            return PlainTextResponse(storable(error.detail), error.status_code)
        except OSError as error:
            return PlainTextResponse(storable(f"Cannot read the project: {error}"), 500)
        except ClientDisconnect:
            return Response(status_code=400)
        except Exception as error:  # The page shows it in the part that asked, and goes on.
            logging.getLogger("uvicorn.error").exception("%r failed.", request.url.path)
            fault = f"This is a fault in skelly: {error!r:.300}. Its terminal has the traceback."
            return PlainTextResponse(storable(fault), 500)

    # A dashboard is often read through SSH.
    middleware = [Middleware(GZipMiddleware, compresslevel=1)] if compresses else []
    return Route(path, respond, methods=methods, middleware=middleware)


async def _query(request: Request) -> Query:
    """Read a query from the address, or from the body if it is too long for one."""
    if request.method != "POST":
        return Query.parse(request.query_params.get("q", "{}"))
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MAX_QUERY_BYTES:
            raise SkellyError(
                f"A request may hold at most {_MAX_QUERY_BYTES:,} bytes.", kind="too_large"
            )
    return Query.parse(bytes(body))


def _version(request: Request, version: str | None) -> Response:
    if version is not None and version == request.query_params.get("since"):
        return Response(status_code=204)
    return _json(to_json({"version": version}))


def _json(text: bytes) -> Response:
    return Response(text, media_type="application/json")


def _digest(*facts: object) -> str:
    return hashlib.sha256(os.fsencode(repr(facts))).hexdigest()[:10]
