"""What every request passes first: the token or its origin, and the limits on its body."""

import asyncio
import logging
import os
import re
import secrets
import traceback

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from echowell import EchowellError

TOKEN_VARIABLE = "ECHOWELL_TOKEN"
# The page holds nothing of the model, and asks for the token itself.
OPEN_PATHS = ("/", "/health")
BODY_SECONDS = 30
LOOPBACK = re.compile(r"(localhost|127(\.\d+){3}|\[::1\])(:\d+)?|::1", re.IGNORECASE)

log = logging.getLogger("echowell.serve")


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
        if not (self.token or _is_local(scope)):
            detail = f"without {TOKEN_VARIABLE}, the server answers only localhost, and no other site's page"
            return await refusal(403, detail)(scope, receive, send)
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        if not (path in OPEN_PATHS or self._is_authorised(Headers(scope=scope))):
            detail = "send the server's token in the header 'Authorization: Bearer TOKEN'"
            return await refusal(401, detail, {"WWW-Authenticate": "Bearer"})(scope, receive, send)
        body = await self._body(scope, receive)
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

    def _is_authorised(self, headers: Headers) -> bool:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        # Clients send a letter beyond ASCII in UTF-8, as curl does, or in Latin-1, as Python does.
        spellings, token = (given.encode("latin-1"), given.encode()), os.fsencode(self.token or "")
        matches = any(secrets.compare_digest(each, token) for each in spellings)
        return not token or (scheme.lower() == "bearer" and matches)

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
