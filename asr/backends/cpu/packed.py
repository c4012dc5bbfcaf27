"""Decoder steps that spend nothing on pruned beams.

The decoder is given the live hypotheses as if they were the beams of one clip, so its linear layers and norms see no
others. Only the caches know which clip and beam each row is.
Shapes: B clips, K beams, N live hypotheses, H heads, S cache entries, d channels in a head.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from asr.backends.cpu.attention import BagAttention
from asr.model.attention import AttentionKernel
from asr.model.decoder import Decoder, Head
from asr.model.state import DecoderState, KeyValueCache, LayerState
from asr.search.incremental import IncrementalDecoder

_SWEEP_EVERY = 12  # steps; a sweep copies the whole self-attention cache, and between sweeps it fills with junk


class _Rows:
    """Which of the B·K beams are live in this step."""

    live: Tensor | None = None  # None while all are, and nothing is packed
    shape = (0, 0)

    def pack(self, x: Tensor) -> Tensor:
        """[B, H, K, d] to [1, H, N, d]."""
        return x if self.live is None else x.transpose(1, 2).flatten(0, 1)[self.live].transpose(0, 1)[None]

    def unpack(self, x: Tensor) -> Tensor:
        if self.live is None:
            return x
        whole = x.new_zeros(self.shape[0] * self.shape[1], x.shape[1], x.shape[3])
        return whole.index_copy_(0, self.live, x[0].transpose(0, 1)).unflatten(0, self.shape).transpose(1, 2)


class _PackedCache(KeyValueCache):
    def __init__(self, rows: _Rows) -> None:
        super().__init__()
        self._rows = rows

    def attend(
        self, kernel: AttentionKernel, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None
    ) -> Tensor:
        queries, keys, values = map(self._rows.unpack, (queries, keys, values))
        return self._rows.pack(super().attend(kernel, queries, keys, values, bias))


class _PackedLayer(LayerState):
    def __init__(self, layer: LayerState, rows: _Rows) -> None:
        super().__init__(layer.keys, layer.values, _PackedCache(rows))
        self._rows = rows

    def attend(
        self, kernel: AttentionKernel, queries: Tensor, bias: Tensor | None, need_weights: bool
    ) -> tuple[Tensor, Tensor | None]:
        rows, (clips, beams) = self._rows, self._rows.shape
        if rows.live is not None and isinstance(kernel, BagAttention) and kernel.suits(len(rows.live), clips):
            found = kernel.ragged(queries[0].transpose(0, 1), rows.live // beams, self.keys, self.values, bias)
            return found[0].transpose(0, 1)[None], found[1].transpose(0, 1)[None]
        context, weights = super().attend(kernel, rows.unpack(queries), bias, need_weights)
        return rows.pack(context), None if weights is None else rows.pack(weights)


class _PackedState(DecoderState):
    def __init__(self, state: DecoderState, rows: _Rows) -> None:
        layers: list[LayerState] = [_PackedLayer(layer, rows) for layer in state.layers]
        super().__init__(layers, state.key_bias, state.frames, state.is_padded)
        self._rows = rows

    def advance(self, beams: int, count: int) -> Tensor | None:
        return super().advance(self._rows.shape[1], count)

    def sweep(self) -> None:
        """Drops the entries that no beam descends from, which are most of them."""
        assert self.ancestry is not None
        is_used = self.ancestry.isfinite().any(1)
        entries = is_used.int().argsort(dim=1, descending=True, stable=True)[:, : int(is_used.sum(1).max())]
        self.ancestry = self.ancestry.gather(2, entries[:, None].expand(-1, self.ancestry.shape[1], -1))
        for cache in (layer.self_attention for layer in self.layers):
            cache.length = entries.shape[1]
            for buffer in cache.buffers:
                for clip, kept in zip(buffer, entries, strict=True):
                    clip[:, : cache.length] = torch.index_select(clip, 1, kept)


class PackedDecoder(IncrementalDecoder):
    _state: _PackedState

    def __init__(self, decoder: Decoder, state: DecoderState, heads: Sequence[Head] = ()) -> None:
        """`state` has no tokens yet."""
        self._rows = _Rows()
        super().__init__(decoder, _PackedState(state, self._rows), heads)

    def step(self, tokens: Tensor, live: Tensor) -> tuple[Tensor, Tensor]:
        clips, beams, _ = tokens.shape
        is_packed = len(live) < clips * beams
        self._rows.live, self._rows.shape = live if is_packed else None, (clips, beams)
        return self._last_outputs(tokens.flatten(0, 1)[live][None] if is_packed else tokens)

    def reorder(self, parents: Tensor) -> None:
        super().reorder(parents)
        if self._state.position % _SWEEP_EVERY == 0 and parents.shape[1] > 1:
            self._state.sweep()
