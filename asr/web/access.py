"""What every request passes first: the host, the origin, the password and the limits."""

import asyncio
import re
import secrets
from base64 import b64decode
from collections.abc import Collection
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.responses import HTMLResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from asr.errors import Busy, OverLimit
from asr.page import page
from asr.serve.listener import is_loopback
from asr.web.refusals import refusal
from asr.web.service import Service

# The page needs none of Gradio's routes for uploads, files or proxies, so they stay shut.
_OPEN_PATHS = re.compile(
    r"/(|config|theme\.css|favicon\.ico|manifest\.json|gradio_api/info)|/(assets|static|svelte)/.*"
)
_OWN_PATHS = ("/lockstep/", "/v1/", "/metrics")
_KEY_PROTOCOL = "openai-insecure-api-key."
_WRONG_PASSWORD_PAGE = page(
    "Lockstep", '<p>The password is missing or wrong. <a href="">Try again</a>, with any user name.</p>'
)
_FORM_OVERHEAD_BYTES = 1 << 16  # the rest of a form, beside a file that is just at the limit
_WRONG_PASSWORD_DELAY = 0.5  # seconds, to slow guessing
_HEADERS = {
    "Content-Security-Policy": "default-src 'self' 'unsafe-inline' 'unsafe-eval' blob: data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}


class AccessMiddleware:
    def __init__(
        self, app: ASGIApp, service: Service, password: str | None, is_local: bool, origins: Collection[str]
    ) -> None:
        self._app, self._service, self._password, self._is_local = app, service, password, is_local
        self._origins = origins
        # Some browsers leave the password off a WebSocket, so it earns a cookie. Servers on one host share cookies.
        self._cookie, self._session_token = f"lockstep-{secrets.token_hex(4)}", secrets.token_urlsafe()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        refused = await self._check(HTTPConnection(scope))
        if scope["type"] == "websocket":
            return await (send({"type": "websocket.close"}) if refused else self._app(scope, receive, send))
        with ExitStack() as stack:
            scope["exits"] = stack  # what a route leaves here is undone when its response ends, or is cut off
            try:
                if not refused:
                    if scope["method"] == "POST":
                        stack.enter_context(self._service.place("requests"))
                    return await self._app(scope, self._limited(receive), self._with_headers(scope, send))
            except ClientDisconnect:
                return
            except Busy as error:
                refused = refusal(429, str(error))
            await refused(scope, receive, send)

    async def _check(self, request: HTTPConnection) -> Response | None:
        host, origin, path = request.headers.get("host", ""), request.headers.get("origin"), request.scope["path"]
        try:
            host_name, origin_host = urlsplit(f"//{host}").hostname or "", urlsplit(origin or f"//{host}").netloc
        except ValueError:
            return refusal(400, "the request's host or origin is not an address")
        # Another site can point its own name at this machine. With a password it would gain nothing.
        if self._is_local and not self._password and not is_loopback(host_name):
            return refusal(403, "this server answers only as localhost; behind a proxy, give it a password")
        if origin_host.lower() != host.lower() and origin not in self._origins:
            return refusal(403, "requests from other sites are refused, unless --allow-origin names them")
        if self._password and not self._is_authorised(request, self._password):
            await asyncio.sleep(_WRONG_PASSWORD_DELAY * bool(_credentials(request)))
            refused = refusal(401, "the password is missing or wrong; give it as the API key, or with any user name")
            challenge = {"WWW-Authenticate": refused.headers["WWW-Authenticate"]}
            return HTMLResponse(_WRONG_PASSWORD_PAGE, 401, challenge) if path == "/" else refused
        if not path.startswith(_OWN_PATHS) and not (
            request.scope.get("method") in ("GET", "HEAD") and _OPEN_PATHS.fullmatch(path)
        ):
            return refusal(404, "no such route")
        length = request.headers.get("content-length", "")
        return refusal(413, self._too_large) if length.isdecimal() and int(length) > self._max_bytes else None

    def _is_authorised(self, request: HTTPConnection, password: str) -> bool:
        scheme, _, given = _credentials(request).partition(" ")
        if not scheme:
            return secrets.compare_digest(request.cookies.get(self._cookie, "").encode(), self._session_token.encode())
        with suppress(ValueError):
            secret = b64decode(given).partition(b":")[2] if scheme.lower() == "basic" else given.encode("latin-1")
            return secrets.compare_digest(secret, password.encode())
        return False

    @property
    def _max_bytes(self) -> int:
        return (self._service.limits.upload_megabytes << 20) + _FORM_OVERHEAD_BYTES

    @property
    def _too_large(self) -> str:
        return f"the upload is larger than the limit of {self._service.limits.upload_megabytes} MB"

    def _limited(self, receive: Receive) -> Receive:
        received, is_arriving = 0, True

        async def limited() -> Message:
            nonlocal received, is_arriving
            try:
                async with asyncio.timeout(self._service.limits.idle_seconds if is_arriving else None):
                    message = await receive()
            except TimeoutError as error:
                raise HTTPException(408, "the upload stalled") from error
            received, is_arriving = received + len(message.get("body", b"")), message.get("more_body", False)
            if received > self._max_bytes:
                raise OverLimit(self._too_large)
            return message

        return limited

    def _with_headers(self, scope: Scope, send: Send) -> Send:
        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                if self._password and scope["path"] == "/":
                    secure = "; Secure" * (scope["scheme"] == "https")
                    headers.append(
                        "Set-Cookie", f"{self._cookie}={self._session_token}; HttpOnly; SameSite=Strict{secure}"
                    )
            await send(message)

        return sending


def _credentials(request: HTTPConnection) -> str:
    """A page cannot give a WebSocket a header, so OpenAI's client sends its key as a subprotocol."""
    keys = [each for each in request.scope.get("subprotocols", ()) if each.startswith(_KEY_PROTOCOL)]
    return f"Bearer {keys[0].removeprefix(_KEY_PROTOCOL)}" if keys else request.headers.get("authorization", "")
