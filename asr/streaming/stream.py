"""Live transcription: words are committed once attention has left them safely behind (AlignAtt, Papi et al., 2023).

Each step decodes a short buffer of the latest audio again, with the words already committed in it as the prefix.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch

from asr.align.words import begins_word
from asr.audio import SAMPLE_RATE
from asr.audio.recording import normalise_level
from asr.audio.windows import FRAME_SECONDS, WINDOWS, Window
from asr.errors import UsageError
from asr.families.base.model import SpeechModel
from asr.streaming.incoming import IncomingAudio, Tick
from asr.streaming.overlap import count_repeated, is_omitted
from asr.streaming.policy import CommitConfig, count_safe
from asr.transcribe.checks import is_spoken, needs_fallback, without_loop
from asr.transcribe.language import LanguageTracker
from asr.transcribe.options import Options
from asr.transcribe.redecode import Redecoder
from asr.transcribe.result import DecodingResult
from asr.transcribe.segments import plain_segment, sentences, timed_words
from asr.transcribe.task import DecodingTask
from asr.transcribe.transcript import Transcript, Word


@dataclass(frozen=True)
class StreamConfig:
    """In seconds, but for the last two."""

    step: float = 0.7  # of new audio between two decodes; a shorter one lowers the lag and raises the cost
    max_step: float = 8.0  # on a machine that is behind; the buffer must still hold it beside the prefix
    ending_pause: float = 0.6  # commits the last word too; a shorter one would put full stops inside sentences
    final_pause: float = 1.2  # commits even the doubtful words, since no more speech is coming to settle them
    idle: float = 1.5  # without speech, after which the buffer is dropped, so that silence costs nothing
    lead_in: float = 0.3  # kept before speech, since the VAD and the word times can both be late
    min_buffer: float = 3.0  # a shorter one gives the encoder little to go on
    max_buffer: float = 5.5  # trimmed beyond this, since a step costs as much as the buffer is long
    # Both, for a model that continues a prefix, while it keeps up. Hard speech is heard better after more of the same
    # voice, and the committed words cost such a model little. One that takes no prefix would pay for them in full.
    min_ample_buffer: float = 7.0
    max_ample_buffer: float = 11.0
    max_failing_buffer: float = 9.0  # the trim waits for this while decoding fails, so that no unread speech is lost
    full_buffer: float = 24.0  # everything is committed by now, so that a step's cost is bounded
    max_backlog: float = 1.0  # of decoding time owed; beyond it, a pause no longer gets a step of its own
    first_speech: float = 1.5  # before the first commit, which fixes the language and the style of punctuation
    context_words: int = 16  # before the buffer, as the prompt; each costs time at every step
    # As if a sentence had just ended: a scrap of speech alone is often written without capitals, and that sticks.
    first_context: str = " ."
    commit: CommitConfig = CommitConfig()


@dataclass(frozen=True)
class Update:
    words: list[Word]  # newly committed: they never change
    tentative: str  # what may follow them, in place of the last update's
    is_behind: bool  # decoding is slower than speech, so the steps are larger


class _Decoded(NamedTuple):
    word: Word
    tokens: list[int]


class Stream:
    """Made by `Recognizer.stream`. One thread at a time may use it."""

    def __init__(
        self, model: SpeechModel, options: Options, realtime: bool, config: StreamConfig = StreamConfig()
    ) -> None:
        self._task, self._tokenizer = DecodingTask(model, options), model.tokenizer
        self._continues_prefix, self._frame_seconds = model.capabilities.continues_prefix, model.frame_seconds
        self._attention_times, self._counts_repeats = model.attention_times, model.capabilities.counts_repeats
        self._redecoder = Redecoder(self._task) if model.capabilities.sways_with_context else None
        self._config, self._realtime, self._incoming = config, realtime, IncomingAudio()
        self._full = min(self._config.full_buffer, model.max_seconds) - 4 * FRAME_SECONDS
        self._buffer = Window.empty()
        self._words: list[Word] = []
        self._in_buffer: list[_Decoded] = []  # the last of those words
        self._tentative: list[_Decoded] = []  # what the last step decoded after them
        self._languages, self._language = LanguageTracker(), self._task.language
        self._last_speech, self._last_step, self._settled = -self._config.idle, 0.0, 0.0  # on the audio's clock
        self._backlog, self._last_return, self._is_finished = 0.0, time.monotonic(), False

    @property
    def transcript(self) -> Transcript:
        """Everything committed so far."""
        parts = enumerate(self._words[first:last] for first, last in sentences(self._words))
        segments = [plain_segment(number, words, self._tokenizer) for number, words in parts]
        return Transcript(segments, self._language, self._incoming.seconds, [])

    def feed(self, samples: Any, rate: int = SAMPLE_RATE) -> Update:
        """Take the next chunk, of any size and rate, and decode if enough is new."""
        if self._is_finished:
            raise UsageError("this stream is finished; make a new one")
        began, before, known = time.monotonic(), self._incoming.seconds, len(self._words)
        self._take(self._incoming.push(samples, rate))
        step = min(max(self._config.step, self._backlog), self._config.max_step)
        if self._last_speech > self._settled:
            is_new_pause = self._last_step < self._last_speech + self._config.ending_pause <= self._now
            if self._now - self._last_step >= step or (is_new_pause and self._backlog < self._config.max_backlog):
                self._step()
        if self._realtime:  # a caller that had to wait for this chunk has caught up
            waited = began - self._last_return
            self._last_return = time.monotonic()
            paid = max(self._incoming.seconds - before, waited)
            self._backlog = max(0.0, self._backlog - paid) + self._last_return - began
        tentative = "".join(each.word.word for each in self._tentative)
        return Update(self._words[known:], tentative, self._backlog > self._config.max_backlog + self._config.step)

    def finish(self) -> Update:
        """Commit the last words."""
        known = len(self._words)
        if not self._is_finished:
            self._is_finished = True
            self._take(self._incoming.flush())
            if self._last_speech > self._settled:
                self._step()
        return Update(self._words[known:], "", False)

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
            if speech.max() >= WINDOWS.speech_threshold:
                self._last_speech = self._now
            if self._last_speech <= self._settled:
                self._last_step = self._now
                if self._now - self._last_speech > self._config.idle or self._buffer.seconds >= self._full:
                    self._drop_before(self._now - self._config.lead_in)
            elif self._buffer.seconds >= self._full or self._now - self._last_step >= self._config.max_step:
                self._step()

    def _step(self) -> None:
        config, pause = self._config, self._now - self._last_speech
        self._last_step, is_full = self._now, self._buffer.seconds >= self._full
        has_paused = pause >= config.ending_pause
        is_final = self._is_finished or (has_paused and pause >= config.final_pause)
        result = self._decode(is_last_chance=is_final or is_full)
        is_lost = self._has_failed(result)
        if is_lost and not (is_final or is_full) and self._buffer.seconds < config.max_failing_buffer:
            return
        result = without_loop(result)
        decoded = self._tentative if is_lost and self._tentative else self._with_omitted(self._new_words(result))
        if decoded and not is_spoken(_words(decoded), result.no_speech, result.window):
            decoded = []
        safe = count_safe(_words(decoded), _words(self._tentative), self._now, has_paused, config.commit)
        if not (self._words or has_paused) and self._buffer.speech_seconds() < config.first_speech:
            safe = 0
        count = len(decoded) if is_final or (is_full and not safe) else safe
        self._in_buffer += decoded[:count]
        self._words += [each.word for each in decoded[:count]]
        self._tentative = decoded[count:]
        self._language = result.language if count else self._language
        self._settled = self._now if is_final or (has_paused and not self._tentative) else self._settled
        self._trim(has_words=bool(decoded))

    def _decode(self, is_last_chance: bool) -> DecodingResult:
        """Before the `is_last_chance`, the next step decodes the same speech anyway."""
        buffer, done = self._buffer, self._done
        uncommitted = np.where(np.arange(len(buffer.speech)) * FRAME_SECONDS < done - FRAME_SECONDS, 0, buffer.speech)
        window = Window(buffer.start, normalise_level(buffer.samples), uncommitted.astype(np.float32))
        earlier = self._words[-len(self._in_buffer) - self._config.context_words : -len(self._in_buffer) or None]
        context = "".join(word.word for word in earlier) or self._config.first_context
        result = self._task.decode_with_prefix(window, self._languages, context, self._prefix)
        if self._redecoder and is_last_chance and not result.words:
            return self._redecoder.improved(result, self._languages)
        return result

    def _has_failed(self, result: DecodingResult) -> bool:
        """Some encoders take a buffer that is cut in mid-speech for silence or babble, and read the next well."""
        return self._redecoder is not None and (not result.words or needs_fallback(result, self._counts_repeats))

    def _new_words(self, result: DecodingResult) -> list[_Decoded]:
        """Those after the committed ones."""
        prefix = self._prefix
        done = max(0.0, self._done + self._buffer.start - result.window.start)  # a window decoded again is trimmed
        times, groups = result.times, result.words
        if prefix:  # the new tokens compete only for the new frames
            attention = result.hypothesis.attention
            is_new = torch.arange(attention.shape[1]) * self._frame_seconds >= done - self._config.lead_in
            times = self._attention_times(attention * is_new)
        else:  # the decoder says any committed words again
            groups = groups[count_repeated(_words(self._in_buffer), timed_words(result, groups)) :]
        if prefix and groups and not groups[0].first and not begins_word(self._words[-1].word, groups[0].text):
            groups = groups[1:]  # a comma or an ending for the last committed word comes too late
        words = timed_words(replace(result, times=times), groups, after=done)
        words = self._task.respeller.words(words)
        floor = self._words[-1].end if self._words else 0.0
        return [
            _Decoded(
                replace(word, start=max(word.start, floor), end=max(word.end, floor)),
                result.hypothesis.tokens[group.first : group.end],
            )
            for word, group in zip(words, groups, strict=True)
        ]

    def _with_omitted(self, decoded: list[_Decoded]) -> list[_Decoded]:
        """An encoder that sways drops a phrase far more often than it invents one, so the last step's words stay."""
        if self._redecoder is None:
            return decoded
        omitted = [each for each in self._tentative if is_omitted(each.word, _words(decoded))]
        merged = sorted([*decoded, *omitted], key=lambda each: each.word.start)
        return [
            each._replace(word=replace(each.word, end=min(each.word.end, following.word.start)))
            for each, following in pairwise(merged)
        ] + merged[-1:]

    def _trim(self, has_words: bool) -> None:
        config = self._config
        is_ample = self._continues_prefix and self._backlog <= config.max_backlog
        longest = min(config.max_ample_buffer if is_ample else config.max_buffer, self._full / 2)
        shortest = config.min_ample_buffer if is_ample and longest > config.min_ample_buffer else config.min_buffer
        if self._buffer.seconds <= longest:
            return
        cuts = _cuts([each.word for each in self._in_buffer], self._config.lead_in)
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


def _words(decoded: Sequence[_Decoded]) -> list[Word]:
    return [each.word for each in decoded]


def _cuts(words: Sequence[Word], lead_in: float) -> list[tuple[float, float]]:
    """For the end of each word, the pause after it as far as it is known, and where to cut."""
    starts = [*(word.start for word in words[1:]), *(word.end for word in words[-1:])]
    return [(start - word.end, max(word.end, start - lead_in)) for word, start in zip(words, starts, strict=True)]
