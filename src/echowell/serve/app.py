"""The routes."""

import base64
import hashlib
import multiprocessing
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict
from importlib.resources import files
from typing import Annotated, Any

import msgspec
from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError

from echowell import EchowellError, __version__, limit_work, load
from echowell.console import remove_temporary_files
from echowell.serve import messages
from echowell.serve.batching import Batcher
from echowell.serve.guard import Guard, refusal, server_token
from echowell.serve.services import Service

MOST_EXPANSION = 10  # A compressed file may unpack to this many times the largest body.
LARGE_BODY = 20_000  # Larger requests have a queue and a thread of their own, and so hold up no small one.
CAUSES = {401: "Wrong token", 413: "Too large a body", 422: "Unusable input", 503: "Full queue: try again"}
REFUSALS: Any = {status: {"model": messages.Refusal, "description": why} for status, why in CAUSES.items()}
FILE_BODY = {"requestBody": {"required": True, "content": {"application/octet-stream": {}}}}
POLICY = "default-src 'none'; script-src '{}'; style-src 'unsafe-inline'; connect-src 'self'; img-src data:"


def create_app(
    model: Any, *, max_body: int = 1_000_000, max_queue: int = 256, max_text: int = 20_000
) -> FastAPI:
    """The ASGI application that `echowell serve` runs. It is returned with its model warm.

    Args:
        model: A fitted estimator, or the path of a saved one.
        max_body: The most bytes in a request. A larger one gets a 413.
        max_queue: The most small requests that may wait, and the most large ones. One more gets a 503.
        max_text: The most characters in one text. A longer one gets a 422.

    If the environment has `ECHOWELL_TOKEN`, requests must send that as a bearer token. Otherwise only
    requests to localhost are answered, and none from another site's page.
    """
    model = load(model, allow_stream=False) if isinstance(model, str | os.PathLike) else model
    if not (hasattr(model, "answer") and hasattr(model, "describe")):
        raise EchowellError("model must be one of echowell's estimators, or the path of a saved one")
    limits = {"max_body": max_body, "max_queue": max_queue, "max_text": max_text}
    for name, limit in limits.items():
        if not isinstance(limit, int) or limit < 1:
            raise EchowellError(f"{name} must be a whole number of at least 1; got {limit!r}")
    token, service = server_token(), Service(model)
    service.warm_up()
    schema = {name: value for name, value in asdict(model.schema_).items() if name != "checksums"}
    facts = model.describe() | service.reads | limits | {"schema": schema}
    page = files("echowell.serve").joinpath("page.html").read_text(encoding="utf-8")
    script = page.partition("<script>")[2].partition("</script>")[0]
    policy = POLICY.format("sha256-" + base64.b64encode(hashlib.sha256(script.encode()).digest()).decode())

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        if multiprocessing.parent_process():  # Uvicorn's workers end by a signal, which skips `atexit`.
            remove_temporary_files()

    # FastAPI's pages of documentation load their scripts from elsewhere.
    app = FastAPI(title="echowell", version=__version__, docs_url=None, redoc_url=None, lifespan=lifespan)
    app.add_middleware(Guard, token=token, max_body=max_body)
    for kind in RequestValidationError, EchowellError:
        app.add_exception_handler(kind, _refused)
    usual = {"forecast": messages.MOST_FORECAST, "explained": messages.MOST_EXPLAINED}
    limited = limit_work(unpacked=MOST_EXPANSION * max_body, text=max_text, **usual)
    _add_model_routes(app, service, max_queue, limited)

    @app.get("/", include_in_schema=False)
    async def show() -> Response:
        return Response(page, headers={"Content-Security-Policy": policy}, media_type="text/html")

    @app.get("/info", response_model=messages.Json)
    async def info() -> Response:
        """The model's settings, held-out figures and schema, and the server's limits."""
        return _response(facts)

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answers once the model is warm, even while it is busy. It needs no token."""
        return {"status": "ok"}

    if token:
        app.openapi()["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        app.openapi()["security"] = [{"token": []}]
    return app


def _add_model_routes(app: FastAPI, service: Service, max_queue: int, limited: Any) -> None:
    small, large = Batcher(max_queue), Batcher(max_queue)
    asked = messages.query(service.model.answer_options(), name=(str, "the file"), view=(bool, False))
    settings, either = messages.query({}), {200: {"model": messages.FileAnswer, "content": {"text/csv": {}}}}

    @app.post("/predict", response_model=messages.Answer, responses=REFUSALS)
    async def predict(request: Request, body: service.request) -> Response:  # type: ignore[name-defined]
        """The model's answer for each text or series."""
        size, options = service.size(body), service.options(body)
        batcher = large if len(await request.body()) > LARGE_BODY else small
        return _response(await batcher.answer(limited(service.predict), body, size, options))

    @app.post("/answer", responses=REFUSALS | either, openapi_extra=FILE_BODY)
    async def answer(request: Request, query: Annotated[asked, Query()]) -> Response:  # type: ignore[valid-type]
        """The table that the command line prints for the file in the body. Its flags are the parameters."""
        body, as_csv = await request.body(), "text/csv" in request.headers.get("accept", "").lower()
        batcher = large if len(body) > LARGE_BODY or b"\0" in body else small  # Binary files are packed.
        return _response(await batcher.alone(limited(service.answer), body, as_csv, **dict(query)))

    async def table(body: messages.Csv, query: Annotated[settings, Query()]) -> Response:  # type: ignore[valid-type]
        """The model's columns of a CSV file, read as the command line reads them."""
        return _response(await large.alone(service.table, body.csv, **dict(query)))

    if service.field == "sequences":
        app.post("/table", response_model=messages.Table, responses=REFUSALS)(table)


def _response(content: messages.Json | str) -> Response:
    """CSV or JSON. This is far quicker than FastAPI's own encoding, and it takes arrays."""
    if isinstance(content, str):
        return Response(content.encode(errors="replace"), media_type="text/csv")
    encoded = msgspec.json.encode(content, enc_hook=lambda own: getattr(own, "tolist", own.__str__)())
    return Response(encoded, media_type="application/json")


async def _refused(_: Request, error: Any) -> Response:
    if isinstance(error, EchowellError):
        return refusal(422, error.spelt(messages.spell))
    faults = []
    for fault in error.errors()[:3]:
        field, *places = fault["loc"][1:] or [None]
        if not isinstance(field, str):
            return refusal(422, "body: send one JSON object, with 'Content-Type: application/json'")
        index = "".join(f"[{place}]" for place in places if isinstance(place, int))
        faults.append(f"{field}{index}: {fault['msg']}")
    return refusal(422, "; ".join(faults))
