"""Monotonic chunkwise attention (Raffel et al., 2017; Chiu and Raffel, 2018).

Shapes: B clips, K beams, U tokens, H heads, T frames.
"""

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
        # A scan that finds nothing stops at the last real frame.
        past_last = torch.arange(stopping.shape[-1], device=stopping.device) - (state.frames[:, None, None, None] - 1)
        stopping = stopping.clamp(-_CERTAIN, _CERTAIN).masked_fill(past_last >= 0, _CERTAIN)
        steps = stopping.unflatten(2, (beams, -1)).permute(3, 0, 2, 1, 4)  # [U, B, K, H, T]
        previous = layer.recurrent
        if previous is None:
            previous = torch.full_like(steps[0], LOG_ZERO)
            previous[..., 0] = 0
        rows = []
        for step in steps:
            origin = moved_on(previous, past_last) if self.must_advance else previous
            previous = expected_stop(step, origin) if self.training else hard_stop(step, origin)
            rows.append(previous)
        layer.recurrent = previous
        stops = torch.stack(rows).permute(1, 3, 2, 0, 4).flatten(2, 3).clamp(min=-60).exp()  # no subnormal numbers
        (chunk_queries,) = split_heads(self.chunk_query(merge_heads(queries)), 1, self.heads)
        weights = chunk_weights(stops, energies(chunk_queries, layer.keys).float(), self.chunk)
        ran_out = (stops * (past_last == 0)).sum(-1, keepdim=True)
        return (weights.to(layer.values.dtype) @ layer.values + ran_out * self.end).to(queries.dtype), weights


def moved_on(stop: Tensor, past_last: Tensor) -> Tensor:
    """log P(stop) [..., T], one frame later, but never beyond the frame at which `past_last` is 0."""
    later = functional.pad(stop[..., :-1], (1, 0), value=LOG_ZERO)
    return torch.where(past_last == 0, torch.logaddexp(later, stop), later.masked_fill(past_last > 0, LOG_ZERO))


def expected_stop(stopping: Tensor, previous: Tensor) -> Tensor:
    """log P(this token stops at each frame), from its energies and the same for the token before, all [..., T].

    In logs, because the usual cumulative product and clamped division lose most of the mass at speech lengths.
    """
    passed = functional.pad(functional.logsigmoid(-stopping[..., :-1]), (1, 0)).cumsum(-1)
    return (functional.logsigmoid(stopping) + passed + (previous - passed).logcumsumexp(-1)).clamp(min=LOG_ZERO)


def hard_stop(stopping: Tensor, previous: Tensor) -> Tensor:
    """The same, for the first frame from the previous stop on whose probability is at least a half."""
    places = torch.arange(stopping.shape[-1], device=stopping.device)
    can_stop = (stopping >= 0) & (places >= previous.argmax(-1, keepdim=True))
    return torch.where(places == can_stop.byte().argmax(-1, keepdim=True), 0.0, LOG_ZERO)


def chunk_weights(stops: Tensor, chunk_energies: Tensor, size: int) -> Tensor:
    """The mean, over P(stop) [..., T], of a softmax over the `size` frames that end at the stop."""
    padded = functional.pad(chunk_energies, (size - 1, 0), value=LOG_ZERO)
    frames = stops.shape[-1]
    shares = torch.stack([padded[..., place : place + frames] for place in range(size)]).softmax(0) * stops
    spread = [functional.pad(share, (place, size - 1 - place)) for place, share in enumerate(shares)]
    return torch.stack(spread).sum(0)[..., size - 1 :]
