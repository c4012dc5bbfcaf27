"""A live stream, as its user sees it: audio goes in, and updates come out."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from asr.audio import SAMPLE_RATE
from asr.errors import UsageError
from asr.families.base.live import Stops
from asr.families.model_set import ModelSet
from asr.streaming.decoder import MAX_BACKLOG, STEP, StreamDecoder, encode_together
from asr.streaming.incoming import IncomingAudio
from asr.transcribe.options import Options
from asr.transcribe.retry import joined_gaps
from asr.transcribe.routing import Router
from asr.transcribe.words import plain_segment, sentences
from asr.transcript import Gap, Transcript, Word


@dataclass(frozen=True)
class Update:
    words: list[Word]  # newly committed: they never change
    tentative: str  # what may follow them, in place of the last update's
    is_behind: bool  # decoding is slower than speech, so the steps are larger
    ends_utterance: bool  # the speaker has paused, and all words so far are committed; true once for each utterance


class Stream:
    """Made by `Recognizer.stream`. One thread at a time may use it."""

    def __init__(self, models: ModelSet, options: Options, realtime: bool, is_live: bool = False) -> None:
        self._decoder = StreamDecoder(Router(models, options, is_stream=True, is_live=realtime or is_live))
        self._realtime, self._incoming = realtime, IncomingAudio()
        self._reported = self._ended = 0  # words: that updates have held, and that ended utterances have
        self._last_return, self._is_finished = time.monotonic(), False

    @property
    def transcript(self) -> Transcript:
        """Everything committed so far."""
        words, gaps = self._decoder.captions.shown, joined_gaps(self._decoder.gaps)
        parts = enumerate(words[first:last] for first, last in sentences(words))
        segments = [plain_segment(number, part, self._decoder.model) for number, part in parts]
        return Transcript(segments, self._decoder.language, self._incoming.seconds, list(map(str, gaps)), gaps=gaps)

    def feed(self, samples: Any, rate: int = SAMPLE_RATE) -> Update:
        """Take the next chunk, of any size and rate, and decode if enough is new. Bytes are 16-bit mono PCM."""
        began, before, decoder = time.monotonic(), self._incoming.seconds, self._decoder
        self._take(samples, rate)
        decoder.step_if_due()
        if self._realtime:  # a caller that had to wait for this chunk has caught up
            waited = began - self._last_return
            self._last_return = time.monotonic()
            paid = max(self._incoming.seconds - before, waited)
            decoder.backlog = max(0.0, decoder.backlog - paid) + self._last_return - began
        return self._update()

    def flush(self) -> Update:
        """Commit every word so far, and go on."""
        if not self._is_finished:
            self._decoder.take(self._incoming.flush(is_last=False))
            self._decoder.flush()
        return self._update()

    def finish(self) -> Update:
        """Commit the last words."""
        if not self._is_finished:
            self._is_finished, self._decoder.backlog = True, 0.0
            self._decoder.take(self._incoming.flush(is_last=True))
            self._decoder.flush()
        return self._update()

    def _take(self, samples: Any, rate: int) -> None:
        if self._is_finished:
            raise UsageError("this stream is finished; make a new one")
        self._decoder.take(self._incoming.push(samples, rate))

    def _update(self) -> Update:
        decoder, shown = self._decoder, self._decoder.captions.shown
        words, self._reported = shown[self._reported :], len(shown)
        ends_utterance = decoder.is_settled and len(shown) > self._ended
        self._ended = len(shown) if ends_utterance else self._ended
        return Update(words, decoder.captions.tentative, decoder.backlog > MAX_BACKLOG + STEP, ends_utterance)


class ServedStream(Stream):
    """A server's. It feeds whatever has arrived, so the steps grow by themselves when the machine is behind."""

    def __init__(self, models: ModelSet, options: Options) -> None:
        super().__init__(models, options, realtime=False, is_live=True)

    @property
    def seconds(self) -> float:
        return self._incoming.seconds

    @property
    def language(self) -> str | None:
        return self._decoder.language

    @property
    def model_name(self) -> str:
        return self._decoder.model.name

    @property
    def gaps(self) -> list[Gap]:
        return self._decoder.gaps

    @property
    def stops(self) -> Stops | None:
        """If the model streams with monotonic attention."""
        return self._decoder.live.stops() if self._decoder.live else None

    def take(self, samples: Any, rate: int) -> None:
        """The first half of `feed`. Before the second, the streams that have taken audio can `share_batch`."""
        self._take(samples, rate)

    def advance(self) -> Update:
        self._decoder.step_if_due()
        return self._update()


def share_batch(streams: Iterable[ServedStream]) -> None:
    encode_together(stream._decoder for stream in streams)
