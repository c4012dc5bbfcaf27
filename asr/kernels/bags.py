"""Cross attention for the few queries of a decoder step, whose cost is reading the cache.

Shapes: B clips, H heads, Q queries of a clip, N live queries in all, T frames, d channels in a head.
"""

import torch
from torch import Tensor
from torch.nn import functional

from asr.model.attention import Product
from asr.model.state import Rows

_MOST_QUERIES = 8  # for each clip; beyond this a matrix product wins


class BagProduct(Product):
    """Both products are weighted sums of rows, which is what an embedding bag computes.

    It is torch's one CPU kernel that reads fp16 and adds in fp32 on any processor, and it can skip the dead beams.
    """

    def __init__(self) -> None:
        super().__init__(torch.float16, fused=False)

    def across(
        self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor, rows: Rows, need_weights: bool
    ) -> tuple[Tensor, Tensor | None]:
        clips, heads, count, channels = queries.shape
        live = torch.arange(clips * count) if rows.live is None else rows.live
        if len(live) > _MOST_QUERIES * clips:
            parts = zip(*(each.split(1) for each in (queries, keys, values, bias)), strict=True)
            mixed, weights = zip(*(self.with_weights(q, k.float(), v.float(), b) for q, k, v, b in parts), strict=True)
            return torch.cat(mixed), torch.cat(weights) if need_weights else None
        owners, places = live // count, live % count
        blocks = (owners[:, None] * heads + torch.arange(heads)).int()  # [N, H]
        scores = _sums(keys.mT, blocks, queries[owners, :, places] * channels**-0.5)
        shares = (scores + bias[owners, 0]).softmax(-1)  # [N, H, T]

        def spread(packed: Tensor) -> Tensor:
            whole = queries.new_zeros(clips, count, *packed.shape[1:])
            whole[owners, places] = packed.to(whole.dtype)
            return whole.transpose(1, 2)

        return spread(_sums(values, blocks, shares)), spread(shares) if need_weights else None


def _sums(table: Tensor, blocks: Tensor, weights: Tensor) -> Tensor:
    """[N, H, columns]: the rows of those `blocks` of the table [B, H, rows, columns], each times its weight."""
    size = table.shape[2]
    indices = blocks.view(-1, 1) * size + torch.arange(size, dtype=torch.int32)
    sums = functional.embedding_bag(
        indices, table.flatten(0, 2), mode="sum", per_sample_weights=weights.flatten(0, 1).half()
    )
    return sums.unflatten(0, blocks.shape)
