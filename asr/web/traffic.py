"""What an operator sees of the requests, and how they end when the server stops."""

import asyncio
import logging
import re
import time
from contextlib import suppress
from urllib.parse import quote

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from asr.serve.metrics import Metrics
from asr.web.refusals import refusal

logger = logging.getLogger("asr")

_STOPPING = "the server is stopping; try again in a moment"
# These name a metric's series, so a visitor must not be able to make more.
_ROUTES = re.compile(
    r"/(health|metrics|v1/(audio/(transcriptions|translations)|models|realtime)"
    r"|lockstep/(transcribe|retime|speakers|picture|playable|download|models|live))"
)
_STATUSES = {"websocket.accept": 101, "websocket.close": 403}  # of a socket's first message
_HUNG_UP = 499  # nginx's status for a client that left before the end of its answer
_LOGGED_CHARACTERS = 100


class _Exchange:
    """Watches a request's messages, since the status that begins a long answer does not say how it ended."""

    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive, self._send = receive, send
        self.status, self._is_over, self._has_left = 0, False, False

    async def receive(self) -> Message:
        message = await self._receive()
        self._has_left |= message["type"] == "http.disconnect" and not self._is_over
        return message

    async def send(self, message: Message) -> None:
        self.status = self.status or message.get("status") or _STATUSES[message["type"]]
        self._is_over = message["type"] != "http.response.start" and not message.get("more_body")
        await self._send(message)

    def outcome(self, failure: int | None) -> int:
        if self._has_left or not self.status:
            return _HUNG_UP
        return (failure or (200 if self._is_over else 500)) if self.status == 200 else self.status


class TrafficMiddleware:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics
        self.running, self.is_stopping = set[asyncio.Task](), False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        began, exchange, task = time.monotonic(), _Exchange(receive, send), asyncio.current_task()
        assert task
        self.running.add(task)
        try:
            with suppress(asyncio.CancelledError):  # its time to finish ran out
                if not self.is_stopping:
                    app = JSONResponse({"status": "ok"}) if scope["path"] == "/health" else self._app
                    return await app(scope, exchange.receive, exchange.send)
            scope["failure"] = 503
            if not exchange.status:
                await refusal(503, _STOPPING)(scope, exchange.receive, exchange.send)
        finally:
            self.running.remove(task)
            self._record(scope, exchange.outcome(scope.get("failure")), time.monotonic() - began)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        """Neither the query nor the body, which may hold a visitor's words."""
        is_route = _ROUTES.fullmatch(path := scope["path"])
        self._metrics.count_request(path if is_route else "other", status, seconds)
        if is_route or path == "/" or status >= 400:  # the page's own files would be a hundred lines for a visit
            now, client = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), (scope.get("client") or "-")[0]
            request = f"{scope.get('method', 'GET')} {quote(path)[:_LOGGED_CHARACTERS]}"
            logger.info("%s %s %s %d %.3f s", now, quote(client, ":"), request, status, seconds)
