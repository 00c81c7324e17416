"""The page's server. Its own files are open to all, and the data only to those with a token."""

import inspect
import json
import mimetypes
import re
import socket
import sys
import threading
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from scalefme.engine.storage.temporary import TemporaryFolder
from scalefme.errors import InputError, ScalefmeError
from scalefme.web.access import Access
from scalefme.web.session import Session

_MOST_BYTES = 2**16
_SWITCH_SECONDS = 5e-4  # a request needs Python's lock many times, while a refit holds it
_ACTIONS = {"state", "descriptions", "item", "next", "listing", "map", "team", "save"}
_ACTIONS |= {"label", "label_many", "skip", "undo", "redo", "rename", "audit"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; "
    "frame-ancestors 'none'; base-uri 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


async def _body(request: Request) -> bytes | None:
    """Return the request's body, or None if it is too long."""
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MOST_BYTES:
            return None
    return body


def _act(session: Session, person: str, tab_name: str, action: str, body: bytes) -> Response:
    method, tab = getattr(session, action), session.tab(person, tab_name[:64])
    try:
        fields = json.loads(body or "{}")
        json.dumps(fields, ensure_ascii=False).encode()  # which refuses half a character
        bound = inspect.signature(method).bind(tab, **fields)
    except (ValueError, TypeError, RecursionError):
        raise InputError("The request is not one that the page makes.") from None
    result = None if action == "state" else method(*bound.args, **bound.kwargs)
    return JSONResponse({"result": result, "state": session.state(tab)})


def _download(session: Session, suffix: str, keep_columns: bool) -> Response:
    scratch = TemporaryFolder()
    try:
        (folder := Path(scratch.folder.url)).mkdir(parents=True, exist_ok=True)
        path = session.download(folder, suffix, keep_columns)
    except BaseException:
        scratch.remove()
        raise
    # The folder lasts only as long as something refers to it.
    return FileResponse(path, background=BackgroundTask(lambda: scratch.remove()))


def _get(session: Session, name: str, request: Request) -> Response:
    if found := re.fullmatch(r"labels\.([a-z]{1,9})", name):
        return _download(session, found[1], "columns" in request.query_params)
    found = re.fullmatch("picture/([0-9]{1,9})/([0-9]{1,4})", name)
    if found and int(found[1]) < len(session.items):
        data, form = session.items.picture(int(found[1]), int(found[2]))
        return Response(data, media_type=form)
    return PlainTextResponse("There is no such page.", 404)


def application(session: Session, access: Access) -> Starlette:
    """Return the web application."""
    own = {path.name: path.read_bytes() for path in (files(__package__) / "static").iterdir()}
    kinds = {"js": "text/javascript"}  # which some systems' own tables get wrong

    async def answer(request: Request) -> Response:
        name, is_get = request.path_params["name"] or "index.html", request.method == "GET"
        if access.is_foreign(request.headers, not is_get):
            return PlainTextResponse("Only the page itself, at its own address, is answered.", 403)
        if is_get and name in own:
            kind = kinds.get(name.rpartition(".")[2]) or mimetypes.guess_type(name)[0]
            return Response(own[name], media_type=kind)
        if (person := access.person(request.headers)) is None:
            text = "The token is missing or wrong: open the address that scalefme printed."
            return PlainTextResponse(text, 403)
        try:
            if is_get:
                return await run_in_threadpool(_get, session, name, request)
            if (body := await _body(request)) is None:
                return PlainTextResponse(f"A request has at most {_MOST_BYTES:,} bytes.", 413)
            if request.method != "POST" or name not in _ACTIONS:
                return PlainTextResponse("There is no such action.", 404)
            tab = request.headers.get("scalefme-tab", "")
            return await run_in_threadpool(_act, session, person, tab, name, body)
        except (ScalefmeError, OSError, ClientDisconnect) as error:
            return PlainTextResponse(session.format_error(error), 409)

    async def guarded(request: Request) -> Response:
        response = await answer(request)
        response.headers.update(_HEADERS)
        return response

    methods = ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]
    return Starlette(routes=[Route("/{name:path}", guarded, methods=methods)])


def serve(
    session: Session,
    access: Access,
    listener: socket.socket,
    echo: Callable[[str], None],
    browse: bool,
) -> None:
    """Serve the page until Ctrl-C. `echo` gets its addresses, and `browse` opens a lone one."""
    config = uvicorn.Config(
        application(session, access),
        log_level="error",
        access_log=False,
        lifespan="off",
        timeout_graceful_shutdown=1,
        ssl_certfile=access.certificate,
        ssl_keyfile=access.key,
    )
    sys.setswitchinterval(_SWITCH_SECONDS)
    session.refitter.start()
    addresses = access.addresses(listener.getsockname()[1])
    lines = (
        f"{name} labels at {own}" if name else f"Label at {own}" for name, own in addresses.items()
    )
    echo("\n".join(lines))
    if browse and "" in addresses:
        threading.Thread(target=webbrowser.open, args=(addresses[""],), daemon=True).start()
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
