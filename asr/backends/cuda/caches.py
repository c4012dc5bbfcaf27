"""A decoder whose caches are allocated once, with a fixed number of rows that clips take in turn.

Shapes: C clips, B rows, K beams, P prompt tokens before the last, H heads, S cache entries, T frames, d head channels.
"""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor

from asr.model.attention import AttentionKernel
from asr.model.blocks import DecoderBlock
from asr.model.decoder import Decoder, Head
from asr.model.state import DecoderState, KeyValueCache, LayerState
from asr.search.incremental import IncrementalDecoder

_ALIGNMENT = 16  # entries; the fused kernels copy a bias whose rows are not aligned


class _StaticState(DecoderState):
    """Each row has a position of its own. Its step t writes the entries from P + t·K on, one for each beam."""

    ancestry: Tensor  # [B, K, S]
    positions: Tensor  # [B]
    entries: Tensor  # [B, K], where this step's keys and values go
    used: int  # the entries that this step attends to

    def next_positions(self, count: int) -> Tensor:
        return self.positions[:, None, None]

    def advance(self, beams: int, count: int) -> Tensor:
        return self.ancestry.scatter_(2, self.entries[..., None], 0.0)[:, None, :, : self.used]

    def reorder(self, parents: Tensor) -> None:
        self.ancestry.copy_(self.ancestry.take_along_dim(parents[..., None], 1))


class _StaticCache(KeyValueCache):
    def __init__(self, state: _StaticState, buffers: list[Tensor]) -> None:
        self._state, self.buffers = state, buffers

    def attend(
        self, kernel: AttentionKernel, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None
    ) -> Tensor:
        entries = self._state.entries[:, None, :, None].expand_as(keys)
        for buffer, new in zip(self.buffers, kernel.for_cache(keys, values), strict=True):
            buffer.scatter_(2, entries, new)
        keys, values = (buffer[:, :, : self._state.used] for buffer in self.buffers)
        return kernel(queries, keys, values, bias)


class StaticDecoder(IncrementalDecoder):
    _state: _StaticState

    def __init__(self, decoder: Decoder, state: DecoderState, heads: Sequence[Head] = ()) -> None:
        """`state` has all C clips, and no tokens yet."""
        super().__init__(decoder, state, heads)
        self._all = state

    def allocate(self, prompts: Tensor, rows: int, beams: int, steps: int) -> None:
        """Feeds every clip its prompt [C, P + 1] but for the last token, which is its first step."""
        source, device = self._all, prompts.device
        self._prefix, self._beams = prompts.shape[1] - 1, torch.arange(beams, device=device)
        if self._prefix:
            self._decoder(prompts[:, None, :-1], source)
        state = self._state = _StaticState([], source.key_bias[:rows].clone(), source.frames[:rows], source.is_padded)
        state.ancestry = torch.empty(rows, beams, self._entries(steps), device=device)
        for block, layer in zip(self._decoder.blocks, source.layers, strict=True):
            _, heads, _, channels = layer.keys.shape
            empty = torch.empty(0, heads, state.ancestry.shape[2], channels, device=device)
            kinds = cast(DecoderBlock, block).attention.kernel.for_cache(empty, empty)
            cache = _StaticCache(state, [kind.new_empty(rows, *kind.shape[1:]) for kind in kinds])
            # The first clips' own memory serves as the rows: they are the first to go in, and never return.
            state.layers.append(LayerState(layer.keys[:rows], layer.values[:rows], cache))

    def admit(self, rows: Tensor, clips: Tensor) -> None:
        state, prefix = self._state, self._prefix
        state.key_bias[rows] = self._all.key_bias[clips]
        state.ancestry.index_fill_(0, rows, -torch.inf)[..., :prefix].index_fill_(0, rows, 0.0)
        for layer, source in zip(state.layers, self._all.layers, strict=True):
            layer.keys[rows], layer.values[rows] = source.keys[clips], source.values[clips]
            for index, buffer in enumerate(layer.self_attention.buffers):
                buffer.index_fill_(0, rows, 0)  # a masked entry still counts if it is NaN
                if prefix:
                    buffer[rows, :, :prefix] = source.self_attention.buffers[index][clips]

    def static_step(self, tokens: Tensor, lengths: Tensor, bucket: int) -> tuple[Tensor, Tensor]:
        """As `step`, for every beam. A row's result counts only if its length [B] is below `bucket`."""
        state = self._state
        state.positions = (self._prefix + lengths).clamp(max=self._decoder.positions.limit - 1)
        state.entries = self._prefix + lengths[:, None] * len(self._beams) + self._beams
        state.used = self._entries(bucket)
        return self._last_outputs(tokens[..., None])

    def _entries(self, steps: int) -> int:
        return -(-(self._prefix + steps * len(self._beams)) // _ALIGNMENT) * _ALIGNMENT
