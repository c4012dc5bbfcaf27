"""Attention by the kernels in `c/`. What they do not cover goes to torch."""

import torch
from torch import Tensor
from torch.nn import functional

from asr.backends.cpu.attention import BagAttention
from asr.backends.cpu.compiler import call
from asr.backends.kernels import CastAttention
from asr.model.conformer import RelativeAttentionKernel

_CHANNEL_BLOCK = 64


class Int16Attention(CastAttention):
    def __init__(self) -> None:
        super().__init__(torch.float32)

    def forward(
        self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None, is_causal: bool = False
    ) -> Tensor:
        if is_causal or not _is_covered(keys, bias):
            return super().forward(queries, keys, values, bias, is_causal)
        return _attend([queries[0], keys[0], values[0]], bias)


class Int16RelativeAttention(RelativeAttentionKernel):
    def forward(
        self,
        by_content: Tensor,
        by_position: Tensor,
        keys: Tensor,
        values: Tensor,
        relative: Tensor,
        bias: Tensor | None,
    ) -> Tensor:
        if not _is_covered(keys, bias):
            return super().forward(by_content, by_position, keys, values, relative, bias)
        return _attend([by_content[0], keys[0], values[0], by_position[0], relative], bias)


class StreamedAttention(BagAttention):
    def ragged(
        self, queries: Tensor, owners: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        (count, heads, channels), (clips, _, frames, _) = queries.shape, keys.shape
        if channels % _CHANNEL_BLOCK:
            return super().ragged(queries, owners, keys, values, bias)
        bias = torch.zeros(()) if bias is None else bias[:, 0, 0]
        inputs = queries.float(), owners.long(), keys.mT.half(), values.half(), bias.float().expand(clips, frames)
        context, weights = (torch.empty(count, heads, size, dtype=torch.float32) for size in (channels, frames))
        sizes = count, heads, frames, channels, torch.get_num_threads()
        call("cross_attend", *(each.contiguous() for each in inputs), context, weights, *sizes)
        return context, weights


class AncestorAttention(CastAttention):
    """A decoder's self-attention, in which each beam sees only a part of the cache."""

    def __init__(self) -> None:
        super().__init__(torch.float16)

    def forward(
        self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None, is_causal: bool = False
    ) -> Tensor:
        (clips, heads, beams, channels), tokens = queries.shape, keys.shape[2]
        if bias is None or channels % _CHANNEL_BLOCK:
            return functional.scaled_dot_product_attention(
                queries, keys.float(), values.float(), bias, is_causal=is_causal
            )
        keys, values = self.for_cache(keys, values)
        capacity = keys.stride(1) // channels  # a cache has spare room after each head's tokens
        if not keys.stride() == values.stride() == (heads * capacity * channels, capacity * channels, channels, 1):
            keys, values, capacity = keys.contiguous(), values.contiguous(), tokens
        queries, bias = queries.transpose(1, 2).float().contiguous(), bias.float().expand(clips, 1, beams, tokens)
        context, sizes = torch.empty_like(queries), (clips, beams, heads, tokens, capacity, channels)
        call("self_attend", queries, keys, values, bias.contiguous(), context, *sizes, torch.get_num_threads())
        return context.transpose(1, 2)


def _is_covered(keys: Tensor, bias: Tensor | None) -> bool:
    """One clip, with at most a bias for each key."""
    clips, _, frames, channels = keys.shape
    return clips == 1 and channels % _CHANNEL_BLOCK == 0 and (bias is None or bias.shape == (1, 1, 1, frames))


def _attend(inputs: list[Tensor], bias: Tensor | None) -> Tensor:
    inputs = [each.float() if each.stride(2) == 1 else each.float().contiguous() for each in inputs]
    strides, absent = torch.tensor([each.stride()[:2] for each in inputs]), [None] * (5 - len(inputs))
    (heads, count, channels), frames = inputs[0].shape, inputs[1].shape[1]
    output = inputs[0].new_empty(1, count, heads, channels)
    bias = None if bias is None else bias.float().contiguous()
    call("attend", *inputs, *absent, strides, bias, output, heads, count, frames, channels, torch.get_num_threads())
    return output.transpose(1, 2)
