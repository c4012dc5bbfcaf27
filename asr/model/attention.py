"""Scaled dot-product multi-head attention.

Shapes: B clips, K beams, U tokens, H heads, Q queries, S keys, T encoder frames, D channels, d channels in a head.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from asr.model.state import DecoderState, KeyValueCache, LayerState, Rows

_LARGE_SCORES = 2**20


class Product(nn.Module):
    """softmax(QKᵀ/√d + bias)V. A leaf module: the kernels choose its number type, and whether it is fused."""

    def __init__(self, dtype: torch.dtype | None = None, fused: bool = True) -> None:
        super().__init__()
        self.dtype, self.fused = dtype, fused

    def stored(self, x: Tensor) -> Tensor:
        """Keys or values in the type that they are cached in."""
        return x if self.dtype is None else x.to(self.dtype)

    def cached(self, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Laid out to be read many times. A plain product is a third faster with each key channel's frames in a row."""
        keys = self.stored(keys)
        return keys.contiguous() if self.fused else keys.mT.contiguous().mT, self.stored(values).contiguous()

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
        """Queries [B, H, Q, d], keys and values [B, H, S, d], and a bias [B or 1, 1, Q or 1, S]."""
        if self.fused:
            mixed = functional.scaled_dot_product_attention(queries.to(keys.dtype), keys, values, bias.to(keys.dtype))
            return mixed.to(queries.dtype)
        if queries.shape[:3].numel() * keys.shape[2] < _LARGE_SCORES:
            return self.with_weights(queries, keys, values, bias)[0]
        # A head at a time, so that the scores stay in the processor's cache.
        heads = zip(queries.split(1, 1), keys.split(1, 1), values.split(1, 1), strict=True)
        return torch.cat([self.with_weights(*head, bias)[0] for head in heads], dim=1)

    def across(
        self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor, rows: Rows, need_weights: bool
    ) -> tuple[Tensor, Tensor | None]:
        """Over cached keys and values. Only the live `rows` of the result count."""
        if need_weights:
            return self.with_weights(queries, keys, values, bias)
        return self(queries, keys, values, bias), None

    def with_weights(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        weights = energies(queries, keys).add_(bias).softmax(-1)
        return (weights.to(values.dtype) @ values).to(queries.dtype), weights


def energies(queries: Tensor, keys: Tensor) -> Tensor:
    return (queries * queries.shape[-1] ** -0.5).to(keys.dtype) @ keys.mT


def split_heads(x: Tensor, parts: int, heads: int) -> tuple[Tensor, ...]:
    """[B, L, parts·D] to `parts` tensors [B, H, L, d]."""
    return x.unflatten(-1, (parts, heads, -1)).permute(2, 0, 3, 1, 4).unbind()


def merge_heads(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2)


def _for_batch(one: Tensor, clips: int) -> Tensor:
    """Room for so many clips, each laid out as this one is."""
    return one.new_empty_strided((clips, *one.shape[1:]), (one.numel(), *one.stride()[1:]))


class SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query_key_value = nn.Linear(width, 3 * width)
        self.product = Product()
        self.output = nn.Linear(width, width)

    def forward(self, x: Tensor, bias: Tensor, cache: KeyValueCache | None = None, rows: Rows = Rows()) -> Tensor:
        queries, keys, values = split_heads(rows.unpack(self.query_key_value(x)), 3, self.heads)
        keys, values = self.product.stored(keys), self.product.stored(values)
        if cache is not None:
            keys, values = cache.extend(keys, values)
        return self.output(rows.pack(merge_heads(self.product(queries, keys, values, bias))))


class CrossAttention(nn.Module):
    """Softmax attention over the encoder's frames. Another kind overrides `attend`."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query = nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width)
        self.product = Product()
        self.output = nn.Linear(width, width)

    def start(self, source: Tensor) -> LayerState:
        def cached(clips: Tensor) -> tuple[Tensor, Tensor]:
            return self.product.cached(*split_heads(self.key_value(clips), 2, self.heads))

        if source.is_cuda or len(source) == 1 or not torch.is_inference_mode_enabled():
            return LayerState(*cached(source))
        # A clip at a time, which stays in the processor's cache and needs no large scratch tensors.
        wholes = list[Tensor]()
        for index, parts in enumerate(map(cached, source.split(1))):
            wholes = wholes or [_for_batch(part, len(source)) for part in parts]
            wholes[0][index], wholes[1][index] = parts
        return LayerState(wholes[0], wholes[1])

    def forward(
        self, x: Tensor, beams: int, layer: LayerState, state: DecoderState, need_weights: bool
    ) -> tuple[Tensor, Tensor | None]:
        """`x` is [B, K·U, D]: with the beams on the query axis, a clip's keys are read once for all of them."""
        (queries,) = split_heads(state.rows.unpack(self.query(x)), 1, self.heads)
        mixed, weights = self.attend(queries, beams, layer, state, need_weights)
        return self.output(state.rows.pack(merge_heads(mixed))), weights

    def attend(
        self, queries: Tensor, beams: int, layer: LayerState, state: DecoderState, need_weights: bool
    ) -> tuple[Tensor, Tensor | None]:
        """The mixed values [B, H, K·U, d], and at least when they are needed the weights [B, H, K·U, T]."""
        bias = state.key_bias[:, None, None]
        return self.product.across(queries, layer.keys, layer.values, bias, state.rows, need_weights)
