"""The decoder's caches. The caller owns them, so any number of searches can share one model.

Shapes: B clips, K beams, U new tokens, H heads, T encoder frames, N cache slots, d channels in a head.
"""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from asr.model.memory import as_bias

_SPARE_SLOTS = 160  # 32 steps of 5 beams


class KeyValueCache:
    """Self-attention keys and values of every token of every beam, in order of arrival. It is never reordered."""

    def __init__(self) -> None:
        self.buffers: list[Tensor] = []  # keys and values, [B, H, capacity, d]
        self.length = 0

    def extend(self, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        used, self.length = self.length, self.length + keys.shape[2]
        if not used:  # training never makes a second call, so it pays for no buffer
            self.buffers = [keys, values]
            return keys, values
        for index, new in enumerate((keys, values)):
            if self.length > self.buffers[index].shape[2]:
                larger = new.new_empty(*new.shape[:2], self.length + _SPARE_SLOTS, new.shape[3])
                larger[:, :, :used] = self.buffers[index][:, :, :used]
                self.buffers[index] = larger
            self.buffers[index][:, :, used : self.length] = new
        return self.buffers[0][:, :, : self.length], self.buffers[1][:, :, : self.length]


@dataclass
class LayerState:
    keys: Tensor  # [B, H, T, d] for cross attention, shared by all the beams of a clip
    values: Tensor
    own: KeyValueCache = field(default_factory=KeyValueCache)
    carried: Tensor | None = None  # [B, K, ...], whatever a kind of cross attention keeps from token to token


@dataclass
class DecoderState:
    layers: list[LayerState]
    key_bias: Tensor  # [B, T]
    frames: Tensor  # [B]
    per_clip: dict[str, Tensor] = field(default_factory=dict)  # [B, ...], whatever a kind of decoder keeps
    position: int = 0
    ancestry: Tensor | None = None  # [B, K, N], a bias that lets each beam see only the slots of its own past

    def admit(self, beams: int, count: int) -> Tensor:
        """Make room for `count` tokens on each beam, and return their self-attention bias [B or 1, 1, K·U, N]."""
        slots = torch.arange(beams * count, device=self.frames.device)
        fresh = as_bias((slots[:, None] // count == slots // count) & (slots[:, None] >= slots))
        bias = fresh[None]
        if self.ancestry is not None:
            bias = torch.cat([self.ancestry.repeat_interleave(count, 1), bias.expand(len(self.frames), -1, -1)], -1)
        self.ancestry = bias[:, count - 1 :: count].expand(len(self.frames), -1, -1)
        self.position += count
        return bias[:, None]

    def reorder(self, clips: Tensor | None, parents: Tensor) -> None:
        """Keep only `clips` (all, if None), and let beam k of each go on from beam `parents[clip, k]`."""
        assert self.ancestry is not None
        if clips is not None:
            self.key_bias, self.frames, self.ancestry = self.key_bias[clips], self.frames[clips], self.ancestry[clips]
            self.per_clip = {name: tensor[clips] for name, tensor in self.per_clip.items()}
            moves = [(place, clip) for place, clip in enumerate(clips.tolist()) if place != clip]
            for layer in self.layers:
                layer.keys, layer.values, *layer.own.buffers = (
                    _compacted(cache, moves, len(clips)) for cache in (layer.keys, layer.values, *layer.own.buffers)
                )
                layer.carried = None if layer.carried is None else layer.carried[clips]
        rows = torch.arange(len(parents), device=parents.device)[:, None]
        self.ancestry = self.ancestry[rows, parents]
        for layer in self.layers:
            layer.carried = None if layer.carried is None else layer.carried[rows, parents]

    def restarted(self) -> "DecoderState":
        """A state with no tokens that takes over this one's cross-attention keys and values."""
        layers = [LayerState(layer.keys, layer.values) for layer in self.layers]
        return DecoderState(layers, self.key_bias, self.frames, self.per_clip)


def _compacted(cache: Tensor, moves: list[tuple[int, int]], count: int) -> Tensor:
    """In place, copying only the clips that move: a whole cache costs more to copy than a step does to run."""
    if any(clip < place for place, clip in moves):
        raise ValueError("a clip may only move to an earlier place")
    for place, clip in moves:
        cache[place] = cache[clip]
    return cache[:count]
