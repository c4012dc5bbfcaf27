"""The WebSocket of OpenAI's realtime protocol. A bad event gets an error, and the session goes on."""

import asyncio
import json
import logging
from base64 import b64decode
from collections import deque
from contextlib import suppress
from functools import partial
from typing import Any

from starlette.websockets import WebSocket, WebSocketDisconnect

from asr.errors import AsrError, Busy, OverLimit, UsageError
from asr.serve.limits import Limits
from asr.web.realtime_turns import RealtimeTurns, new_id
from asr.web.refusals import UNEXPECTED
from asr.web.service import BadField, Service

_APPEND = "input_audio_buffer.append"
_WAITING_BYTES_A_SECOND = 2 * 48_000  # of the backlog that is allowed
_EVENT_BYTES = 1000  # that each counts for beside its audio, so that their number has a limit too
_JOINED_BYTES = 1 << 19


class _Inbox:
    """Reads events as they come, however slow the decoding is: a socket that is not read misses its pings."""

    def __init__(self, socket: WebSocket, limits: Limits) -> None:
        self._socket, self._limits = socket, limits
        self._events, self._bytes, self._arrived = deque[tuple[dict[str, Any], int]](), 0, asyncio.Event()

    async def fill(self) -> None:
        while (message := await self._socket.receive())["type"] != "websocket.disconnect":
            event = _parsed(text := message.get("text") or "")
            size = _EVENT_BYTES + (len(event["audio"]) if _has_audio(event) else len(text))
            self._events.append((event, size))
            self._bytes += size
            self._arrived.set()
            if self._bytes > self._limits.backlog_seconds * _WAITING_BYTES_A_SECOND:
                raise OverLimit("too much audio waits to be decoded; send it more slowly, or choose a smaller model")

    async def take(self) -> dict[str, Any]:
        """Audio that has piled up comes as one event, so a slow machine takes larger steps."""
        try:
            while not self._events:
                self._arrived.clear()
                await asyncio.wait_for(self._arrived.wait(), self._limits.session_idle_seconds)
        except TimeoutError:
            raise OverLimit(f"no event arrived for {self._limits.session_idle_seconds:g} s") from None
        event = self._pop()
        while (
            _has_audio(event)
            and len(event["audio"]) < _JOINED_BYTES
            and self._events
            and _has_audio(self._events[0][0])
        ):
            event["audio"] += self._pop()["audio"]
        return event

    def _pop(self) -> dict[str, Any]:
        event, size = self._events.popleft()
        self._bytes -= size
        return event


async def realtime(service: Service, socket: WebSocket) -> None:
    await socket.accept("realtime" if "realtime" in socket.scope["subprotocols"] else None)
    with suppress(WebSocketDisconnect, asyncio.CancelledError):
        try:
            with service.place("streams"):
                inbox = _Inbox(socket, service.limits)
                tasks = [asyncio.create_task(each) for each in (inbox.fill(), _serve(service, socket, inbox))]
                try:
                    return await next(asyncio.as_completed(tasks))
                finally:
                    for each in tasks:
                        each.cancel()
        except AsrError as error:
            await _refuse(socket, error)
        except WebSocketDisconnect:
            raise
        except Exception:
            logging.getLogger("asr").exception("a realtime session failed")
            await _refuse(socket, AsrError(UNEXPECTED))
        await socket.close()


async def _serve(service: Service, socket: WebSocket, inbox: _Inbox) -> None:
    turns = RealtimeTurns(service, partial(_send, socket), socket.query_params.get("model"))
    await turns.describe("session.created")
    while turns.seconds <= 3600 * service.limits.hours:
        event = await inbox.take()
        try:
            await _handle(turns, event)
        except UsageError as error:
            await _refuse(socket, error, event.get("event_id"))
    await turns.commit()
    raise OverLimit(f"the session reached the limit of {service.limits.hours:g} hours")


async def _handle(turns: RealtimeTurns, event: dict[str, Any]) -> None:
    match event.get("type"):
        case "session.update":
            await turns.update(event.get("session"))
        case "input_audio_buffer.append":
            if not _has_audio(event):
                raise BadField("audio", "audio must be text in Base64")
            await turns.append(bytes(event["audio"]))
        case "input_audio_buffer.commit":
            await turns.commit()
        case "input_audio_buffer.clear":
            await turns.clear()
        case str(kind):
            raise BadField("type", f"this server only transcribes, and takes no event {kind[:80]!r}")
        case _:
            raise BadField("type", "each message must be a JSON object with a type")


def _parsed(text: str) -> dict[str, Any]:
    """With its audio as bytes. What is wrong with it is said when its turn comes."""
    event = None
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        event = json.loads(text)
        if isinstance(event, dict) and event.get("type") == _APPEND:
            event["audio"] = bytearray(b64decode(event["audio"], validate=True))
    return event if isinstance(event, dict) else {}


def _has_audio(event: dict[str, Any]) -> bool:
    return isinstance(event.get("audio"), bytearray)


async def _send(socket: WebSocket, kind: str, **fields: Any) -> None:
    try:
        await socket.send_text(json.dumps({"type": kind, "event_id": new_id("event"), **fields}))
    except RuntimeError as error:  # from a socket that has just closed
        raise WebSocketDisconnect from error


async def _refuse(socket: WebSocket, error: AsrError, event_id: Any = None) -> None:
    is_busy, is_clients = isinstance(error, Busy), isinstance(error, UsageError | OverLimit)
    kind = "rate_limit_error" if is_busy else "invalid_request_error" if is_clients else "server_error"
    code = "rate_limit_exceeded" if is_busy else getattr(error, "code", "invalid_value" if is_clients else None)
    fields = {"type": kind, "code": code, "message": str(error), "param": getattr(error, "name", None)}
    await _send(socket, "error", error=fields | {"event_id": event_id if isinstance(event_id, str) else None})
