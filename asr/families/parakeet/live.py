"""Parakeet on the encoder's caches, although it was trained on whole clips.

Each step encodes and searches only the frames after a cut. The cut then moves up to a word that has had enough audio
after it. Fixed chunks lose or double words, since each pass puts a token's evidence at a slightly different frame.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

import numpy as np
import torch
from torch import Tensor

from asr.align.pauses import skipped_speech
from asr.align.words import group_words
from asr.audio import SAMPLE_RATE
from asr.audio.filterbank import HOP_SAMPLES
from asr.audio.recording import normalise_level
from asr.audio.windows import SPEECH_THRESHOLD, Window
from asr.data.batch import on_device
from asr.families.base.live import LiveSearch, Reading, Token
from asr.families.base.model import SearchOptions
from asr.model.memory import Memory
from asr.search.transducer import TransducerSearch
from asr.text.normalise import fold

if TYPE_CHECKING:
    from asr.families.parakeet.model import ParakeetModel

LEFT_FRAMES = 96  # that each block remembers
# In seconds.
STEP = 0.64
LOOK_AHEAD = 0.72  # that a frame has had after it when it joins the caches
FIRST_CUT = 3.0  # of audio are heard first, since features are normalised by the statistics of the audio so far
HISTORY = 12.0  # before the cut, for those statistics
WORD_REACH = 0.4  # after a word's last token, where its sound has surely ended
MAX_DRIFT = 0.5  # by which a token can come early
AFRESH_EVERY = 2.0  # at most, since the whole buffer costs several steps
PRIMING_TOKENS = 24  # before the cut, for a language model or a hotword of several words


class ParakeetLive(LiveSearch):
    def __init__(self, model: "ParakeetModel", options: SearchOptions) -> None:
        super().__init__(model.tokenizer, model.frame_seconds)
        self._model, self._options, self._head = model, options, model.module.head
        self._frame_samples, self._last_afresh = round(model.frame_seconds * SAMPLE_RATE), -math.inf
        self._encoded: Tensor | None = None  # the coming step's frames, if it shared a pass
        self._forget(0)

    def is_due(self, buffer: Window, last_step: float) -> bool:
        return buffer.end - last_step >= STEP - 1e-6

    @classmethod
    def encode_together(cls, steps: Sequence[tuple[LiveSearch, Window]]) -> None:
        searches, buffers = [cast(ParakeetLive, search) for search, _ in steps], [buffer for _, buffer in steps]
        module, features = searches[0]._model.module, list(map(cls._features, searches, buffers))
        memories = module.encoder.step(features, [search._cache for search in searches])
        for search, memory in zip(searches, memories, strict=True):
            search._encoded = module.head.project(memory.output)

    def read(self, buffer: Window, is_final: bool) -> Reading:
        tokens = self._search(buffer)
        if self._has_skipped(buffer, tokens) and buffer.end - self._last_afresh >= AFRESH_EVERY:
            self._forget(buffer.first_sample)
            self._last_afresh, tokens = buffer.end, self._search(buffer)
        count, cut = (len(tokens), buffer.end) if is_final else self._next_cut(buffer, tokens)
        self._move_cut(buffer, tokens[:count], cut)
        self._open, self._last_buffer = tokens[count:], buffer
        return self._reading(buffer, tokens[count:], math.inf if is_final else self._cut / SAMPLE_RATE)

    def _forget(self, cut: int) -> None:
        """The `cut` counts the stream's samples."""
        blank = on_device([self._head.blank], self._model.backend.device)
        self._cache, self._state = self._model.module.encoder.start(LEFT_FRAMES), self._head.start(blank)
        self._cut, self._before, self._fixed = cut, np.zeros(0, np.float32), []
        self._open, self._last_buffer = list[Token](), Window.empty()  # the last step's, and its tokens after the cut

    def _features(self, buffer: Window) -> Tensor:
        """[mels, F], after the cut. Audio that the stream has dropped was a pause, and is left out."""
        if buffer.first_sample > self._cut:
            gone, last = [token for token in self._open if token.time < buffer.start], self._last_buffer
            self._move_cut(last, gone, min(buffer.start, last.end))
            self._cut, self._open = buffer.first_sample, self._open[len(gone) :]
        device = self._model.backend.device
        samples = normalise_level(np.concatenate([self._before, buffer.samples[self._cut - buffer.first_sample :]]))
        samples = np.pad(samples, (0, max(0, len(self._before) + HOP_SAMPLES - len(samples))))
        inputs = on_device(torch.from_numpy(samples)[None], device), on_device([len(samples)], device)
        return self._model.module.filterbank(*inputs)[0][0, :, len(self._before) // HOP_SAMPLES :]

    def _search(self, buffer: Window) -> list[Token]:
        if self._encoded is None:
            self.encode_together([(self, buffer)])
        memory, self._encoded = Memory.unpadded(cast(Tensor, self._encoded)), None
        search = TransducerSearch(
            self._head, memory, self._options.beam_size, self._model.biasing_scorers(self._options)
        )
        search.resume(self._state, [token.id for token in self._fixed[-PRIMING_TOKENS:]])
        (path,), cut = search.run(), self._cut / SAMPLE_RATE
        times = (cut + frame * self._frame_seconds for frame in path.frames)
        return self._without_repeat(list(map(Token, path.tokens, path.scores, times)))

    def _without_repeat(self, tokens: list[Token]) -> list[Token]:
        """Near the end of its audio it gives tokens early. So what lies after a cut may be some fixed words again."""
        said, words = self._words(self._fixed), self._words([*self._fixed, *tokens])
        if not said:
            return tokens
        count, starts = len(self._fixed), self._word_starts([*self._fixed, *tokens])
        starts, words = [*(first - count for first in starts[len(said) :]), len(tokens)], words[len(said) :]
        latest = self._cut / SAMPLE_RATE + MAX_DRIFT
        for size in range(len(words), 0, -1):
            # What is really said twice was heard twice by the pass that made the cut.
            is_extra = self._words(self._open)[:size] != words[:size] or words[size : 2 * size] == words[:size]
            if words[:size] == said[-size:] and tokens[starts[size - 1]].time < latest and is_extra:
                return tokens[starts[size] :]
        return tokens[starts[0] :]  # the end of the last fixed word comes too late

    def _words(self, tokens: Sequence[Token]) -> list[str]:
        return [fold(word.text) for word in group_words([self._tokenizer.piece(token.id) for token in tokens])]

    def _has_skipped(self, buffer: Window, tokens: Sequence[Token]) -> bool:
        """Its caches can lead it to take speech for silence, and then it goes on doing so."""
        peaks = [token.time - buffer.start for token in (*self._fixed, *tokens) if token.time >= buffer.start]
        cut = self._cut / SAMPLE_RATE - buffer.start
        return len(self._before) > 0 and any(end > cut for _, end in skipped_speech(buffer, peaks))

    def _next_cut(self, buffer: Window, tokens: Sequence[Token]) -> tuple[int, float]:
        """How many of the tokens lie before it, and its time."""
        cut, latest = self._cut / SAMPLE_RATE, buffer.end - LOOK_AHEAD
        if len(self._before) / SAMPLE_RATE + buffer.end - cut < FIRST_CUT:
            return 0, cut
        quiet_from = (tokens[-1].time + WORD_REACH if tokens else cut) - buffer.start
        if quiet_from < latest - buffer.start and not buffer.speech_seconds(
            quiet_from, latest - buffer.start, SPEECH_THRESHOLD
        ):
            return len(tokens), latest
        starts = [first for first in self._word_starts(tokens) if tokens[first].time <= latest]
        starts = [first for first in starts if not first or tokens[first].time > tokens[first - 1].time]
        return (starts[-1], tokens[starts[-1]].time - self._frame_seconds) if starts else (0, cut)

    def _move_cut(self, buffer: Window, tokens: Sequence[Token], cut: float) -> None:
        frames = max(0, (round(cut * SAMPLE_RATE) - self._cut) // self._frame_samples)
        passed = buffer.samples[self._cut - buffer.first_sample :][: frames * self._frame_samples]
        self._before = np.concatenate([self._before, passed])[-round(HISTORY * SAMPLE_RATE) :]
        self._cut += len(passed)
        self._cache.keep(frames)
        self._fixed += tokens
        for token in tokens:
            self._state = self._head.advance(self._state, on_device([token.id], self._model.backend.device))
