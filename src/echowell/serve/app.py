"""The HTTP side: the routes, and the guard that checks each request's token or origin, and its size."""

import asyncio
import base64
import hashlib
import logging
import multiprocessing
import os
import re
import secrets
import traceback
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict
from importlib.resources import files
from typing import Annotated, Any

import msgspec
from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from echowell import EchowellError, __version__, limit_work, load
from echowell.console import remove_temporary_files
from echowell.serve import services

MOST_EXPANSION = 10  # A compressed file may unpack to this many times the largest body.
LARGE_BODY = 20_000  # Larger requests have a queue and a thread of their own, and so hold up no small one.
CAUSES = {401: "Wrong token", 413: "Too large a body", 422: "Unusable input", 503: "Full queue: try again"}
REFUSALS: Any = {status: {"description": why} for status, why in CAUSES.items()}
OR_CSV: Any = {200: {"content": {"text/csv": {}}}}
FILE_BODY = {"requestBody": {"required": True, "content": {"application/octet-stream": {}}}}
POLICY = "default-src 'none'; script-src '{}'; style-src 'unsafe-inline'; connect-src 'self'; img-src data:"
TOKEN_VARIABLE = "ECHOWELL_TOKEN"
# The page holds nothing of the model, and asks for the token itself.
OPEN_PATHS = ("/", "/health")
BODY_SECONDS = 30
LOOPBACK = re.compile(r"(localhost|127(\.\d+){3}|\[::1\])(:\d+)?|::1", re.IGNORECASE)

log = logging.getLogger("echowell.serve")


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
    if not (hasattr(model, "answer") and hasattr(model, "fit")):
        raise EchowellError("model must be one of echowell's estimators, or the path of a saved one")
    limits = {"max_body": max_body, "max_queue": max_queue, "max_text": max_text}
    for name, limit in limits.items():
        if not isinstance(limit, int) or limit < 1:
            raise EchowellError(f"{name} must be a whole number of at least 1; got {limit!r}")
    token, service = server_token(), services.Service(model)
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
    usual = {"forecast": services.MOST_FORECAST, "explained": services.MOST_EXPLAINED}
    limited = limit_work(unpacked=MOST_EXPANSION * max_body, text=max_text, **usual)
    _add_model_routes(app, service, max_queue, limited)

    @app.get("/", include_in_schema=False)
    async def show() -> Response:
        return Response(page, headers={"Content-Security-Policy": policy}, media_type="text/html")

    @app.get("/info", response_model=services.Json)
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


def _add_model_routes(app: FastAPI, service: services.Service, max_queue: int, limited: Any) -> None:
    small, large = services.Batcher(max_queue), services.Batcher(max_queue)
    asked = services.query(service.model.answer_options(), name=(str, "the file"), view=(bool, False))
    settings = services.query({})

    @app.post("/predict", responses=REFUSALS)
    async def predict(request: Request, body: service.request) -> Response:  # type: ignore[name-defined]
        """The model's answer for each text or series."""
        size, options = service.size(body), service.options(body)
        batcher = large if len(await request.body()) > LARGE_BODY else small
        return _response(await batcher.answer(limited(service.predict), body, size, options))

    @app.post("/answer", responses=REFUSALS | OR_CSV, openapi_extra=FILE_BODY)
    async def answer(request: Request, query: Annotated[asked, Query()]) -> Response:  # type: ignore[valid-type]
        """What the command line prints for the file in the body, as CSV or as columns, rows and notes."""
        body, as_csv = await request.body(), "text/csv" in request.headers.get("accept", "").lower()
        batcher = large if len(body) > LARGE_BODY or b"\0" in body else small  # Binary files are packed.
        return _response(await batcher.alone(limited(service.answer), body, as_csv, **dict(query)))

    async def table(body: services.Csv, query: Annotated[settings, Query()]) -> Response:  # type: ignore[valid-type]
        """The model's columns of a CSV file, read as the command line reads them."""
        return _response(await large.alone(service.table, body.csv, **dict(query)))

    if service.field == "sequences":
        app.post("/table", responses=REFUSALS)(table)


