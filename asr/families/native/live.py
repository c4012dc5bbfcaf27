"""A model with a chunked encoder and monotonic attention, on a stream. Each frame is encoded just once."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from asr.audio import SAMPLE_RATE
from asr.audio.filterbank import FFT_SAMPLES, HOP_SAMPLES
from asr.audio.recording import normalise_level
from asr.audio.windows import Window
from asr.data.batch import on_device
from asr.families.base.live import LiveSearch, Reading, Stops, Token
from asr.families.base.model import SearchOptions
from asr.model.memory import Memory
from asr.search.online import Node, OnlineSearch

if TYPE_CHECKING:
    from asr.families.native.model import NativeModel

_OVERHANG = FFT_SAMPLES // 2 - HOP_SAMPLES  # samples after a chunk that its last features cover
_MARGIN_HOPS = 2  # before it, which its first features reach into
_MIN_CTC_WEIGHT = 0.3  # hypotheses of different lengths cannot be compared without CTC
_SHOWN_TOKENS = 64


class MonotonicLive(LiveSearch):
    is_online = True

    def __init__(self, model: "NativeModel", options: SearchOptions) -> None:
        super().__init__(model.tokenizer, model.frame_seconds)
        self._model, self._options, self._encoder = model, options, model.module.encoder
        self._frame_samples = self._encoder.stem.stride * HOP_SAMPLES
        self._chunk = min(filter(None, self._encoder.chunk_sizes))
        self._shown = list[tuple[str, float]]()
        self._begin_utterance(0)

    def is_due(self, buffer: Window, last_step: float) -> bool:
        return self._has_chunk(buffer, max(self._next, buffer.first_sample))

    def read(self, buffer: Window, is_final: bool) -> Reading:
        if buffer.first_sample > self._next:  # a pause was dropped
            self._fix(self._search.agreed + self._search.disputed)
            self._begin_utterance(buffer.first_sample)
        samples = normalise_level(buffer.samples)
        while self._has_chunk(buffer, self._next + is_final):
            self._advance(self._encode(samples, self._next - buffer.first_sample, self._chunk))
        if is_final:
            self._search.advance(self._encode(samples, self._next - buffer.first_sample, None), is_last=True)
            self._fix(self._search.agreed)
            self._begin_utterance(buffer.first_sample + len(samples))
            return self._reading(buffer, [], math.inf)
        agreed, whole = self._tokens(self._search.agreed), self._whole_words()
        fixed_until = agreed[whole].time if agreed else self._origin
        return self._reading(buffer, [*agreed, *self._tokens(self._search.disputed)], fixed_until - 1e-6)

    def stops(self) -> Stops:
        shown = [*self._shown, *self._stops(self._search.agreed + self._search.disputed)]
        return Stops(shown[-_SHOWN_TOKENS:], self._next / SAMPLE_RATE)

    def _begin_utterance(self, first_sample: int) -> None:
        self._next, self._cache = first_sample, self._encoder.start()
        self._begin_search(first_sample / SAMPLE_RATE)

    def _begin_search(self, origin: float) -> None:
        model, options, self._origin, self._encoded = self._model, self._options, origin, list[Memory]()
        weight, scorers = max(model.ctc_weight, _MIN_CTC_WEIGHT), model.biasing_scorers(options)
        self._search = OnlineSearch(model.module, model.tokenizer, options.beam_size, weight, scorers)

    def _has_chunk(self, buffer: Window, first: int) -> bool:
        return first + self._chunk * self._frame_samples + _OVERHANG <= buffer.first_sample + len(buffer.samples)

    def _encode(self, samples: np.ndarray, first: int, frames: int | None) -> Memory:
        """So many `frames`, or all that are left."""
        margin, device = _MARGIN_HOPS * HOP_SAMPLES, self._model.backend.device
        end = len(samples) if frames is None else first + frames * self._frame_samples + _OVERHANG
        part = torch.from_numpy(np.pad(samples[max(0, first - margin) : end], (max(0, margin - first), 0)))
        features: Tensor = self._model.module.filterbank(on_device(part[None], device), on_device([len(part)], device))[
            0
        ]
        features = features[0, :, _MARGIN_HOPS:][:, : (frames or self._chunk) * self._encoder.stem.stride]
        (memory,) = self._encoder.step([features], [self._cache])
        self._cache.keep(self._chunk)
        self._next += self._chunk * self._frame_samples
        return memory

    def _advance(self, memory: Memory) -> None:
        """In speech that goes on for longer than any training clip, the search begins again after a word."""
        search = self._search
        search.advance(memory)
        self._encoded.append(memory)
        if search.frames * self._frame_seconds < self._model.max_seconds - 1:
            return
        whole = self._whole_words()
        cut = search.agreed[whole].ctc.spike if whole else 0
        if cut < search.frames // 2:  # no word has ended for a long time
            whole, cut = len(search.agreed + search.disputed), search.frames
        self._fix((search.agreed + search.disputed)[:whole])
        parts = zip(*((each.output, *each.views) for each in self._encoded), strict=True)
        rest = Memory.unpadded(*(torch.cat(each, 1)[:, cut:] for each in parts))
        self._begin_search(self._origin + cut * self._frame_seconds)
        if cut < search.frames:
            self._advance(rest)

    def _whole_words(self) -> int:
        """How many of the agreed tokens make up words that another is known to follow."""
        pieces = (self._tokenizer.piece(node.token) for node in self._search.agreed)
        return max((place for place, piece in enumerate(pieces) if piece[:1].isspace()), default=0)

    def _fix(self, nodes: list[Node]) -> None:
        self._fixed += self._tokens(nodes)
        self._shown = [*self._shown, *self._stops(nodes)][-_SHOWN_TOKENS:]

    def _tokens(self, nodes: Iterable[Node]) -> list[Token]:
        return [Token(it.token, it.score, self._origin + it.ctc.spike * self._frame_seconds) for it in nodes]

    def _stops(self, nodes: list[Node]) -> list[tuple[str, float]]:
        frames = ((it.token, float(it.stops.float().mean()) + 1) for it in nodes[-_SHOWN_TOKENS:])
        texts = ((self._tokenizer.piece(token).decode(errors="ignore"), frame) for token, frame in frames)
        return [(text, self._origin + frame * self._frame_seconds) for text, frame in texts]
