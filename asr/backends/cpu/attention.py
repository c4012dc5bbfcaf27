"""Attention kernels that beat torch's fused one on some processors.

Shapes: B clips, H heads, Q queries of a clip, N queries in all, T keys, d channels in a head.
"""

import torch
from torch import Tensor
from torch.nn import functional

from asr.backends.kernels import CastAttention

_MAX_SCORES = 2**20  # elements; more would leave the processor's cache, so heads then go one at a time
_MAX_BAG_QUERIES = 8  # for each clip; beyond this a matrix product wins


class UnfusedAttention(CastAttention):
    """Two matrix products and a softmax."""

    def forward(
        self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None, is_causal: bool = False
    ) -> Tensor:
        keys, values = self.for_cache(keys, values)
        if is_causal:
            bias = torch.full((queries.shape[2], keys.shape[2]), -torch.inf).triu_(1)
        if queries.shape[:3].numel() * keys.shape[2] < _MAX_SCORES:
            return self.with_weights(queries, keys, values, bias)[0]
        heads = zip(queries.split(1, 1), keys.split(1, 1), values.split(1, 1), strict=True)
        return torch.cat([self.with_weights(*head, bias)[0] for head in heads], dim=1)

    def for_cache(self, keys: Tensor, values: Tensor, is_final: bool = False) -> tuple[Tensor, Tensor]:
        """The product is a third faster with each key channel's frames in a row."""
        keys, values = super().for_cache(keys, values)
        return (keys.mT.contiguous().mT, values.contiguous()) if is_final else (keys, values)


class BagAttention(UnfusedAttention):
    """Cross attention for the few queries of a decoder step, whose cost is reading the cache.

    Both products are weighted sums of rows, which is what an embedding bag computes. It is torch's one CPU kernel that
    reads fp16 and adds in fp32 on any processor, and clips may differ in their number of queries.
    """

    def __init__(self) -> None:
        super().__init__(torch.float16)

    def suits(self, queries: int, clips: int) -> bool:
        return queries <= _MAX_BAG_QUERIES * clips

    def forward(
        self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None, is_causal: bool = False
    ) -> Tensor:
        return self.with_weights(queries, keys, values, bias)[0]

    def with_weights(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None) -> tuple[Tensor, Tensor]:
        clips, _, count, _ = queries.shape
        bias = queries.new_zeros(clips, 1, 1, 1) if bias is None else bias
        if self.suits(clips * count, clips):
            owners = torch.arange(clips).repeat_interleave(count)
            found = self.ragged(queries.transpose(1, 2).flatten(0, 1), owners, keys, values, bias)
            context, weights = (each.unflatten(0, (clips, count)).transpose(1, 2) for each in found)
            return context, weights
        plain, parts = super().with_weights, zip(*(x.split(1) for x in (queries, keys, values, bias)), strict=True)
        contexts, all_weights = zip(*(plain(q, k.float(), v.float(), b) for q, k, v, b in parts), strict=True)
        return torch.cat(contexts), torch.cat(all_weights)

    def ragged(
        self, queries: Tensor, owners: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Queries [N, H, d], each for the clip in `owners` [N]. Returns the context and the weights [N, H, T]."""
        _, heads, channels = queries.shape
        blocks = (owners[:, None] * heads + torch.arange(heads)).int()  # [N, H]
        scores = _sums(keys.mT, blocks, queries * channels**-0.5).float()
        weights = (scores if bias is None else scores.add_(bias[owners, 0])).softmax(-1)
        return _sums(values, blocks, weights).to(queries.dtype), weights


def _sums(table: Tensor, blocks: Tensor, weights: Tensor) -> Tensor:
    """[N, H, columns]: the rows of those `blocks` of the table [B, H, rows, columns], each times its weight."""
    size = table.shape[2]
    indices = blocks.view(-1, 1) * size + torch.arange(size, dtype=torch.int32)
    sums = functional.embedding_bag(
        indices, table.flatten(0, 2), mode="sum", per_sample_weights=weights.flatten(0, 1).half()
    )
    return sums.unflatten(0, blocks.shape)
