"""One session of OpenAI's realtime protocol: from the client's events to ours. Each turn is an item."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from asr.audio import SAMPLE_RATE
from asr.errors import UsageError
from asr.serve.answers import word_logprobs
from asr.streaming.decoder import MAX_STEP
from asr.streaming.incoming import IncomingAudio, Tick
from asr.streaming.stream import ServedStream
from asr.streaming.turns import Piece, Rule, Turns
from asr.transcribe.retry import joined_gaps
from asr.transcript import Word
from asr.web.realtime_session import Session
from asr.web.service import BadField, Service

Send = Callable[..., Awaitable[None]]  # an event's type, and its fields
_TRANSCRIPTION = "conversation.item.input_audio_transcription"
_MAX_FEED = int(MAX_STEP * SAMPLE_RATE)  # so that deltas keep coming, and other streams get their steps


class EmptyBuffer(UsageError):
    code = "input_audio_buffer_commit_empty"


def new_id(kind: str) -> str:
    return f"{kind}_{secrets.token_hex(10)}"


@dataclass
class _Item:
    stream: ServedStream
    start: float  # on the session's clock
    shift: float  # from the stream's clock, which skips what is in no turn, to the session's
    first_gap: int
    id: str = field(default_factory=lambda: new_id("item"))
    words: list[Word] = field(default_factory=list)


class RealtimeTurns:
    def __init__(self, service: Service, send: Send, model: str | None) -> None:
        self._service, self._send, self._id = service, send, new_id("sess")
        self.session = Session().updated({"audio": {"input": {"transcription": {"model": model}}}})
        self._incoming, self._turns, self._committed = IncomingAudio(), Turns(), 0.0
        self._stream: ServedStream | None = None  # for the next item
        self._item: _Item | None = None
        self._previous: str | None = None

    @property
    def seconds(self) -> float:
        return self._incoming.seconds

    async def describe(self, kind: str) -> None:
        session = self.session.model_dump()
        session["audio"]["input"]["transcription"] = self.session.transcription.model_dump() | {
            "model": self._label(self.session)
        }
        if self.session.audio.input.format.type != "audio/pcm":
            del session["audio"]["input"]["format"]["rate"]
        await self._send(kind, session={"id": self._id, "object": "realtime.transcription_session", **session})

    async def update(self, changes: Any) -> None:
        """One that is refused changes nothing. A turn that has begun keeps its model and language."""
        session = self.session.updated(changes)
        if session.transcription != self.session.transcription:
            try:
                self._stream = await self._new_stream(session)
            except UsageError as error:
                raise BadField("session.audio.input.transcription", str(error)) from error
        self.session = session
        await self.describe("session.updated")

    async def append(self, audio: bytes) -> None:
        await self._take(self._incoming.push(*self.session.audio.input.format.decoded(audio)))

    async def commit(self) -> None:
        if self.seconds == self._committed:
            raise EmptyBuffer("there is no audio to commit")
        last = self._previous
        await self._take(self._incoming.flush(is_last=False))
        if self._item or self._previous == last:  # unless that last scrap of audio has ended the turn already
            await self._transcribe(self._turns.end(), is_detected=False)
        self._committed = self.seconds

    async def clear(self) -> None:
        await asyncio.to_thread(lambda: [*self._turns.pieces(self._incoming.flush(is_last=False), None)])
        self._turns.end()
        self._stream = None if self._item and self._item.stream is self._stream else self._stream
        self._item, self._committed = None, self.seconds
        await self._send("input_audio_buffer.cleared")

    def _label(self, session: Session) -> str:
        """Clients have one of OpenAI's names built in, so any name that is not ours means the first model."""
        name, registry = session.transcription.model, self._service.registry
        return registry.label(name if name in registry.labels else None)

    async def _new_stream(self, session: Session) -> ServedStream:
        models = await self._service.model(self._label(session))
        options = await self._service.within_abilities(models, session.transcription.options(self._service.defaults))
        return await asyncio.to_thread(ServedStream, models, options)

    async def _take(self, ticks: Iterable[Tick]) -> None:
        detection = self.session.audio.input.turn_detection
        rule = Rule(detection.threshold, detection.prefix_padding_ms / 1000, detection.silence) if detection else None
        for piece in await asyncio.to_thread(list, self._turns.pieces(ticks, rule)):
            await self._transcribe(piece, is_detected=bool(rule))

    async def _transcribe(self, piece: Piece, is_detected: bool) -> None:
        end = piece.start + len(piece.samples) / SAMPLE_RATE
        if not (item := self._item):
            stream = self._stream = self._stream or await self._new_stream(self.session)
            item = self._item = _Item(stream, piece.start, piece.start - stream.seconds, len(stream.gaps))
            if is_detected:
                await self._send(
                    "input_audio_buffer.speech_started", item_id=item.id, audio_start_ms=round(1000 * piece.start)
                )
        for first in range(0, len(piece.samples), _MAX_FEED):
            update = await self._service.feed(item.stream, piece.samples[first : first + _MAX_FEED], SAMPLE_RATE)
            await self._add(item, update.words)
        if piece.ends_turn:
            if is_detected:
                await self._send("input_audio_buffer.speech_stopped", item_id=item.id, audio_end_ms=round(1000 * end))
            await self._complete(item, end)

    async def _add(self, item: _Item, words: Sequence[Word]) -> None:
        if words:
            words = [*words] if item.words else [replace(words[0], word=words[0].word.lstrip()), *words[1:]]
            item.words += words
            delta = "".join(word.word for word in words)
            await self._send(
                f"{_TRANSCRIPTION}.delta", item_id=item.id, content_index=0, delta=delta, **self._logprobs(words)
            )

    async def _complete(self, item: _Item, end: float) -> None:
        order = {"previous_item_id": self._previous}
        self._item, self._previous, self._committed = None, item.id, end
        message = {"id": item.id, "object": "realtime.item", "type": "message", "role": "user", "status": "completed"}
        await self._send("input_audio_buffer.committed", item_id=item.id, **order)
        await self._send("conversation.item.added", item=message | {"content": [{"type": "input_audio"}]}, **order)
        await self._add(item, (await asyncio.wrap_future(self._service.scheduler.live(item.stream.flush))).words)
        text, language = "".join(word.word for word in item.words), item.stream.language
        gaps = joined_gaps(item.stream.gaps[item.first_gap :])
        warnings = [str(replace(gap, start=gap.start + item.shift, end=gap.end + item.shift)) for gap in gaps]
        usage = {"type": "duration", "seconds": round(end - item.start, 3)}
        fields = {"usage": usage, "model": item.stream.model_name, **self._logprobs(item.words)}
        fields |= ({"languages": [{"code": language}]} if language and text else {}) | (
            {"warnings": warnings} if gaps else {}
        )
        await self._send(f"{_TRANSCRIPTION}.completed", item_id=item.id, content_index=0, transcript=text, **fields)
        content = [{"type": "input_audio", "transcript": text}]
        await self._send("conversation.item.done", item=message | {"content": content}, **order)

    def _logprobs(self, words: Sequence[Word]) -> dict[str, Any]:
        return {"logprobs": word_logprobs(words)} if self.session.wants_logprobs else {}
