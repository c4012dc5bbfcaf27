"""Token timestamps from cross-attention or CTC forced alignment, and word timestamps from those."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from torch import Tensor

from asr.align.path import token_boundaries
from asr.align.pauses import Span
from asr.align.words import WordTokens


@dataclass(frozen=True)
class TimingConfig:
    """All in seconds."""

    token_extent: float = 0.2  # how far a token is taken to reach from its peak, where no other token bounds it
    max_pause_distance: float = 0.1  # a pause this near a word boundary belongs to it, since boundaries are inexact
    long_pause: float = 0.3  # a longer one is not inside a word, so it goes to the nearest boundary at any distance
    onset_pad: float = 0.03  # a word begins below the level that ends a pause
    offset_pad: float = 0.06  # and fades below the level that begins one
    min_word: float = 0.04  # so that a word that the path gave no frames still has a duration


_TIMING = TimingConfig()


class TokenTimes(NamedTuple):
    starts: list[float]  # of each token, and of the stop token
    peaks: list[float]  # each token's attention peak, or CTC spike


def times_from_attention(attention: Tensor, frame_seconds: float, lead: float) -> TokenTimes:
    """From the attention [U + 1, T] that predicted each token and the stop token, `lead` ahead of their sounds."""
    starts, last = token_boundaries(attention), attention.shape[1] - 1
    peaks = [
        min(first, last) + int(row[min(first, last) : max(end, first + 1)].argmax())
        for row, (first, end) in zip(attention.numpy(), pairwise(starts), strict=False)
    ]
    if peaks:  # the path may give the first token much of what comes before it
        starts[0] = max(0, peaks[0] - round(_TIMING.token_extent / frame_seconds))
    return TokenTimes(*([max(0.0, frame * frame_seconds + lead) for frame in frames] for frames in (starts, peaks)))


def times_from_ctc(marks: Sequence[int], is_sound: Sequence[bool], frame_seconds: float) -> TokenTimes:
    """From each token's first frame. A bare space spikes anywhere in a pause, so it takes the next sound's time."""
    peaks = [(mark + 0.5) * frame_seconds for mark in marks]
    sounds = [peak for peak, counts in zip(peaks, is_sound, strict=True) if counts] or [0.0]
    midpoints = [(a + b) / 2 for a, b in pairwise(sounds)]
    edges = [max(0.0, sounds[0] - _TIMING.token_extent), *midpoints, sounds[-1] + _TIMING.token_extent]
    return TokenTimes([edges[count] for count in np.cumsum([0, *is_sound])], peaks)


def word_times(words: Sequence[WordTokens], starts: Sequence[float], pauses: Sequence[Span], end: float) -> list[Span]:
    """Each word lasts until the next begins, unless a pause lies at or near that boundary. Then neither covers it."""
    boundaries = np.minimum([*(starts[word.first] for word in words), starts[-1]], end)
    # A word that the path gave no frames takes a few from the words before it.
    steps = _TIMING.min_word * np.arange(len(boundaries))
    boundaries = np.maximum(np.minimum.accumulate((boundaries - steps)[::-1])[::-1] + steps, 0)
    # Punctuation is aligned somewhere between two words, so a boundary reaches back to it.
    earliest = np.array([boundaries[0], *(starts[word.spoken_end] for word in words)])
    pauses_at = defaultdict(list)
    for first, last in pauses:
        distances = np.maximum(0, np.maximum(first - boundaries, earliest - last))
        nearest = int(np.argmin(distances + 1e-3 * np.abs(boundaries - last)))  # the second term breaks ties
        if distances[nearest] <= _TIMING.max_pause_distance or last - first > _TIMING.long_pause:
            pauses_at[nearest].append((first, last))

    times, previous = list[Span](), 0.0
    for index, (start, stop) in enumerate(pairwise(boundaries.tolist())):
        if before := pauses_at[index]:
            start = min(before[-1][1] - _TIMING.onset_pad, max(start, stop - _TIMING.min_word))
        start = max(start, previous)
        if after := pauses_at[index + 1]:
            trimmed = after[0][0] + _TIMING.offset_pad
            if trimmed >= start + _TIMING.min_word:  # a soft word can lie within a "pause"
                stop = trimmed
        previous = min(max(stop, start), end)
        times.append((min(start, previous), previous))
    return times
