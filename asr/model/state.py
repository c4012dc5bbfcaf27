"""The decoder's caches. The caller owns them, so any number of searches can share one model.

Attention goes through its cache, so a back end can bring caches with another layout.
Shapes: B clips, K beams, U new tokens, H heads, T encoder frames, S cache entries, d channels in a head.
"""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from asr.model.memory import as_bias

if TYPE_CHECKING:
    from asr.model.attention import AttentionKernel

_SPARE_ENTRIES = 32


class KeyValueCache:
    """Self-attention keys and values of every token of every beam, in order of arrival."""

    def __init__(self) -> None:
        self.buffers: list[Tensor] = []  # keys and values, [B, H, capacity, d]
        self.length = 0

    def attend(
        self, kernel: "AttentionKernel", queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None
    ) -> Tensor:
        """Appends the new keys and values, and attends to all of them. No bias means a plain causal mask."""
        return kernel(queries, *self._append(*kernel.for_cache(keys, values)), bias, is_causal=bias is None)

    def _append(self, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        used, self.length = self.length, self.length + keys.shape[2]
        if not used:  # training never makes a second call, so it pays for no buffer
            self.buffers = [keys, values]
            return keys, values
        for index, new in enumerate((keys, values)):
            if self.length > self.buffers[index].shape[2]:
                larger = new.new_empty(*new.shape[:2], self.length + _SPARE_ENTRIES, new.shape[3])
                larger[:, :, :used] = self.buffers[index][:, :, :used]
                self.buffers[index] = larger
            self.buffers[index][:, :, used : self.length] = new
        return self.buffers[0][:, :, : self.length], self.buffers[1][:, :, : self.length]


@dataclass
class LayerState:
    keys: Tensor  # [B, H, T, d] for cross attention, shared by all the beams of a clip
    values: Tensor
    self_attention: KeyValueCache = field(default_factory=KeyValueCache)
    recurrent: Tensor | None = None  # [B, K, ...], whatever a variant of cross attention keeps from token to token

    def attend(
        self, kernel: "AttentionKernel", queries: Tensor, bias: Tensor | None, need_weights: bool
    ) -> tuple[Tensor, Tensor | None]:
        if need_weights:
            return kernel.with_weights(queries, self.keys, self.values, bias)
        return kernel(queries, self.keys, self.values, bias), None


@dataclass
class DecoderState:
    layers: list[LayerState]
    key_bias: Tensor  # [B, T], as in `Memory`
    frames: Tensor  # [B]
    is_padded: bool = True
    per_clip: dict[str, Tensor] = field(default_factory=dict)  # [B, ...], whatever a variant of the decoder keeps
    position: int = 0
    ancestry: Tensor | None = None  # [B, K, S], a bias that lets each beam see only the entries of its own prefix

    def next_positions(self, count: int) -> Tensor:
        """[U], or [B, 1, U] if the clips differ."""
        return torch.arange(self.position, self.position + count, device=self.frames.device)

    def advance(self, beams: int, count: int) -> Tensor | None:
        """Moves on by `count` tokens on each beam. Returns their self-attention bias [B or 1, 1, K·U, S], if any."""
        self.position += count
        if self.ancestry is None and beams == 1:
            self.ancestry = self.key_bias.new_zeros(len(self.frames), 1, count)
            return None
        entries = torch.arange(beams * count, device=self.frames.device)
        bias = as_bias((entries[:, None] // count == entries // count) & (entries[:, None] >= entries))[None]
        if self.ancestry is not None:
            bias = torch.cat([self.ancestry.repeat_interleave(count, 1), bias.expand(len(self.frames), -1, -1)], -1)
        self.ancestry = bias[:, count - 1 :: count].expand(len(self.frames), -1, -1)
        return bias[:, None]

    def keep_clips(self, clips: list[int]) -> None:
        """Only these clips go on, in this order. None may move to a later place."""
        assert self.ancestry is not None and all(place <= clip for place, clip in enumerate(clips))
        index = self.frames.new_tensor(clips)
        self.key_bias, self.frames, self.ancestry = self.key_bias[index], self.frames[index], self.ancestry[index]
        self.per_clip = {name: tensor[index] for name, tensor in self.per_clip.items()}
        for layer in self.layers:
            caches = layer.keys, layer.values, *layer.self_attention.buffers
            layer.keys, layer.values, *layer.self_attention.buffers = (_compacted(cache, clips) for cache in caches)
            layer.recurrent = None if layer.recurrent is None else layer.recurrent[index]

    def reorder(self, parents: Tensor) -> None:
        """Beam k of each clip goes on from its beam `parents[clip, k]`. No keys or values are copied."""
        assert self.ancestry is not None
        clips = torch.arange(len(parents), device=parents.device)[:, None]
        self.ancestry = self.ancestry[clips, parents]
        for layer in self.layers:
            layer.recurrent = None if layer.recurrent is None else layer.recurrent[clips, parents]

    def restarted(self) -> "DecoderState":
        """A state with no tokens that shares this one's cross-attention keys and values."""
        layers = [LayerState(layer.keys, layer.values) for layer in self.layers]
        return DecoderState(layers, self.key_bias, self.frames, self.is_padded, self.per_clip)


def _compacted(cache: Tensor, clips: list[int]) -> Tensor:
    """In place, copying only the clips that move: a whole cache costs more to copy than a step does to run."""
    for place, clip in enumerate(clips):
        if place != clip:
            cache[place] = cache[clip]
    return cache[: len(clips)]
