"""The routes, and their OpenAPI description."""

import json
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from anyio import CapacityLimiter, to_thread
from fastapi import Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.security import HTTPBearer
from starlette.requests import ClientDisconnect

import eigenlens
from eigenlens._machine import count_jobs
from eigenlens._messages import InputError
from eigenlens.web._guard import Guard
from eigenlens.web._schema import (
    Changed,
    Enrolment,
    ModelInfo,
    Parameters,
    Prediction,
    Question,
    Removal,
)
from eigenlens.web._service import NO_FILE, DoubtError, Service

MAX_UPLOAD = 32 << 20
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


class _AsciiJSON(JSONResponse):
    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode()  # a file name need not be valid Unicode


async def _upload(request: Request) -> bytes:
    """The body, held in memory only. A form parser would spool large ones to disk."""
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise HTTPException(415, "Send the image file itself as the body, not a form.")
    data = bytearray()
    declared = int(request.headers.get("content-length", 0))
    if declared <= MAX_UPLOAD:
        async for chunk in request.stream():
            data += chunk
            if len(data) > MAX_UPLOAD:
                break
    if max(declared, len(data)) > MAX_UPLOAD:
        raise HTTPException(413, "An image may have at most 32 MiB.")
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


def create_app(service: Service, token: str | None = None) -> FastAPI:
    # FastAPI's own documentation pages load scripts from outside.
    app = FastAPI(
        title="eigenlens",
        version=eigenlens.__version__,
        docs_url=None,
        redoc_url=None,
        default_response_class=_AsciiJSON,
        dependencies=[
            Depends(_refuse_repeats),
            *[Depends(HTTPBearer(auto_error=False))] * bool(token),
        ],
    )
    app.add_middleware(Guard, token=token)
    # The limits bound memory, and let an edit proceed however many predictions wait.
    predicting, editing = CapacityLimiter(count_jobs()), CapacityLimiter(1)

    async def run(limiter: CapacityLimiter, work: Callable[..., Any], *arguments: Any) -> Any:
        return await to_thread.run_sync(partial(work, *arguments), limiter=limiter)

    @app.exception_handler(InputError)
    async def explain(_: Request, error: InputError) -> JSONResponse:
        return _AsciiJSON({"detail": str(error)}, 400)

    @app.exception_handler(RequestValidationError)
    async def explain_parameters(_: Request, error: RequestValidationError) -> JSONResponse:
        return _AsciiJSON({"detail": " ".join(map(_in_words, error.errors()))}, 422)

    @app.exception_handler(DoubtError)
    async def ask(_: Request, error: DoubtError) -> JSONResponse:
        return _AsciiJSON({"detail": "Nothing was saved.", "warnings": error.args}, 409)

    @app.exception_handler(ClientDisconnect)
    async def drop_upload(_: Request, error: ClientDisconnect) -> Response:
        return Response(None, 400)  # nobody is left to read it

    @app.get("/api/model", response_model=ModelInfo)
    async def describe_model(
        request: Request, response: Response, _: Annotated[Parameters, Query()]
    ) -> Any:
        """The recipe, the labels and the names of their photos. It honours If-None-Match."""
        tag = response.headers["ETag"] = f'"{(revision := service.revision())}"'
        if _matches(request, "if-none-match", revision):
            return Response(None, 304, {"ETag": tag})
        return await run(predicting, service.describe) | {"etag": tag}

    sparse: dict[str, Any] = {"response_model_exclude_unset": True}

    @app.post("/api/predict", response_model=Prediction, openapi_extra=_IMAGE_BODY, **sparse)
    async def predict(request: Request, asked: Annotated[Question, Query()]) -> Any:
        """Answer for each face in an image. The image is not kept."""
        return await run(predicting, service.predict, await _upload(request), asked)

    @app.post("/api/people", response_model=Changed, openapi_extra=_IMAGE_BODY, **sparse)
    async def enrol(request: Request, asked: Annotated[Enrolment, Query()]) -> Any:
        """Enrol one face of an image under a label, and save the model. It honours If-Match."""
        check = partial(_check_preconditions, request, "saved")
        return await run(editing, service.enrol, await _upload(request), asked, check)

    @app.delete("/api/people", response_model=Changed, **sparse)
    async def remove(request: Request, asked: Annotated[Removal, Query()]) -> Any:
        """Remove a label, or one of its photos, and save the model. It honours If-Match."""
        check = partial(_check_preconditions, request, "removed")
        return await run(editing, service.remove, asked, check)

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
