"""Token timestamps from cross-attention or CTC forced alignment, and where the edges of words lie among them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from torch import Tensor

from asr.align.path import token_boundaries

_TOKEN_EXTENT = 0.2  # seconds that a token is taken to reach from its peak, where no other token bounds it


@dataclass(frozen=True)
class EdgeFit:
    """Where words' edges lie among one kind of token times, in seconds: a linear fit to labels of dev-clean.

    A peak is a single moment, and the more letters its token has, the longer the sound goes on around it.
    """

    # The start of a word after a pause, from the peak of its first token.
    start_offset: float
    start_per_letter: float
    # The boundary of two words that run together, from the peak of the first one's last token.
    join_offset: float
    join_share: float  # of the time to the next word's first peak
    join_reach: float  # a share of the time to the next token's start
    join_per_letter: float  # of that last token
    join_per_next_letter: float  # of the next word's first token
    # The end of a word before a pause, from the same peak.
    end_offset: float
    end_reach: float
    end_per_letter: float
    # Nats for each second by which the audio moves such an edge. The closer the fit, the higher the cost.
    start_cost: float
    join_cost: float
    end_cost: float


# Fitted on three sizes of Whisper.
_ATTENTION_EDGES = EdgeFit(
    start_offset=-0.075,
    start_per_letter=-0.012,
    join_offset=-0.075,
    join_share=0.2,
    join_reach=0.91,
    join_per_letter=0.013,
    join_per_next_letter=-0.004,
    end_offset=0.04,
    end_reach=1.0,
    end_per_letter=0.02,
    start_cost=30.0,
    join_cost=55.0,
    end_cost=36.0,
)
# Fitted on Parakeet's transducer and its CTC model together. Their starts are only midpoints, and add nothing.
_SPIKE_EDGES = EdgeFit(
    start_offset=0.08,
    start_per_letter=-0.023,
    join_offset=-0.02,
    join_share=0.52,
    join_reach=0.0,
    join_per_letter=0.015,
    join_per_next_letter=-0.007,
    end_offset=0.025,
    end_reach=0.0,
    end_per_letter=0.037,
    start_cost=15.0,
    join_cost=30.0,
    end_cost=20.0,
)


class TokenTimes(NamedTuple):
    starts: list[float]  # of each token, and of the stop token
    peaks: list[float]  # each token's attention peak, or CTC spike
    fit: EdgeFit = _ATTENTION_EDGES


def times_from_attention(attention: Tensor, frame_seconds: float, lead: float) -> TokenTimes:
    """From the attention [U + 1, T] that predicted each token and the stop token, `lead` ahead of their sounds."""
    starts, last = token_boundaries(attention), attention.shape[1] - 1
    peaks = [
        min(first, last) + int(row[min(first, last) : max(end, first + 1)].argmax())
        for row, (first, end) in zip(attention.numpy(), pairwise(starts), strict=False)
    ]
    if peaks:  # the path may give the first token much of what comes before it
        starts[0] = max(0, peaks[0] - round(_TOKEN_EXTENT / frame_seconds))

    def seconds(frames: Sequence[int]) -> list[float]:
        return [max(0.0, frame * frame_seconds + lead) for frame in frames]

    return TokenTimes(seconds(starts), seconds(peaks))


def times_from_ctc(marks: Sequence[float], is_sound: Sequence[bool], frame_seconds: float) -> TokenTimes:
    """From each token's first frame. A bare space spikes anywhere in a pause, so it takes the next sound's time."""
    peaks = [(mark + 0.5) * frame_seconds for mark in marks]
    sounds = [peak for peak, counts in zip(peaks, is_sound, strict=True) if counts] or [0.0]
    midpoints = [(a + b) / 2 for a, b in pairwise(sounds)]
    edges = [max(0.0, sounds[0] - _TOKEN_EXTENT), *midpoints, sounds[-1] + _TOKEN_EXTENT]
    return TokenTimes([edges[count] for count in np.cumsum([0, *is_sound])], peaks, _SPIKE_EDGES)
