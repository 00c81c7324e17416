"""The page's server: on loopback, for whoever has its token."""

import inspect
import json
import os
import re
import secrets
import socket
import threading
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from importlib.resources import files

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from scalefme.errors import InputError, ScalefmeError
from scalefme.web.session import Session

_MOST_BYTES = 2**16
_HOSTS = ("127.0.0.1", "localhost", "[::1]")  # at any port, which a tunnel may change
_FILES = {
    "": ("index.html", "text/html"),
    "page.css": ("page.css", "text/css"),
    "page.js": ("page.js", "text/javascript"),
    "map.js": ("map.js", "text/javascript"),
}
_ACTIONS = ("state", "item", "next", "label", "skip", "undo", "rename", "audit", "listing", "map")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; "
    "frame-ancestors 'none'; base-uri 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def _refusal(request: Request, token: str) -> str | None:
    """Return why a request is refused, or None if it comes from the page."""
    headers = request.headers
    host = headers.get("host", "")
    if host not in _HOSTS and host.rpartition(":")[0] not in _HOSTS:
        return "This page is served only as 127.0.0.1 or localhost."
    if not secrets.compare_digest(request.query_params.get("token", "").encode(), token.encode()):
        return "The token is missing or wrong: open the address that scalefme printed."
    is_foreign = headers.get("origin", f"http://{host}") != f"http://{host}"
    is_cross_site = headers.get("sec-fetch-site", "same-origin") != "same-origin"
    if request.method != "GET" and (is_foreign or is_cross_site):
        return "Only the page itself may change labels."
    return None


async def _body(request: Request) -> bytes | None:
    """Return the request's body, or None if it is too long."""
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MOST_BYTES:
            return None
    return body


def _act(session: Session, action: str, body: bytes) -> Response:
    if action == "save":  # which takes long, and must not hold up labelling
        return JSONResponse({"result": session.save()})
    method = getattr(session, action)
    try:
        bound = inspect.signature(method).bind(**json.loads(body or "{}"))
    except (ValueError, TypeError, RecursionError):
        raise InputError("The request is not one that the page makes.") from None
    with session.lock:
        return JSONResponse({"result": method(*bound.args), "state": session.state()})


def _get(session: Session, name: str, token: str) -> Response:
    kind, _, row = name.partition("/")
    if name in _FILES:
        file_name, media_type = _FILES[name]
        text = (files(__package__) / "static" / file_name).read_text("utf-8")
        return Response(text.replace("{{token}}", token), media_type=media_type)
    if name == "labels.csv":
        headers = {"Content-Disposition": 'attachment; filename="all-labels.csv"'}
        return Response(session.table(), headers=headers, media_type="text/csv")
    if kind == "picture" and re.fullmatch("[0-9]{1,9}", row) and int(row) < len(session.items):
        data, form = session.items.picture(int(row))
        return Response(data, media_type=form)
    return PlainTextResponse("There is no such page.", 404)


def application(session: Session, token: str) -> Starlette:
    """Return the web application, which answers only requests that carry `token`."""

    async def answer(request: Request) -> Response:
        name = request.path_params["name"]
        refusal = _refusal(request, token)
        if refusal:
            return PlainTextResponse(refusal, 403)
        try:
            if request.method == "GET":
                return await run_in_threadpool(_get, session, name, token)
            body = await _body(request)
            if body is None:
                return PlainTextResponse(f"A request has at most {_MOST_BYTES:,} bytes.", 413)
            if request.method != "POST" or name not in (*_ACTIONS, "save"):
                return PlainTextResponse("There is no such action.", 404)
            return await run_in_threadpool(_act, session, name, body)
        except (ScalefmeError, OSError) as error:
            return PlainTextResponse(session.format_error(error), 409)

    async def guarded(request: Request) -> Response:
        response = await answer(request)
        response.headers.update(_HEADERS)
        return response

    methods = ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]
    return Starlette(routes=[Route("/{name:path}", guarded, methods=methods)])


def listen(port: int) -> socket.socket:
    """Listen on 127.0.0.1 at `port`, or at a free port if that is 0."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or answers wait for 40 ms
    return listener


def serve(
    session: Session, listener: socket.socket, echo: Callable[[str], None], browse: bool
) -> None:
    """Serve the page until Ctrl-C. `echo` gets its address, and `browse` opens a browser on it."""
    token = secrets.token_urlsafe(24)
    address = f"http://127.0.0.1:{listener.getsockname()[1]}/?token={token}"
    config = uvicorn.Config(
        application(session, token), log_level="error", lifespan="off", timeout_graceful_shutdown=1
    )
    session.refitter.start()
    echo(f"Label at {address}")
    if browse:
        threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