def _response(content: services.Json | str) -> Response:
    """CSV or JSON. This is far quicker than FastAPI's own encoding, and it takes arrays."""
    if isinstance(content, str):
        return Response(content.encode(errors="replace"), media_type="text/csv")
    encoded = msgspec.json.encode(content, enc_hook=lambda own: getattr(own, "tolist", own.__str__)())
    return Response(encoded, media_type="application/json")


async def _refused(_: Request, error: Any) -> Response:
    if isinstance(error, EchowellError):
        return refusal(422, error.spelt(services.spell))
    faults = []
    for fault in error.errors()[:3]:
        field, *places = fault["loc"][1:] or [None]
        if not isinstance(field, str):
            return refusal(422, "body: send one JSON object, with 'Content-Type: application/json'")
        index = "".join(f"[{place}]" for place in places if isinstance(place, int))
        faults.append(f"{field}{index}: {fault['msg']}")
    return refusal(422, "; ".join(faults))


def refusal(status: int, detail: str, headers: dict[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"detail": detail.encode(errors="replace").decode()}, status, headers)


def server_token() -> str | None:
    if (token := os.getenv(TOKEN_VARIABLE)) is not None and not token.strip():
        raise EchowellError(f"{TOKEN_VARIABLE} is empty: set it to a secret, or unset it")
    return token


def _is_local(scope: Scope) -> bool:
    """Whether the request is from this machine, and not from another site's page in a browser on it."""
    headers, (address, port) = Headers(scope=scope), scope.get("server") or ("", None)
    host = headers.get("host", "localhost")
    is_own_page = headers.get("origin") in (None, f"http://{host}", f"https://{host}")
    return bool(is_own_page and LOOPBACK.fullmatch(host) and (port is None or LOOPBACK.fullmatch(address)))


class Guard:
    def __init__(self, app: ASGIApp, token: str | None, max_body: int) -> None:
        self.app, self.token, self.max_body = app, token, max_body

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        body = self._denial(scope) or await self._body(scope, receive)
        if not isinstance(body, bytes):
            return await body(scope, receive, send)
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        try:
            await self.app(scope, receive_again, send)
        except Exception as error:  # Its message may quote the request, so the server must not log it.
            log.error("%s at\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
            await refusal(500, "the server failed: its log says where")(scope, receive, send)

    def _denial(self, scope: Scope) -> JSONResponse | None:
        """The refusal of a request that lacks the token or, if there is none, that is not local."""
        if not self.token:
            detail = f"without {TOKEN_VARIABLE}, the server answers only localhost, and no other site's page"
            return None if _is_local(scope) else refusal(403, detail)
        scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
        # Clients send a letter beyond ASCII in UTF-8, as curl does, or in Latin-1, as Python does.
        spellings, token = (given.encode("latin-1"), given.encode()), os.fsencode(self.token)
        is_right = scheme.lower() == "bearer" and any(secrets.compare_digest(own, token) for own in spellings)
        if is_right or scope["path"].removeprefix(scope.get("root_path", "")) in OPEN_PATHS:
            return None
        detail = "send the server's token in the header 'Authorization: Bearer TOKEN'"
        return refusal(401, detail, {"WWW-Authenticate": "Bearer"})

    async def _body(self, scope: Scope, receive: Receive) -> bytes | JSONResponse:
        """The whole body, or the refusal of one that is too large or too slow."""
        body, more = bytearray(), True
        announced = int(Headers(scope=scope).get("content-length", 0))
        try:
            async with asyncio.timeout(BODY_SECONDS):
                while more and max(announced, len(body)) <= self.max_body:
                    message = await receive()
                    body += message.get("body", b"")
                    more = message.get("more_body", False)
        except TimeoutError:
            return refusal(408, f"body: it did not arrive within {BODY_SECONDS} s", {"Connection": "close"})
        if max(announced, len(body)) > self.max_body:
            return refusal(413, f"body: the limit is {self.max_body:,} bytes; send less, or raise --max-body")
        return bytes(body)
