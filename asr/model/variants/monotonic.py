"""Monotonic chunkwise attention (Raffel et al., 2017; Chiu and Raffel, 2018).

Shapes: B clips, K beams, U tokens, H heads, T frames.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from asr.model.attention import CrossAttention, energies, merge_heads, split_heads
from asr.model.config import Monotonic
from asr.model.state import DecoderState, LayerState

LOG_ZERO = -1e4  # finite, because -inf gives NaN gradients
_CERTAIN = 30.0  # an energy beyond this changes no probability, and would cost the cumulative sums their precision


class MonotonicAttention(CrossAttention):
    """Each head scans on from where it last stopped, and attends to the chunk that ends where it stops next.

    Training takes the expectation over stops. Evaluation makes hard decisions.
    """

    marks_end = True

    def __init__(self, width: int, heads: int, config: Monotonic) -> None:
        super().__init__(width, heads)
        self.chunk, self.noise, self.must_advance = config.chunk, config.noise, config.must_advance
        self.offset = nn.Parameter(torch.full((heads,), config.offset))
        # Added when a scan runs out of audio. The last chunk is silence, and would pass for any other pause.
        self.end = nn.Parameter(torch.empty(heads, 1, width // heads))
        nn.init.normal_(self.end)
        self.chunk_query = nn.Linear(width, width)

    def attend(
        self, queries: Tensor, beams: int, layer: LayerState, state: DecoderState, need_weights: bool
    ) -> tuple[Tensor, Tensor]:
        stopping = energies(queries, layer.keys).float() + self.offset[:, None, None]
        if self.training and self.noise:  # pushes the energies away from 0, where hard and soft decisions differ
            stopping = stopping + self.noise * torch.randn_like(stopping)
        past_last = torch.arange(stopping.shape[-1], device=stopping.device) - (state.frames[:, None, None, None] - 1)
        stopping = stopping.clamp(-_CERTAIN, _CERTAIN)
        steps = stopping.unflatten(2, (beams, -1)).permute(3, 0, 2, 1, 4)  # [U, B, K, H, T]
        previous = layer.recurrent
        if previous is None:
            previous = torch.full_like(steps[0], LOG_ZERO)
            previous[..., 0] = 0
        rows = (expected_stops if self.training else hard_stops)(steps, previous, int(self.must_advance))
        layer.recurrent = rows[-1]
        stops = rows.permute(1, 3, 2, 0, 4).flatten(2, 3).clamp(min=-60).exp() * (past_last < 0)  # none subnormal
        ran_out = (1 - stops.sum(-1, keepdim=True)).clamp(min=0)  # a scan that finds nothing stops at the last frame
        stops = stops + ran_out * (past_last == 0)
        (chunk_queries,) = split_heads(self.chunk_query(merge_heads(queries)), 1, self.heads)
        weights = chunk_weights(stops, energies(chunk_queries, layer.keys).float(), self.chunk)
        return (weights.to(layer.values.dtype) @ layer.values + ran_out * self.end).to(queries.dtype), weights


def expected_stops(stopping: Tensor, previous: Tensor, advance: int) -> Tensor:
    """log P(each token stops at each frame), from energies [U, ..., T] and the same for the token before them.

    A scan begins `advance` frames after the last stop. In logs, because the usual cumulative product and clamped
    division lose most of the mass at speech lengths.
    """
    passed = functional.pad(functional.logsigmoid(-stopping[..., :-1]), (1, 0)).cumsum(-1)
    rows = []
    for to_start, to_stop in zip(passed, passed + functional.logsigmoid(stopping), strict=True):
        origin = functional.pad(previous, (advance, -advance), value=LOG_ZERO)
        rows.append(previous := to_stop + (origin - to_start).logcumsumexp(-1))
    return torch.stack(rows)


def hard_stops(stopping: Tensor, previous: Tensor, advance: int) -> Tensor:
    """The same, for the frame by which each scan has stopped with a probability of a half.

    The papers wait for one frame to reach a half by itself. But a word that spreads its probability over several
    frames is then passed, and with it all the speech up to the next word like it.
    """
    places, stop, rows = torch.arange(stopping.shape[-1], device=stopping.device), previous.argmax(-1, True), []
    for passed in functional.pad(functional.logsigmoid(-stopping), (1, 0)).cumsum(-1):
        is_passed = passed[..., 1:] > passed.gather(-1, stop + advance) - math.log(2)
        rows.append(stop := is_passed.sum(-1, True).clamp(max=len(places) - 1))
    return torch.where(places == torch.stack(rows), 0.0, LOG_ZERO)


def chunk_weights(stops: Tensor, chunk_energies: Tensor, size: int) -> Tensor:
    """The mean, over P(stop) [..., T], of a softmax over the `size` frames that end at the stop."""
    padded = functional.pad(chunk_energies, (size - 1, 0), value=LOG_ZERO)
    frames = stops.shape[-1]
    shares = torch.stack([padded[..., place : place + frames] for place in range(size)]).softmax(0) * stops
    spread = [functional.pad(share, (place, size - 1 - place)) for place, share in enumerate(shares)]
    return torch.stack(spread).sum(0)[..., size - 1 :]
