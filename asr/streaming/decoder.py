"""Turns a stream's ticks into committed words.

Each step has a hypothesis for a short buffer of the latest audio, which is judged as a file's window is. A model with a
live search makes it on its caches. Any other decodes the buffer again, with the words committed in it as the prefix.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

import numpy as np
import torch

from asr.align.words import begins_word
from asr.audio.recording import normalise_level
from asr.audio.windows import FRAME_SECONDS, SPEECH_THRESHOLD, Window
from asr.families.base.live import LiveSearch, Reading
from asr.families.base.model import SpeechModel
from asr.judge.decoded import Decoded
from asr.judge.verdict import SPLIT
from asr.streaming.captions import Captions
from asr.streaming.incoming import Tick
from asr.streaming.overlap import count_repeated
from asr.streaming.policy import count_safe
from asr.transcribe.decode import Attempt
from asr.transcribe.language import LanguageTracker
from asr.transcribe.retry import Outcome, decode_until_trusted
from asr.transcribe.routing import Router
from asr.transcribe.words import timed_words
from asr.transcript import Gap, Word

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


class _Heard(NamedTuple):
    word: Word
    tokens: list[int]
    language: str | None
    peak: float  # of its first token, on the stream's clock


class StreamDecoder:
    def __init__(self, router: Router) -> None:
        self._router, self._buffer = router, Window.empty()
        self.captions, self.gaps = Captions(router.decoder(router.opening).style), list[Gap]()
        self._use(router.opening)
        self._last_words: list[Word] = []  # committed, as the model wrote them
        self._in_buffer: list[_Heard] = []  # the last of those words
        self._tentative: list[_Heard] = []  # what the last step decoded after them
        self._languages, self.language = LanguageTracker(), router.language
        self._last_speech, self._last_step, self._settled = -IDLE, 0.0, 0.0  # on the audio's clock
        self.backlog = 0.0  # seconds of decoding that are owed

    @property
    def now(self) -> float:
        return self._buffer.end

    @property
    def is_settled(self) -> bool:
        """Whether all the speech so far has its words."""
        return self._last_speech <= self._settled

    @property
    def is_due(self) -> bool:
        waited, pause = self.now - self._last_step, self.now - self._last_speech
        if self.is_settled or not (self._is_online or waited >= min(self.backlog, MAX_STEP)):
            return False
        is_new_pause = pause - waited < ENDING_PAUSE <= pause and (self._is_online or self.backlog < MAX_BACKLOG)
        return is_new_pause or (self.live.is_due(self._buffer, self._last_step) if self.live else waited >= STEP)

    def take(self, ticks: Iterable[Tick]) -> None:
        """A step that is due is left to the caller where it can be, since a larger one is cheaper."""
        for samples, speech in ticks:
            self._buffer = self._buffer.extended(samples, speech)
            if speech.max() >= SPEECH_THRESHOLD:
                self._last_speech = self.now
            is_full = self._buffer.seconds >= self._full
            if self.is_settled:
                self._last_step = self.now
                if self.now - self._last_speech > IDLE or is_full:
                    self._drop_before(self.now - LEAD_IN)
            elif is_full or (self.is_due if self._is_online else self.now - self._last_step >= MAX_STEP):
                self.step()

    def step_if_due(self) -> None:
        if self.is_due:
            self.step()

    def flush(self) -> None:
        """What follows is a new utterance, which may begin with the very words that this one ended with."""
        if not self.is_settled:
            self.step(is_final=True)
        self.captions.add([], [], self.language, is_final=True)
        self._drop_before(self.now)
        self._in_buffer = []
        self._use(self.model)

    def step(self, is_final: bool = False) -> None:
        pause, self._last_step, is_full = self.now - self._last_speech, self.now, self._buffer.seconds >= self._full
        has_paused = pause >= ENDING_PAUSE
        is_final = is_final or pause >= (ENDING_PAUSE if self._is_online else FINAL_PAUSE)
        can_wait = not (is_final or is_full) and self._buffer.seconds < MAX_FAILING_BUFFER
        with torch.inference_mode(), self.model.backend.pacing():
            reading = self.live.read(self._buffer, is_final) if self.live else None
        outcome = self._decode(reading, can_wait)
        parts = sorted((decoded for _, decoded in outcome.accepted), key=lambda each: each.window.start)
        if not parts and can_wait:
            return
        heard = [each for it in parts for each in self._new_words(it)] if parts else self._tentative
        safe = self._count_safe(heard, reading.fixed_until if reading else -math.inf, has_paused)
        count = len(heard) if is_final or (is_full and not safe) else safe
        # A later step may still find words for a gap, unless one after it is committed.
        self.gaps += [it for it in outcome.gaps if not can_wait or (count and it.end <= heard[count - 1].word.end)]
        self._commit(heard[:count])
        self._tentative = heard[count:]
        self._settled = self.now if is_final or (has_paused and not self._tentative) else self._settled
        language = self.language or (heard[0].language if heard else None)
        self.captions.add(_words(heard[:count]), _words(self._tentative), language, self.is_settled)
        self._trim(has_words=bool(heard))

    def _commit(self, heard: list[_Heard]) -> None:
        if heard and heard[-1].language != self.language:  # text in another language is no prefix, and no prompt
            self._drop_before(self._last_words[-1].end if self._last_words else 0.0)
            self._last_words, self._in_buffer, self.language = [], [], heard[-1].language
            if (model := self._router.model_after(self.language)) is not self.model:
                self._use(model)
        self._in_buffer += heard
        self._last_words = [*self._last_words, *_words(heard)][-len(self._in_buffer) - CONTEXT_WORDS :]

    def _use(self, model: SpeechModel) -> None:
        with torch.inference_mode():
            self.model, self.live = model, model.live_search(self._router.decoder(model).search)
        self._is_online = bool(self.live and self.live.is_online)
        self._continues_prefix = model.capabilities.continues_prefix
        self._full = FULL_BUFFER if self.live else min(FULL_BUFFER, model.max_seconds) - 4 * FRAME_SECONDS

    @property
    def _prefix(self) -> list[int]:
        return [token for each in self._in_buffer for token in each.tokens] if self._continues_prefix else []

    def _count_safe(self, heard: Sequence[_Heard], fixed_until: float, has_paused: bool) -> int:
        fixed = len([*takewhile(lambda each: each.peak < fixed_until, heard)])
        if self._is_online:
            return fixed
        if not (self._last_words or has_paused) and self._buffer.speech_seconds() < FIRST_SPEECH:
            return 0
        return max(fixed, count_safe(_words(heard), _words(self._tentative), self.now, has_paused))

    def _decode(self, reading: Reading | None, can_wait: bool) -> Outcome:
        """The checks see only the speech that is not committed yet, unless a `reading` has the committed words too."""
        buffer, last = self._buffer, self._last_words
        done = max(0.0, last[-1].end - buffer.start) if last else 0.0
        is_open = np.arange(len(buffer.speech)) * FRAME_SECONDS >= done - FRAME_SECONDS
        speech = buffer.speech if reading else buffer.speech * is_open
        window = Window(buffer.start, normalise_level(buffer.samples), speech, settled=done)
        earlier = last[-len(self._in_buffer) - CONTEXT_WORDS : -len(self._in_buffer) or None]
        context = "".join(word.word for word in earlier) or FIRST_CONTEXT
        attempt = Attempt(window, self._languages, self.model, context=context, prefix=self._prefix, can_wait=can_wait)
        # A listener cannot wait for a split.
        attempt = replace(attempt, used=[SPLIT.name], found=reading.hypothesis if reading else None)
        return decode_until_trusted([attempt], self._router)[0]

    def _new_words(self, decoded: Decoded) -> list[_Heard]:
        """Those after the committed ones."""
        groups = decoded.words
        if not self._prefix:  # the decoder says any committed words again
            groups = groups[count_repeated(_words(self._in_buffer), timed_words(decoded, groups)) :]
        elif groups and not groups[0].first and not begins_word(self._last_words[-1].word, groups[0].text):
            groups = groups[1:]  # a comma or an ending for the last committed word comes too late
        words = timed_words(decoded, groups, after=decoded.window.settled)
        floor, tokens = self._last_words[-1].end if self._last_words else 0.0, decoded.hypothesis.tokens
        words = [replace(word, start=max(word.start, floor), end=max(word.end, floor)) for word in words]
        peaks = [decoded.window.start + peak for peak in decoded.hypothesis.times.peaks]
        pairs = zip(words, groups, strict=True)
        return [_Heard(word, tokens[it.first : it.end], decoded.language, peaks[it.first]) for word, it in pairs]

    def _trim(self, has_words: bool) -> None:
        is_ample = self._continues_prefix and self.backlog <= MAX_BACKLOG and self._full / 2 > AMPLE_BUFFER[0]
        shortest, longest = AMPLE_BUFFER if is_ample else BUFFER
        longest = min(longest, self._full / 2)
        if self._buffer.seconds <= longest:
            return
        cuts = _cuts(_words(self._in_buffer))
        fitting = [(pause, cut) for pause, cut in cuts if shortest <= self.now - cut <= longest]
        if fitting:
            self._drop_before(max(fitting)[1])
        elif cuts:
            self._drop_before(next((cut for _, cut in cuts if self.now - cut <= longest), cuts[-1][1]))
        if self._buffer.seconds >= self._full or not (has_words or self._in_buffer):
            self._drop_before(self.now - longest / 2)

    def _drop_before(self, cut: float) -> None:
        self._buffer = self._buffer.between(cut - self._buffer.start, self._buffer.seconds + 1)
        self._in_buffer = [each for each in self._in_buffer if each.word.start + each.word.end > 2 * cut]


@torch.inference_mode()
def encode_together(decoders: Iterable[StreamDecoder]) -> None:
    """Those that are due, and have a live search on one model, share its encoder's pass. Each must step next."""
    batches = defaultdict[SpeechModel, list[tuple[LiveSearch, Window]]](list)
    for decoder in decoders:
        if decoder.live and decoder.is_due:
            batches[decoder.model].append((decoder.live, decoder._buffer))
    for model, batch in batches.items():
        with model.backend.pacing():
            batch[0][0].encode_together(batch)


def _words(heard: Sequence[_Heard]) -> list[Word]:
    return [each.word for each in heard]


def _cuts(words: Sequence[Word]) -> list[tuple[float, float]]:
    """For the end of each word, the pause after it as far as it is known, and where to cut."""
    starts = [*(word.start for word in words[1:]), *(word.end for word in words[-1:])]
    return [(start - word.end, max(word.end, start - LEAD_IN)) for word, start in zip(words, starts, strict=True)]
