"""Puts the page and the routes behind the access checks, and serves them."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

import uvicorn
from fastapi import FastAPI
from starlette.exceptions import HTTPException
from starlette.responses import FileResponse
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


def build_server(
    service: Service, listener: socket.socket, password: str | None, tls: Tls | None = None
) -> uvicorn.Server:
    """Start it with `run([listener])`."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        await asyncio.to_thread(service.scheduler.close)

    routes = [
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
    return uvicorn.Server(
        uvicorn.Config(
            AccessMiddleware(app, service, password, is_loopback(listener.getsockname()[0])),
            log_level="warning",
            ws_max_size=service.limits.message_bytes,
            ws_per_message_deflate=False,
            ssl_certfile=certificate,
            ssl_keyfile=key,
            timeout_graceful_shutdown=3,
        )
    )
