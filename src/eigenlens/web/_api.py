"""The HTTP server: which requests it lets in, its routes, and the port that it listens on."""

import ipaddress
import json
import os
import re
import secrets
import socket
import sys
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlencode, urlsplit

import uvicorn
from anyio import CapacityLimiter, to_thread
from fastapi import Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.security import HTTPBearer
from pydantic import ValidationError
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

import eigenlens
from eigenlens._machine import count_jobs
from eigenlens._messages import InputError, SettingError, option
from eigenlens.web import _schema as schema
from eigenlens.web._service import NO_FILE, ConfirmationNeededError, Service, find_strays

MAX_UPLOAD = 32 << 20
_CONNECTIONS = list(Path("/proc/net").glob("tcp*"))
_STATIC = Path(__file__).with_name("static")
# Python's own table of types comes from the registry on Windows, where .js can be text/plain.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_IMAGE_BODY = {
    "requestBody": {
        "required": True,
        "description": "The image file itself, up to 32 MiB.",
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    }
}
_FACES_BODY = {
    "requestBody": {"content": {"application/json": {"schema": schema.Faces.model_json_schema()}}}
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data: blob:; frame-ancestors 'none'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def _is_loopback(authority: str) -> bool:
    """Whether a host, written as in a URL and perhaps with a port, can only be this machine."""
    try:
        host = urlsplit(f"//{authority}").hostname
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def _is_own_client(scope: Scope) -> bool:
    """Whether this user or root made a loopback connection. Only Linux says who did."""
    if sys.platform != "linux":
        return True
    ports = [f"{scope[end][1]:04X}" for end in ("client", "server")]
    lines = (line for table in _CONNECTIONS for line in table.read_text().splitlines())
    rows = (line.split() for line in lines if f":{ports[0]} " in line)
    # A connection that was closed has no inode, and is listed as root's.
    owners = {row[9] != "0" and row[7] for row in rows if [row[1][-4:], row[2][-4:]] == ports}
    return bool(owners) and owners <= {"0", str(os.geteuid())}


class _Guard:
    """Refuses requests from other sites, and those without the token if there is one.

    Without a token, only loopback names are served, since another site could point its own name
    at this machine. With one, that site could not know it. Other users can reach loopback too.
    """

    def __init__(self, app: ASGIApp, token: str | None, owner_only: bool) -> None:
        self.app, self.token, self.owner_only = app, token, owner_only
        self._admitted: deque[object] = deque(maxlen=16)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if not self.token and not _is_loopback(host):
            return 403, "This server answers only to localhost."
        if headers.get("origin", f"http://{host}") not in (f"http://{host}", f"https://{host}"):
            return 403, "Requests from other sites are refused."
        if not scope["path"].startswith("/api/"):
            return None  # the page itself holds nothing private, and must load to ask for the token
        if headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
            return 403, "Requests from other sites are refused."
        offered = headers.get("authorization", "").encode()
        if self.token and not secrets.compare_digest(offered, f"Bearer {self.token}".encode()):
            advice = "Open the address that 'eigenlens serve' printed."
            return 401, f"The token is missing or wrong. {advice}"
        # Asking takes milliseconds. The requests of one connection share one `client` object.
        if self.owner_only and not any(scope["client"] is own for own in self._admitted):
            if not _is_own_client(scope):
                return 403, "Without a token, only the user who started this server may use it."
            self._admitted.append(scope["client"])
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = scope["type"] == "http" and self._refusal(scope)
        app = JSONResponse({"detail": refusal[1]}, refusal[0]) if refusal else self.app
        await app(scope, receive, send_with_headers)


class _AsciiJSON(JSONResponse):
    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode()  # a file name need not be valid Unicode


async def _upload(request: Request) -> bytes:
    """The body, held in memory only. A form parser would spool large ones to disk."""
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise HTTPException(415, "Send the image file itself as the body, not a form.")
    data, too_large = bytearray(), HTTPException(413, "An image may have at most 32 MiB.")
    if int(request.headers.get("content-length", 0)) > MAX_UPLOAD:
        raise too_large
    async for chunk in request.stream():
        data += chunk
        if len(data) > MAX_UPLOAD:
            raise too_large
    return bytes(data)


def _refuse_repeats(request: Request) -> None:
    for name in request.query_params:
        if len(request.query_params.getlist(name)) > 1:
            raise HTTPException(422, f"The parameter {name!r} is given more than once.")


def _matches(request: Request, header: str, revision: str) -> bool:
    """Whether the header has ``*`` for a saved model, or a tag of this revision.

    A proxy that compresses makes ``"x"`` into ``W/"x"`` (nginx) or ``"x-gzip"`` (Apache). Those
    still mean the same model, so they count even for If-Match, where RFC 9110 would refuse them.
    """
    text = ",".join(request.headers.getlist(header))
    return revision != NO_FILE if text == "*" else revision in re.findall(r"\w+", text)


def _check_preconditions(request: Request, undone: str, revision: str) -> None:
    is_stale = "if-match" in request.headers and not _matches(request, "if-match", revision)
    if is_stale or _matches(request, "if-none-match", revision):
        raise HTTPException(412, f"Nothing was {undone}: the list has changed. Look again.")


def _in_words(fault: Any) -> str:
    complaints = {
        "extra_forbidden": "is not one that this request takes",
        "missing": "is missing",
        "string_too_short": "is empty",
        "string_pattern_mismatch": "has a control character, or only slashes",
        "string_too_long": "is too long",
    }
    complaint = complaints.get(fault["type"], f"is wrong: {fault['msg'].lower()}")
    return f"The parameter {fault['loc'][-1]!r} {complaint}."


async def _explain(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        return _AsciiJSON({"detail": " ".join(map(_in_words, error.errors()))}, 422)
    if isinstance(error, ConfirmationNeededError):
        return _AsciiJSON({"detail": "Nothing was saved.", "warnings": error.args}, 409)
    return _AsciiJSON({"detail": str(error)}, 400)


def create_app(service: Service, token: str | None = None, owner_only: bool = False) -> FastAPI:
    bearer = [Depends(HTTPBearer(auto_error=False))] if token else []
    # FastAPI's own documentation pages load scripts from outside.
    app = FastAPI(
        title="eigenlens",
        version=eigenlens.__version__,
        docs_url=None,
        redoc_url=None,
        default_response_class=_AsciiJSON,
        dependencies=[Depends(_refuse_repeats), *bearer],
    )
    for kind in InputError, RequestValidationError, ConfirmationNeededError, ClientDisconnect:
        app.add_exception_handler(kind, _explain)
    app.add_middleware(_Guard, token=token, owner_only=owner_only)
    # The limits bound memory, and let an edit proceed however many predictions wait.
    predicting = partial(to_thread.run_sync, limiter=CapacityLimiter(count_jobs()))
    editing = partial(to_thread.run_sync, limiter=CapacityLimiter(1))

    @app.get("/api/model", response_model=schema.ModelInfo)
    async def describe_model(
        request: Request, response: Response, _: Annotated[schema.Parameters, Query()]
    ) -> Any:
        """The recipe, the labels and the names of their photos. It honours If-None-Match."""
        tag = response.headers["ETag"] = f'"{(revision := service.revision())}"'
        if _matches(request, "if-none-match", revision):
            return Response(None, 304, {"ETag": tag})
        return await predicting(service.describe) | {"etag": tag}

    sparse: dict[str, Any] = {"response_model_exclude_unset": True}

    @app.post("/api/predict", response_model=schema.Prediction, openapi_extra=_IMAGE_BODY, **sparse)
    async def predict(request: Request, asked: Annotated[schema.Question, Query()]) -> Any:
        """Answer for each face in an image. The image is not kept."""
        return await predicting(service.predict, await _upload(request), asked)

    @app.post("/api/people", response_model=schema.Changed, openapi_extra=_IMAGE_BODY, **sparse)
    async def enrol(request: Request, asked: Annotated[schema.Enrolment, Query()]) -> Any:
        """Enrol one face of an image under a label, and save the model. It honours If-Match."""
        check = partial(_check_preconditions, request, "saved")
        return await editing(service.enrol, await _upload(request), asked, check)

    @app.post("/api/strays", response_model=schema.Strays, openapi_extra=_FACES_BODY)
    async def strays(request: Request, _: Annotated[schema.Parameters, Query()]) -> Any:
        """Of faces that should be one person's, find those that are unlike the most."""
        try:
            asked = schema.Faces.model_validate_json(await _upload(request))
        except ValidationError:
            raise HTTPException(422, 'Send {"embeddings": [...]}, with up to 1,000.') from None
        return await predicting(find_strays, asked)

    @app.patch("/api/people", response_model=schema.Changed, **sparse)
    async def rename(request: Request, asked: Annotated[schema.Renaming, Query()]) -> Any:
        """Give a label another name, and save the model. It honours If-Match."""
        check = partial(_check_preconditions, request, "renamed")
        return await editing(service.rename, asked, check)

    @app.delete("/api/people", response_model=schema.Changed, **sparse)
    async def remove(request: Request, asked: Annotated[schema.Removal, Query()]) -> Any:
        """Remove a label, or one of its photos, and save the model. It honours If-Match."""
        check = partial(_check_preconditions, request, "removed")
        return await editing(service.remove, asked, check)

    files = {file.name: file for file in _STATIC.iterdir() if file.suffix in _TYPES}

    @app.get("/static/{name}", include_in_schema=False)
    async def static(name: str) -> FileResponse:
        if name not in files:
            raise HTTPException(404)
        return FileResponse(files[name], media_type=_TYPES[files[name].suffix])

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return await static("index.html")

    return app


def run_server(
    service: Service, host: str, port: int, token: str | None, announce: Callable[[str], None]
) -> None:
    """Serve until interrupted. ``announce`` is given the page's address once it can be opened."""
    if token and not (token.isascii() and token.isprintable() and " " not in token):
        raise SettingError("A token may have only ASCII letters, digits and punctuation.")
    service.warm_up()
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        fault = f"Cannot listen on {host}, port {port}: {error.strerror}."
        raise InputError(f"{fault} Try another {option('port')}.") from None
    with listener:
        # Accepted sockets inherit this. Without it each small reply waits 40 ms for an ACK.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address, port = listener.getsockname()[:2]
        name = f"[{address}]" if ":" in address else address
        token = token or (None if _is_loopback(name) else secrets.token_urlsafe(24))
        name = socket.gethostname() if address in ("0.0.0.0", "::") else name
        # Browsers never send a fragment, so the token stays out of logs.
        announce(f"http://{name}:{port}/" + (f"#{urlencode({'token': token})}" if token else ""))
        app = create_app(service, token, owner_only=not token)
        # The access log would record the names of the people who are enrolled.
        config = uvicorn.Config(
            app,
            log_level="warning",
            access_log=False,
            ws="none",
            timeout_graceful_shutdown=1,
            proxy_headers=bool(token),  # they would let a client claim another's port
        )
        uvicorn.Server(config).run([listener])
