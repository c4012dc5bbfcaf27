"""Puts the page and the routes behind the access checks, and serves them."""

import asyncio
import math
import signal
import socket
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from types import FrameType

import uvicorn
from fastapi import FastAPI
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route, Router, WebSocketRoute
from starlette.staticfiles import StaticFiles

from asr.audio import SAMPLE_FILE
from asr.errors import AsrError
from asr.serve.listener import Tls, is_loopback
from asr.web.access import AccessMiddleware
from asr.web.file_routes import file_routes
from asr.web.live_socket import caption
from asr.web.openai_routes import openai_routes
from asr.web.page import STATIC, mount_page
from asr.web.realtime_socket import realtime
from asr.web.refusals import refuse
from asr.web.service import Service
from asr.web.traffic import TrafficMiddleware

_LAST_SECONDS = 3  # for requests that were cut off to say so


class Server(uvicorn.Server):
    """At SIGTERM, uvicorn alone would close the port at once, and end what is running with a bare 500."""

    def __init__(self, config: uvicorn.Config, traffic: TrafficMiddleware, grace_seconds: float) -> None:
        super().__init__(config)
        self._traffic, self._grace_seconds, self._deadline = traffic, grace_seconds, math.inf

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Ctrl-C, or a second signal, gives no time."""
        self.force_exit = self.should_exit
        is_patient = sig == signal.SIGTERM and not self._traffic.is_stopping
        self._traffic.is_stopping, self._deadline = True, time.monotonic() + self._grace_seconds * is_patient

    async def on_tick(self, counter: int) -> bool:
        running = self._traffic.running
        if self._traffic.is_stopping and (not running or time.monotonic() >= self._deadline):
            self.should_exit = True
            if cancelled := [task for task in running if task.cancel()]:
                await asyncio.wait(cancelled, timeout=_LAST_SECONDS)
        return await super().on_tick(counter)


def build_server(
    service: Service, listener: socket.socket, password: str | None, tls: Tls | None = None, origins: Sequence[str] = ()
) -> Server:
    """Start it with `run([listener])`."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        await asyncio.to_thread(service.scheduler.close)

    routes = [
        Route("/metrics", lambda _: Response(service.metrics.text(), media_type=CONTENT_TYPE_LATEST)),
        *file_routes(service),
        WebSocketRoute("/lockstep/live", partial(caption, service)),
        Route("/lockstep/sample.flac", lambda _: FileResponse(SAMPLE_FILE, media_type="audio/flac")),
        Mount("/lockstep", StaticFiles(directory=STATIC)),
        WebSocketRoute("/v1/realtime", partial(realtime, service)),
        Mount("/v1", Router(openai_routes(service), redirect_slashes=False)),
    ]
    handlers = dict.fromkeys((AsrError, HTTPException, Exception), refuse)
    app = FastAPI(routes=routes, lifespan=lifespan, exception_handlers=handlers, openapi_url=None)  # type: ignore[arg-type]
    mount_page(app, service)
    certificate, key = map(str, tls) if tls else (None, None)
    is_local = is_loopback(listener.getsockname()[0])
    traffic = TrafficMiddleware(AccessMiddleware(app, service, password, is_local, origins), service.metrics)
    # Outermost, since a browser asks leave without the password, and hides a refusal that lacks these headers.
    shared = CORSMiddleware(traffic, origins, ("GET", "POST"), allow_headers=["*"], expose_headers=["*"])
    config = uvicorn.Config(
        shared if origins else traffic,
        log_level="warning",
        ws_max_size=service.limits.message_bytes,
        ws_per_message_deflate=False,
        ssl_certfile=certificate,
        ssl_keyfile=key,
        timeout_graceful_shutdown=_LAST_SECONDS,
    )
    return Server(config, traffic, service.limits.grace_seconds)
