"""When each token of a window was read, by attention or by CTC, and from that when each word was said."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from torch import Tensor

from asr.align.path import token_boundaries
from asr.align.pauses import Span
from asr.align.words import WordTokens

_MARK_REACH = 0.2  # how far a sound is taken to reach from where it was read, if no other sound bounds it
_NEAR, _LONG_PAUSE = 0.1, 0.3
_ATTACK, _DECAY = 0.03, 0.06  # a word begins, and fades, below the level that ends a pause
_SHORTEST_WORD = 0.04


class TokenTimes(NamedTuple):
    starts: list[float]  # of each token, and of the stop token
    peaks: list[float]  # where each token was read


def by_attention(attention: Tensor, frame_seconds: float, lead: float) -> TokenTimes:
    """From the attention [U + 1, T] that predicted each token and the stop token, `lead` ahead of their sounds."""
    starts, last = token_boundaries(attention), attention.shape[1] - 1
    peaks = [
        min(first, last) + int(row[min(first, last) : max(end, first + 1)].argmax())
        for row, (first, end) in zip(attention.numpy(), pairwise(starts), strict=False)
    ]
    if peaks:  # the path may give the first token much of what comes before it
        starts[0] = max(0, peaks[0] - round(_MARK_REACH / frame_seconds))
    return TokenTimes(*([max(0.0, frame * frame_seconds + lead) for frame in frames] for frames in (starts, peaks)))


def by_ctc(marks: Sequence[int], is_sound: Sequence[bool], frame_seconds: float) -> TokenTimes:
    """From each token's first frame. A bare space is marked anywhere in a pause, so it takes the next sound's time."""
    peaks = [(mark + 0.5) * frame_seconds for mark in marks]
    sounds = [peak for peak, counts in zip(peaks, is_sound, strict=True) if counts] or [0.0]
    edges = [max(0.0, sounds[0] - _MARK_REACH), *((a + b) / 2 for a, b in pairwise(sounds)), sounds[-1] + _MARK_REACH]
    return TokenTimes([edges[count] for count in np.cumsum([0, *is_sound])], peaks)


def word_times(words: Sequence[WordTokens], starts: Sequence[float], pauses: Sequence[Span], end: float) -> list[Span]:
    """Each word lasts until the next begins, unless a pause lies at or near that join. Then neither covers it."""
    joins = np.minimum([*(starts[word.first] for word in words), starts[-1]], end)
    # A word that the path gave no frames takes a few from the words before it.
    steps = _SHORTEST_WORD * np.arange(len(joins))
    joins = np.maximum(np.minimum.accumulate((joins - steps)[::-1])[::-1] + steps, 0)
    # Punctuation is read somewhere in the join, which so reaches back to it.
    earliest = np.array([joins[0], *(starts[word.spoken_end] for word in words)])
    at_join = defaultdict(list)
    for first, last in pauses:
        distances = np.maximum(0, np.maximum(first - joins, earliest - last))
        nearest = int(np.argmin(distances + 1e-3 * np.abs(joins - last)))
        if distances[nearest] <= _NEAR or last - first > _LONG_PAUSE:
            at_join[nearest].append((first, last))

    times, previous = list[Span](), 0.0
    for index, (start, stop) in enumerate(pairwise(joins.tolist())):
        if before := at_join[index]:
            start = min(before[-1][1] - _ATTACK, max(start, stop - _SHORTEST_WORD))
        start = max(start, previous)
        if after := at_join[index + 1]:
            trimmed = after[0][0] + _DECAY
            stop = trimmed if trimmed >= start + _SHORTEST_WORD else stop  # a soft word can lie within a "pause"
        previous = min(max(stop, start), end)
        times.append((min(start, previous), previous))
    return times
