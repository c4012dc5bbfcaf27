"""Groups timed words into short phrases, each likely to be one speaker's, and embeds the phrases and their words."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice, pairwise
from math import ceil
from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from asr.audio import SAMPLE_RATE, Samples
from asr.speakers.encoder import FRAME_SECONDS, SpeakerEncoder
from asr.text.punctuation import ends_clause, ends_sentence

Floats = NDArray[np.float32]


class TimedWord(Protocol):
    @property
    def word(self) -> str: ...
    @property
    def start(self) -> float: ...
    @property
    def end(self) -> float: ...


_PAUSE = 0.25  # seconds; the speaker may change in a longer one
_MAX_SECONDS = 3.0  # longer ones give better embeddings, and hide more changes of speaker
_CLAUSE_BONUS = 0.1  # seconds of pause that a comma is worth, where a long phrase is split
_OFF_CENTRE_PENALTY = 0.3  # likewise, for each length of the phrase from its middle
_MIN_SECONDS = 1.0  # a shorter phrase is repeated, since the encoder has met no shorter clips
_LENGTH_STEP = 0.25  # seconds; phrases are repeated to a multiple of it, so that batches need no mask
_WORD_SECONDS = 0.5  # the least that is pooled around a word
_INSTANT = 0.1  # seconds that a phrase with no length counts for
_POOL = 128  # phrases whose audio is held at once
_BATCH_SECONDS = 16.0  # more would leave a CPU's cache


class Embedded(NamedTuple):
    phrase: Floats  # [192]
    words: Floats  # [words, 192]
    seconds: float


def unit(vectors: Floats) -> Floats:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)


def seconds_of(words: Sequence[TimedWord]) -> float:
    return max(words[-1].end - words[0].start, _INSTANT)


def cut_phrases(words: Sequence[TimedWord]) -> list[range]:
    cuts = [
        index
        for index, (word, following) in enumerate(pairwise(words), start=1)
        if ends_sentence(word.word) or following.start - word.end > _PAUSE
    ]
    return [part for ends in pairwise([0, *cuts, len(words)] if words else []) for part in _shortened(words, *ends)]


def _shortened(words: Sequence[TimedWord], first: int, last: int) -> Iterator[range]:
    start, end = words[first].start, words[last - 1].end
    if end - start <= _MAX_SECONDS or last - first < 2:
        yield range(first, last)
        return

    def score(cut: int) -> float:
        pause = words[cut].start - words[cut - 1].end + _CLAUSE_BONUS * ends_clause(words[cut - 1].word)
        return pause - _OFF_CENTRE_PENALTY * abs(words[cut].start - (start + end) / 2) / (end - start)

    cut = max(range(first + 1, last), key=score)
    yield from _shortened(words, first, cut)
    yield from _shortened(words, cut, last)


class Batch(NamedTuple):
    places: Sequence[int]  # of its phrases
    samples: Floats  # [B, samples]
    spans: Sequence[Floats]  # of each phrase's words [words, 2], in seconds of its clip
    seconds: Sequence[float]  # of each phrase


def phrase_batches(phrases: Sequence[Sequence[TimedWord]], blocks: Iterable[Samples]) -> Iterator[list[Batch]]:
    """The batches of one pool after another, from a single pass over the audio."""
    clips = enumerate(_clips(phrases, iter(blocks)))
    while pool := sorted(islice(clips, _POOL), key=lambda each: len(each[1])):
        batches = []
        for length, group in groupby(pool, lambda each: len(each[1])):
            while batch := list(islice(group, ceil(_BATCH_SECONDS * SAMPLE_RATE / length))):
                places, samples = zip(*batch, strict=True)
                spans = [np.float32([(w.start, w.end) for w in phrases[i]]) - phrases[i][0].start for i in places]  # type: ignore[arg-type]
                batches.append(Batch(places, np.stack(samples), spans, [seconds_of(phrases[i]) for i in places]))
        yield batches


def _clips(phrases: Sequence[Sequence[TimedWord]], blocks: Iterator[Samples]) -> Iterator[Samples]:
    held, offset = np.zeros(0, np.float32), 0
    for words in phrases:
        seconds = min(seconds_of(words), 2 * _MAX_SECONDS)
        first = max(offset, round(words[0].start * SAMPLE_RATE))
        last = first + round(seconds * SAMPLE_RATE)
        while offset + len(held) < last and (block := next(blocks, None)) is not None:
            passed = min(first - offset, len(held))
            held, offset = np.concatenate([held[passed:], block]), offset + passed
        length = ceil(max(seconds, _MIN_SECONDS) / _LENGTH_STEP) * _LENGTH_STEP
        yield np.resize(held[first - offset : last - offset], round(length * SAMPLE_RATE))


@torch.inference_mode()
def embed(encoder: SpeakerEncoder, batch: Batch) -> list[Embedded]:
    """A word's embedding pools the frames around it, so it costs no further pass."""
    device = encoder.filterbank.taper.device
    frames = encoder(torch.from_numpy(_dithered(batch.samples)).to(device))
    times = (np.arange(frames.shape[1]) + 0.5) * FRAME_SECONDS
    pooled = np.zeros((len(frames), 1 + max(map(len, batch.spans)), len(times)), bool)  # the phrase, and each word
    pooled[:, 0] = True
    for rows, spans in zip(pooled, batch.spans, strict=True):
        reach = np.maximum(spans[:, 1] - spans[:, 0], _WORD_SECONDS) / 2
        rows[1 : 1 + len(spans)] = np.abs(times - spans.mean(1, keepdims=True)) <= reach[:, None]
    vectors = encoder.embed(frames, torch.from_numpy(pooled).to(device)).half().cpu().numpy()
    return [
        Embedded(each[0], each[1 : 1 + len(spans)], seconds)
        for each, spans, seconds in zip(vectors, batch.spans, batch.seconds, strict=True)
    ]


_DITHER = 30.0  # dB under each clip


def _dithered(clips: Floats) -> Floats:
    """The logarithm magnifies what a codec leaves in empty bands, and the encoder takes that for part of a voice."""
    noise = np.random.default_rng(0).standard_normal(clips.shape[1], np.float32)
    return clips + noise * clips.std(1, keepdims=True) * 10 ** (-_DITHER / 20)
