"""The routes."""

import base64
import hashlib
import multiprocessing
import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse

import echowell
from echowell import checks
from echowell.errors import EchowellError
from echowell.runtime import unpacking
from echowell.serve import messages
from echowell.serve.batching import Batcher, QueueFullError
from echowell.serve.guard import Guard, refusal
from echowell.serve.pasted import read_csv
from echowell.serve.services import SERVICES, Service

TOKEN_VARIABLE = "ECHOWELL_TOKEN"
REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": messages.Refusal, "description": meaning}
    for status, meaning in [
        (401, "The token is missing or wrong."),
        (413, "The body is too large."),
        (422, "A field cannot be used."),
        (503, "The queue is full. Try again."),
    ]
}


def create_app(model: Any, *, max_body: int = 1_000_000, max_queue: int = 256) -> FastAPI:
    """The ASGI application that `echowell serve` runs. It is returned with its model warm.

    Args:
        model: A fitted estimator, or the path of a saved one.
        max_body: The most bytes in a request. A larger one gets a 413.
        max_queue: The most requests that may wait for the model. One more gets a 503.

    If the environment has `ECHOWELL_TOKEN`, requests must send that as a bearer token.
    """
    model = echowell.load(model) if isinstance(model, str | os.PathLike) else model
    if type(model).__name__ not in SERVICES:
        raise checks.refuse("model", model, "one of echowell's estimators, or the path of a saved one")
    limits = {
        "max_body": checks.whole("max_body", max_body),
        "max_queue": checks.whole("max_queue", max_queue),
    }
    service, batcher, token = (
        SERVICES[type(model).__name__](model),
        Batcher(max_queue),
        os.getenv(TOKEN_VARIABLE),
    )
    service.warm_up()
    facts = model.describe() | service.reads | limits

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        if multiprocessing.parent_process():  # Uvicorn's workers end by a signal, which skips `atexit`.
            unpacking.remove_all()

    # FastAPI's pages of documentation load their scripts from elsewhere.
    app = FastAPI(
        title="echowell", version=echowell.__version__, docs_url=None, redoc_url=None, lifespan=lifespan
    )
    app.add_middleware(Guard, token=token, max_body=max_body)
    for kind in RequestValidationError, EchowellError, QueueFullError:
        app.add_exception_handler(kind, _refused)
    _add_model_routes(app, service, batcher)
    _add_page(app)

    @app.get("/info", response_model=dict[str, Any])
    async def info() -> Response:
        """The model's settings, held-out figures and inputs, and the server's limits."""
        return _json(facts)

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answers once the model is warm, even while it is busy. It needs no token."""
        return {"status": "ok"}

    if token:
        app.openapi()["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        app.openapi()["security"] = [{"token": []}]
    return app


def _add_model_routes(app: FastAPI, service: Service, batcher: Batcher) -> None:
    @app.post("/predict", response_model=messages.Answer, responses=REFUSALS)
    async def predict(body: service.request) -> Response:  # type: ignore[name-defined]
        """The model's answer for each text or series."""
        return _json(await batcher.answer(service.answers, body, service.size(body)))

    if service.field == "sequences":

        @app.post("/table", response_model=messages.Table, responses=REFUSALS)
        async def table(body: messages.Csv) -> Response:
            """The model's columns of a CSV file, read as the command line reads them."""
            return _json(await batcher.answer(lambda _: [read_csv(body.csv, service.reads)], None))


def _add_page(app: FastAPI) -> None:
    page = files("echowell.serve").joinpath("page.html").read_text(encoding="utf-8")
    (script,) = re.findall(r"<script>(.*)</script>", page, re.DOTALL)
    checksum = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; script-src 'sha256-{checksum}'; style-src 'unsafe-inline'; connect-src 'self'"
    )

    @app.get("/", include_in_schema=False)
    async def show() -> Response:
        return HTMLResponse(page, headers={"Content-Security-Policy": f"{policy}; img-src data:"})


def _json(content: Any) -> Response:
    """Far quicker than FastAPI's own encoding, and it takes arrays."""
    return Response(
        msgspec.json.encode(content, enc_hook=lambda array: array.tolist()), media_type="application/json"
    )


async def _refused(_: Request, error: Exception) -> Response:
    if isinstance(error, QueueFullError):
        return refusal(503, "too many requests are waiting: try again", {"Retry-After": "1"})
    if not isinstance(error, RequestValidationError):
        return refusal(422, str(error))
    faults = []
    for fault in error.errors()[:3]:
        field, *places = fault["loc"][1:] or [None]
        if not isinstance(field, str):
            return refusal(
                422, "body: send one JSON object, with the header 'Content-Type: application/json'"
            )
        faults.append(
            field + "".join(f"[{place}]" for place in places if isinstance(place, int)) + f": {fault['msg']}"
        )
    return refusal(422, "; ".join(faults))
