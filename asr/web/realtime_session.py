"""The settings of a session of OpenAI's realtime protocol, and how `session.update` changes them."""

import io
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
import soundfile
from pydantic import BaseModel, Field, ValidationError

from asr.audio.recording import MAX_RATE, MIN_RATE
from asr.audio.windows import SPEECH_THRESHOLD
from asr.transcribe.options import Options
from asr.web.service import BadField

_TELEPHONE_RATE, _LAWS = 8000, {"audio/pcmu": "ULAW", "audio/pcma": "ALAW"}
_SEMANTIC_SILENCE_MS = 1000


class Format(BaseModel):
    type: Literal["audio/pcm", "audio/pcmu", "audio/pcma"] = "audio/pcm"
    rate: Annotated[int, Field(ge=MIN_RATE, le=MAX_RATE)] = 24_000  # of PCM

    def decoded(self, audio: bytes) -> tuple[bytes | np.ndarray, int]:
        """As a stream takes it."""
        if self.type not in _LAWS:
            return audio, self.rate
        raw = {"format": "RAW", "subtype": _LAWS[self.type], "channels": 1, "samplerate": _TELEPHONE_RATE}
        return soundfile.read(io.BytesIO(audio), dtype="float32", **raw)


class Transcription(BaseModel):
    model: str | None = None
    language: str | None = None
    languages: list[str] | None = None
    prompt: str | None = None
    keywords: list[str] | None = None

    def options(self, defaults: Options) -> Options:
        language, hotwords = self.language or (None if self.languages else defaults.language), self.keywords or []
        options = replace(
            defaults, language=language, languages=self.languages or (), initial_prompt=self.prompt or None
        )
        return replace(options, hotwords=[*defaults.hotwords, *filter(str.strip, hotwords)])


class TurnDetection(BaseModel):
    type: Literal["server_vad", "semantic_vad"] = "server_vad"
    threshold: Annotated[float, Field(ge=0, le=1)] = SPEECH_THRESHOLD
    prefix_padding_ms: Annotated[int, Field(ge=0, le=10_000)] = 300
    silence_duration_ms: Annotated[int, Field(ge=0, le=60_000)] = 500

    @property
    def silence(self) -> float:
        """In seconds. No model here judges whether a sentence is whole, so `semantic_vad` only waits longer."""
        return (self.silence_duration_ms if self.type == "server_vad" else _SEMANTIC_SILENCE_MS) / 1000


class Input(BaseModel):
    format: Format = Format()
    transcription: Transcription | None = Transcription()
    turn_detection: TurnDetection | None = TurnDetection()


class Audio(BaseModel):
    input: Input = Input()


class Session(BaseModel):
    """Fields that it lacks are ignored, as on the other routes."""

    type: Literal["transcription"] = "transcription"
    audio: Audio = Audio()
    include: list[str] | None = None

    @property
    def transcription(self) -> Transcription:
        return self.audio.input.transcription or Transcription()

    @property
    def wants_logprobs(self) -> bool:
        return "item.input_audio_transcription.logprobs" in (self.include or ())

    def updated(self, changes: Any) -> "Session":
        """A field that is left out keeps its value."""
        try:
            return Session.model_validate(_merged(self.model_dump(), changes))
        except ValidationError as failure:
            error = failure.errors()[0]
            name = ".".join(["session", *map(str, error["loc"])])
            reason = "must be an object" if error["type"] == "model_type" else error["msg"].removeprefix("Input ")
            raise BadField(name, f"{name} {reason}") from None


def _merged(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {name: _merged(old.get(name), value) for name, value in new.items()}
