"""Live transcription: words are committed once attention has left them safely behind (AlignAtt, Papi et al., 2023).

Each step decodes a short buffer of the latest audio again, with the words already committed in it as the prefix.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from asr.align.words import begins_word
from asr.audio import SAMPLE_RATE
from asr.audio.recording import normalise_level
from asr.audio.windows import FRAME_SECONDS, SPEECH_THRESHOLD, Window
from asr.errors import UsageError
from asr.families.model_set import ModelSet
from asr.judge.decoded import Decoded
from asr.judge.verdict import SPLIT
from asr.streaming.captions import Captions
from asr.streaming.incoming import IncomingAudio, Tick
from asr.streaming.overlap import count_repeated, is_omitted
from asr.streaming.policy import count_safe
from asr.transcribe.decode import Attempt
from asr.transcribe.language import LanguageTracker
from asr.transcribe.options import Options
from asr.transcribe.retry import decode_until_trusted, joined_gaps
from asr.transcribe.routing import Router
from asr.transcribe.words import plain_segment, sentences, timed_words
from asr.transcript import Gap, Transcript, Word

# In seconds.
STEP = 0.7  # of new audio between two decodes; a shorter one lowers the lag and raises the cost
MAX_STEP = 8.0  # on a machine that is behind; the buffer must still hold it beside the prefix
ENDING_PAUSE = 0.6  # commits the last word too; a shorter one would put full stops inside sentences
FINAL_PAUSE = 1.2  # commits even the doubtful words, since no more speech is coming to settle them
IDLE = 1.5  # without speech, after which the buffer is dropped, so that silence costs nothing
LEAD_IN = 0.3  # kept before speech, since the VAD and the word times can both be late
BUFFER = 3.0, 5.5  # a shorter one gives the encoder little to go on, and a step costs as much as it is long
# For a model that continues a prefix, while it keeps up. Hard speech is heard better after more of the same voice,
# and the committed words cost such a model little. One that takes no prefix would pay for them in full.
AMPLE_BUFFER = 7.0, 11.0
MAX_FAILING_BUFFER = 9.0  # a step that fails is left to the next one until then, so that no unread speech is trimmed
FULL_BUFFER = 24.0  # everything is committed by now, so that a step's cost is bounded
MAX_BACKLOG = 1.0  # of decoding time owed; beyond it, a pause no longer gets a step of its own
FIRST_SPEECH = 1.5  # before the first commit, which fixes the language and the style of punctuation

CONTEXT_WORDS = 16  # before the buffer, as the prompt; each costs time at every step
# As if a sentence had just ended: a scrap of speech alone is often written without capitals, and that sticks.
FIRST_CONTEXT = " ."


@dataclass(frozen=True)
class Update:
    words: list[Word]  # newly committed: they never change
    tentative: str  # what may follow them, in place of the last update's
    is_behind: bool  # decoding is slower than speech, so the steps are larger


class _Heard(NamedTuple):
    word: Word
    tokens: list[int]
    language: str | None


class Stream:
    """Made by `Recognizer.stream`. One thread at a time may use it."""

    def __init__(self, models: ModelSet, options: Options, realtime: bool) -> None:
        self._router = Router(models, options, is_stream=True)
        model = self._model = self._router.opening
        self._captions, self._gaps = Captions(self._router.decoder(model).style), list[Gap]()
        self._continues_prefix = model.capabilities.continues_prefix
        self._realtime, self._incoming = realtime, IncomingAudio()
        self._full = min(FULL_BUFFER, model.max_seconds) - 4 * FRAME_SECONDS
        self._buffer = Window.empty()
        self._words: list[Word] = []  # committed, as the model wrote them
        self._in_buffer: list[_Heard] = []  # the last of those words
        self._tentative: list[_Heard] = []  # what the last step decoded after them
        self._languages, self._language = LanguageTracker(), self._router.language
        self._last_speech, self._last_step, self._settled = -IDLE, 0.0, 0.0  # on the audio's clock
        self._backlog, self._last_return, self._is_finished = 0.0, time.monotonic(), False

    @property
    def transcript(self) -> Transcript:
        """Everything committed so far."""
        words, gaps = self._captions.shown, joined_gaps(self._gaps)
        parts = enumerate(words[first:last] for first, last in sentences(words))
        segments = [plain_segment(number, part, self._model) for number, part in parts]
        return Transcript(segments, self._language, self._incoming.seconds, list(map(str, gaps)), gaps=gaps)

    def feed(self, samples: Any, rate: int = SAMPLE_RATE) -> Update:
        """Take the next chunk, of any size and rate, and decode if enough is new."""
        if self._is_finished:
            raise UsageError("this stream is finished; make a new one")
        began, before, known = time.monotonic(), self._incoming.seconds, len(self._captions.shown)
        self._take(self._incoming.push(samples, rate))
        step = min(max(STEP, self._backlog), MAX_STEP)
        if self._last_speech > self._settled:
            is_new_pause = self._last_step < self._last_speech + ENDING_PAUSE <= self._now
            if self._now - self._last_step >= step or (is_new_pause and self._backlog < MAX_BACKLOG):
                self._step()
        if self._realtime:  # a caller that had to wait for this chunk has caught up
            waited = began - self._last_return
            self._last_return = time.monotonic()
            paid = max(self._incoming.seconds - before, waited)
            self._backlog = max(0.0, self._backlog - paid) + self._last_return - began
        return Update(self._captions.shown[known:], self._captions.tentative, self._backlog > MAX_BACKLOG + STEP)

    def finish(self) -> Update:
        """Commit the last words."""
        known = len(self._captions.shown)
        if not self._is_finished:
            self._is_finished = True
            self._take(self._incoming.flush())
            if self._last_speech > self._settled:
                self._step()
            self._captions.add([], [], self._language, is_final=True)
        return Update(self._captions.shown[known:], "", False)

    @property
    def _now(self) -> float:
        return self._buffer.start + self._buffer.seconds

    @property
    def _done(self) -> float:
        """The seconds of the buffer that the committed words cover."""
        return max(0.0, self._words[-1].end - self._buffer.start) if self._words else 0.0

    @property
    def _prefix(self) -> list[int]:
        return [token for each in self._in_buffer for token in each.tokens] if self._continues_prefix else []

    def _take(self, ticks: Iterator[Tick]) -> None:
        for samples, speech in ticks:
            self._buffer = self._buffer.extended(samples, speech)
            if speech.max() >= SPEECH_THRESHOLD:
                self._last_speech = self._now
            if self._last_speech <= self._settled:
                self._last_step = self._now
                if self._now - self._last_speech > IDLE or self._buffer.seconds >= self._full:
                    self._drop_before(self._now - LEAD_IN)
            elif self._buffer.seconds >= self._full or self._now - self._last_step >= MAX_STEP:
                self._step()

    def _step(self) -> None:
        pause, self._last_step, is_full = self._now - self._last_speech, self._now, self._buffer.seconds >= self._full
        has_paused, is_final = pause >= ENDING_PAUSE, self._is_finished or pause >= FINAL_PAUSE
        can_wait = not (is_final or is_full) and self._buffer.seconds < MAX_FAILING_BUFFER
        parts = self._decode(can_wait)
        if not parts and can_wait:
            return
        heard = (
            self._with_omitted([each for part in parts for each in self._new_words(part)]) if parts else self._tentative
        )
        safe = count_safe(_words(heard), _words(self._tentative), self._now, has_paused)
        if not (self._words or has_paused) and self._buffer.speech_seconds() < FIRST_SPEECH:
            safe = 0
        count = len(heard) if is_final or (is_full and not safe) else safe
        self._in_buffer += heard[:count]
        self._words += _words(heard[:count])
        self._tentative, self._language = heard[count:], heard[count - 1].language if count else self._language
        self._settled = self._now if is_final or (has_paused and not self._tentative) else self._settled
        language = self._language or (heard[0].language if heard else None)
        self._captions.add(_words(heard[:count]), _words(self._tentative), language, self._settled == self._now)
        self._trim(has_words=bool(heard))

    def _decode(self, can_wait: bool) -> list[Decoded]:
        """Whatever in the buffer can be trusted, in order. The checks see only the speech that is not committed yet."""
        buffer, done = self._buffer, self._done
        speech = buffer.speech * (np.arange(len(buffer.speech)) * FRAME_SECONDS >= done - FRAME_SECONDS)
        window = Window(buffer.start, normalise_level(buffer.samples), speech, settled=done)
        earlier = self._words[-len(self._in_buffer) - CONTEXT_WORDS : -len(self._in_buffer) or None]
        context = "".join(word.word for word in earlier) or FIRST_CONTEXT
        attempt = Attempt(window, self._languages, self._model, context=context, prefix=self._prefix, can_wait=can_wait)
        # A listener cannot wait for a split.
        (outcome,) = decode_until_trusted([replace(attempt, used=[SPLIT.name])], self._router)
        self._gaps += [] if can_wait else outcome.gaps
        return sorted((decoded for _, decoded in outcome.accepted), key=lambda each: each.window.start)

    def _new_words(self, decoded: Decoded) -> list[_Heard]:
        """Those after the committed ones."""
        groups = decoded.words
        if not self._prefix:  # the decoder says any committed words again
            groups = groups[count_repeated(_words(self._in_buffer), timed_words(decoded, groups)) :]
        elif groups and not groups[0].first and not begins_word(self._words[-1].word, groups[0].text):
            groups = groups[1:]  # a comma or an ending for the last committed word comes too late
        words = timed_words(decoded, groups, after=decoded.window.settled)
        floor, tokens = self._words[-1].end if self._words else 0.0, decoded.hypothesis.tokens
        words = [replace(word, start=max(word.start, floor), end=max(word.end, floor)) for word in words]
        return [
            _Heard(word, tokens[it.first : it.end], decoded.language) for word, it in zip(words, groups, strict=True)
        ]

    def _with_omitted(self, heard: list[_Heard]) -> list[_Heard]:
        """Decoding afresh drops a phrase far more often than it invents one, so the last step's words stay."""
        if self._continues_prefix:
            return heard
        omitted = [each for each in self._tentative if is_omitted(each.word, _words(heard))]
        merged = sorted([*heard, *omitted], key=lambda each: each.word.start)
        return [
            each._replace(word=replace(each.word, end=min(each.word.end, following.word.start)))
            for each, following in pairwise(merged)
        ] + merged[-1:]

    def _trim(self, has_words: bool) -> None:
        is_ample = self._continues_prefix and self._backlog <= MAX_BACKLOG and self._full / 2 > AMPLE_BUFFER[0]
        shortest, longest = AMPLE_BUFFER if is_ample else BUFFER
        longest = min(longest, self._full / 2)
        if self._buffer.seconds <= longest:
            return
        cuts = _cuts(_words(self._in_buffer))
        fitting = [(pause, cut) for pause, cut in cuts if shortest <= self._now - cut <= longest]
        if fitting:
            self._drop_before(max(fitting)[1])
        elif cuts:
            self._drop_before(next((cut for _, cut in cuts if self._now - cut <= longest), cuts[-1][1]))
        if self._buffer.seconds >= self._full or not (has_words or self._in_buffer):
            self._drop_before(self._now - longest / 2)

    def _drop_before(self, cut: float) -> None:
        self._buffer = self._buffer.between(cut - self._buffer.start, self._buffer.seconds + 1)
        self._in_buffer = [each for each in self._in_buffer if each.word.start + each.word.end > 2 * cut]


def _words(heard: Sequence[_Heard]) -> list[Word]:
    return [each.word for each in heard]


def _cuts(words: Sequence[Word]) -> list[tuple[float, float]]:
    """For the end of each word, the pause after it as far as it is known, and where to cut."""
    starts = [*(word.start for word in words[1:]), *(word.end for word in words[-1:])]
    return [(start - word.end, max(word.end, start - LEAD_IN)) for word, start in zip(words, starts, strict=True)]
