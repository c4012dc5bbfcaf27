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
_HUNG_UP = 499  # nginx's status for a client that left before the answer began
_LOGGED_CHARACTERS = 100


class TrafficMiddleware:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics
        self.running, self.is_stopping = set[asyncio.Task](), False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        began, status, task = time.monotonic(), 0, asyncio.current_task()
        assert task

        async def sending(message: Message) -> None:
            nonlocal status
            status = status or message.get("status") or _STATUSES[message["type"]]
            await send(message)

        self.running.add(task)
        try:
            with suppress(asyncio.CancelledError):  # its time to finish ran out
                if not self.is_stopping:
                    app = JSONResponse({"status": "ok"}) if scope["path"] == "/health" else self._app
                    return await app(scope, receive, sending)
            if not status:
                await refusal(503, _STOPPING)(scope, receive, sending)
        finally:
            self.running.remove(task)
            self._record(scope, status or _HUNG_UP, time.monotonic() - began)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        """Neither the query nor the body, which may hold a visitor's words."""
        is_route = _ROUTES.fullmatch(path := scope["path"])
        self._metrics.count_request(path if is_route else "other", status, seconds)
        if is_route or path == "/" or status >= 400:  # the page's own files would be a hundred lines for a visit
            now, client = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), (scope.get("client") or "-")[0]
            request = f"{scope.get('method', 'GET')} {quote(path)[:_LOGGED_CHARACTERS]}"
            logger.info("%s %s %s %d %.3f s", now, quote(client, ":"), request, status, seconds)
