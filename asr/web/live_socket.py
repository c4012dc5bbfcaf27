"""The Live tab's WebSocket.

The page sends its settings as JSON, then chunks, then any text to stop. A chunk is its number in 32 bits and then
16-bit mono samples, all little-endian. The server sends updates, and last the language, or an error.
A model that streams with monotonic attention also gives a trace for each chunk: its spectrogram, and the latest stops.

A page that names its stream in the settings also gets a heartbeat, with the samples that were received and taken.
After a break it opens a new socket under that name, which ends the old one, and sends what has no words yet.
It begins a few seconds early, at `start`, and lists the words that it has from then on as `known`.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from starlette.websockets import WebSocket, WebSocketDisconnect

from asr.audio.recording import MAX_RATE, MIN_RATE
from asr.errors import AsrError, OverLimit, UsageError
from asr.families.model_set import TOO_SLOW
from asr.serve.answers import page_words
from asr.serve.limits import Limits
from asr.serve.picture import LivePicture
from asr.serve.seam import Seam
from asr.streaming.decoder import MAX_STEP
from asr.streaming.stream import ServedStream
from asr.transcribe.retry import joined_gaps
from asr.transcript import Gap, Word
from asr.web.service import Service, number_field, text_field

_Span = TypeVar("_Span", Word, Gap)
_BEHIND_THRESHOLD = 2.0  # seconds of undecoded audio, several of the stream's steps, before the page is told
_HEARTBEAT = 0.5  # seconds
_MAX_FEED = int(MAX_STEP)  # whole seconds fed at once; more would not make a step longer


class _AudioBuffer:
    """Buffers chunks as they come, however slow the decoding is."""

    def __init__(self, socket: WebSocket, rate: int, limits: Limits) -> None:
        self._socket, self.rate, self._limits = socket, rate, limits
        self._pcm, self._arrived = bytearray(), asyncio.Event()
        self.samples, self.has_ended, self.is_disconnected = 0, False, False
        self.error: str | None = None

    @property
    def backlog_seconds(self) -> float:
        return len(self._pcm) / 2 / self.rate

    async def fill(self) -> None:
        with suppress(WebSocketDisconnect):
            try:
                number = 0
                while (chunk := (await _next_message(self._socket, self._limits)).get("bytes")) is not None:
                    self._add(number, chunk)
                    number += 1
            except AsrError as error:
                self.error = str(error)
            self._end()
            # A socket that is not read misses its pings, and would be closed before a backlog is decoded.
            while (await self._socket.receive())["type"] != "websocket.disconnect":
                pass
        self.is_disconnected = True
        self._end()

    async def beat(self) -> None:
        with suppress(WebSocketDisconnect, RuntimeError):  # the second, from a socket that has just closed
            while True:
                await self._socket.send_json({"received": self.samples, "taken": self.samples - len(self._pcm) // 2})
                await asyncio.sleep(_HEARTBEAT)

    async def take(self) -> np.ndarray:
        """Whatever is buffered, so a slow machine takes larger steps. Empty at the end."""
        while not (self._pcm or self.has_ended):
            self._arrived.clear()
            await self._arrived.wait()
        size = 2 * self.rate * _MAX_FEED
        samples = np.frombuffer(self._pcm[:size], "<i2")
        del self._pcm[:size]
        return samples

    def _end(self) -> None:
        self.has_ended = True
        self._arrived.set()

    def _add(self, number: int, chunk: bytes) -> None:
        if len(chunk) < 4 or len(chunk) % 2 or int.from_bytes(chunk[:4], "little") != number:
            raise AsrError(f"chunk {number} of the audio is missing or damaged")
        self._pcm += chunk[4:]
        self.samples += len(chunk) // 2 - 2
        self._arrived.set()
        if self.samples > 3600 * self._limits.hours * self.rate:
            raise OverLimit(f"the stream reached the limit of {self._limits.hours:g} hours")
        if self.backlog_seconds > self._limits.backlog_seconds:
            raise OverLimit(f"decoding fell over {self._limits.backlog_seconds:g} s behind; choose a smaller model")


async def caption(service: Service, socket: WebSocket) -> None:
    await socket.accept()
    with suppress(WebSocketDisconnect):
        try:
            settings = _settings((await _next_message(socket, service.limits)).get("text"))
            async with _succeeding(service.streams, text_field(settings, "name")):
                with service.place("streams"):
                    last = await _serve(service, socket, settings)
        except asyncio.CancelledError:
            return
        except AsrError as error:
            last = {"error": str(error)}
        await socket.send_json(last)
        await socket.close()


@asynccontextmanager
async def _succeeding(streams: dict[str, asyncio.Task], name: str) -> AsyncIterator[None]:
    """A link that went silent would hold its place until it timed out, and might keep its own successor out."""
    own, earlier = asyncio.current_task(), streams.get(name)
    if name and own:
        streams[name] = own
    try:
        if earlier and earlier.cancel():
            await asyncio.wait([earlier])
        yield
    finally:
        if streams.get(name) is own:
            del streams[name]


async def _serve(service: Service, socket: WebSocket, settings: dict[str, Any]) -> dict[str, Any]:
    buffer = _AudioBuffer(socket, settings["rate"], service.limits)
    helpers = [asyncio.create_task(each()) for each in (buffer.fill, *[buffer.beat] * bool(settings.get("name")))]
    try:
        model = await service.model(text_field(settings, "model"))
        stream = await asyncio.to_thread(ServedStream, model, service.page_options(settings))
        notice = "" if model.named or model.keeps_up else TOO_SLOW
        await socket.send_json({"words": [], "tentative": "", "is_behind": False, "warnings": [], "notice": notice})
        start, seam = number_field(settings, "start"), Seam.read(text_field(settings, "known"))
        await _decode(service, socket, buffer, stream, start, seam)
    finally:
        for each in helpers:
            each.cancel()
    return {"language": stream.language, "error": buffer.error}


async def _decode(
    service: Service, socket: WebSocket, buffer: _AudioBuffer, stream: ServedStream, start: float, seam: Seam
) -> None:
    shown, is_last, picture = None, False, LivePicture(buffer.rate)
    while not is_last:
        samples = await buffer.take()
        if buffer.is_disconnected:
            raise WebSocketDisconnect
        if is_last := not len(samples):
            update = await asyncio.wrap_future(service.scheduler.live(stream.finish))
        else:
            update = await service.feed(stream, samples, buffer.rate)
        if not buffer.is_disconnected and (stops := stream.stops):
            await socket.send_json({"trace": await asyncio.to_thread(picture.extended, samples, stops)})
        has_paused = update.ends_utterance and start + stream.seconds > seam.end
        words = seam.further(_later(update.words, start), is_last or has_paused)
        state = {
            "tentative": update.tentative * seam.is_passed,
            "is_behind": max(buffer.backlog_seconds, len(samples) / buffer.rate) > _BEHIND_THRESHOLD,
            "warnings": [str(gap) for gap in _later(joined_gaps(stream.gaps), start) if gap.end > seam.end],
        }
        if not buffer.is_disconnected and (words or shown != state):
            await socket.send_json({"words": page_words(words, seam.breaks), **state})
            shown = state


def _later(spans: Sequence[_Span], seconds: float) -> list[_Span]:
    return [replace(it, start=round(it.start + seconds, 3), end=round(it.end + seconds, 3)) for it in spans]


async def _next_message(socket: WebSocket, limits: Limits) -> Any:
    try:
        async with asyncio.timeout(limits.idle_seconds):
            message = await socket.receive()
    except TimeoutError as error:
        raise AsrError(f"no audio arrived for {limits.idle_seconds:g} s") from error
    if message["type"] == "websocket.disconnect":
        raise WebSocketDisconnect
    return message


def _settings(text: str | None) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        match json.loads(text or ""):
            case {"rate": int(rate)} as settings if MIN_RATE <= rate <= MAX_RATE:
                return settings
    raise UsageError(f"the first message must be a JSON object with a rate from {MIN_RATE} to {MAX_RATE}")
