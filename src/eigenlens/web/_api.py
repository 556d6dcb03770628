"""The routes, and their OpenAPI description."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from anyio import CapacityLimiter, to_thread
from fastapi import Depends, FastAPI, HTTPException, Query, Request
from fastapi.responses import FileResponse, JSONResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel, Field

import eigenlens
from eigenlens._errors import InputError
from eigenlens._parallel import count_jobs
from eigenlens.web._guard import Guard
from eigenlens.web._service import Service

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
Label = Annotated[str, Query(min_length=1, max_length=200)]


class Candidate(BaseModel):
    label: str | int | float
    score: float
    photo: str | None = Field(None, description="The closest enrolled photo of this label.")


class Answer(BaseModel):
    label: str | int | float | None = Field(description="Null for a stranger or no face.")
    candidates: list[Candidate]
    threshold: float | None = Field(None, description="The least score that is named.")
    box: list[int] | None = Field(None, description="x, y, width and height in the upright photo.")
    reason: str | None = Field(None, description="Why there is no label.")
    evidence: str | None = Field(None, description="A PNG data URL, if it was asked for.")


class Prediction(BaseModel):
    answers: list[Answer]


class Enrolled(BaseModel):
    label: str | int | float
    photos: list[str]


class ModelInfo(BaseModel):
    name: str
    recipe: str | None
    score: str = Field(description="What the scores are.")
    editable: bool
    labels: list[Enrolled]


class Changed(BaseModel):
    photos: int = Field(description="How many were added or removed.")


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


def create_app(service: Service, token: str | None = None) -> FastAPI:
    # FastAPI's own documentation pages load scripts from outside.
    app = FastAPI(
        title="eigenlens",
        version=eigenlens.__version__,
        docs_url=None,
        redoc_url=None,
        default_response_class=_AsciiJSON,
        dependencies=[Depends(HTTPBearer(auto_error=False))] if token else [],
    )
    app.add_middleware(Guard, token=token)
    # The limits bound memory, and let an edit proceed however many predictions wait.
    predicting, editing = CapacityLimiter(count_jobs()), CapacityLimiter(1)

    async def run(limiter: CapacityLimiter, work: Callable[..., Any], *arguments: Any) -> Any:
        return await to_thread.run_sync(partial(work, *arguments), limiter=limiter)

    @app.exception_handler(InputError)
    async def explain(_: Request, error: InputError) -> JSONResponse:
        return _AsciiJSON({"detail": str(error)}, 400)

    @app.get("/api/model", response_model=ModelInfo)
    async def describe_model() -> Any:
        """The recipe, the labels and the names of their photos."""
        return await run(predicting, service.describe)

    @app.post(
        "/api/predict",
        response_model=Prediction,
        response_model_exclude_unset=True,
        openapi_extra=_IMAGE_BODY,
    )
    async def predict(
        request: Request, top: Annotated[int, Query(ge=1)] = 3, evidence: bool = False
    ) -> Any:
        """Answer for each face in an image. The image is not kept."""
        return await run(predicting, service.predict, await _upload(request), top, evidence)

    @app.post("/api/people", response_model=Changed, openapi_extra=_IMAGE_BODY)
    async def enrol(request: Request, label: Label, name: Label = "upload") -> Any:
        """Enrol an image's main face under a label, and save the model."""
        return await run(editing, service.enrol, label, await _upload(request), name)

    @app.delete("/api/people", response_model=Changed)
    async def remove(label: str, photo: str | None = None) -> Any:
        """Remove a label, or one of its photos, and save the model."""
        return await run(editing, service.remove, label, photo)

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
