"""Scaled dot-product multi-head attention (Vaswani et al., 2017).

Shapes: B clips, K beams, U tokens, H heads, Q queries, S keys, T encoder frames, D channels, d channels in a head.
"""

from torch import Tensor, nn
from torch.nn import functional

from asr.model.chunks import WHOLE_CLIP, Context
from asr.model.state import DecoderState, KeyValueCache, LayerState


class AttentionKernel(nn.Module):
    """softmax(QKᵀ/√d + bias)V. A leaf module, so that a back end can swap in a faster one."""

    def forward(
        self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None, is_causal: bool = False
    ) -> Tensor:
        """Queries [B, H, Q, d], keys and values [B, H, S, d], and a bias [B or 1, 1, Q or 1, S].

        Flash attention takes no bias, so one that is all zeros or only causal is left out.
        """
        bias = None if bias is None else bias.to(queries.dtype)
        return functional.scaled_dot_product_attention(queries, keys, values, bias, is_causal=is_causal)

    def with_weights(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None) -> tuple[Tensor, Tensor]:
        """The same, and the attention weights [B, H, Q, S]."""
        scores = energies(queries, keys)
        weights = (scores if bias is None else scores.add_(bias)).softmax(-1)
        return (weights.to(values.dtype) @ values).to(queries.dtype), weights

    def for_cache(self, keys: Tensor, values: Tensor, is_final: bool = False) -> tuple[Tensor, Tensor]:
        """In the form that this kernel reads best. A cache that `is_final` will not be appended to."""
        return (keys.contiguous(), values.contiguous()) if is_final else (keys, values)


def energies(queries: Tensor, keys: Tensor) -> Tensor:
    return (queries * queries.shape[-1] ** -0.5).to(keys.dtype) @ keys.mT


def split_heads(x: Tensor, parts: int, heads: int) -> tuple[Tensor, ...]:
    """[B, L, parts·D] to `parts` tensors [B, H, L, d]."""
    return x.unflatten(-1, (parts, heads, -1)).permute(2, 0, 3, 1, 4).unbind()


def merge_heads(x: Tensor) -> Tensor:
    """[B, H, L, d] to [B, L, D]."""
    return x.transpose(1, 2).flatten(2)


class SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query_key_value = nn.Linear(width, 3 * width)
        self.kernel = AttentionKernel()
        self.output = nn.Linear(width, width)

    def forward(self, x: Tensor, bias: Tensor | None, context: Context | KeyValueCache = WHOLE_CLIP) -> Tensor:
        queries, keys, values = split_heads(self.query_key_value(x), 3, self.heads)
        return self.output(merge_heads(context.attend(self.kernel, queries, keys, values, bias)))


class CrossAttention(nn.Module):
    """Softmax attention over the encoder's frames. A variant overrides `attend`."""

    marks_end = False  # whether it can tell the last frame from all others

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query = nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width)
        self.kernel = AttentionKernel()
        self.output = nn.Linear(width, width)

    def start(self, source: Tensor) -> LayerState:
        """Projects the encoder's output [B, T, D] once, for all the tokens to come."""
        keys, values = split_heads(self.key_value(source), 2, self.heads)
        return LayerState(*self.kernel.for_cache(keys, values, is_final=True))

    def forward(
        self, x: Tensor, beams: int, layer: LayerState, state: DecoderState, need_weights: bool
    ) -> tuple[Tensor, Tensor | None]:
        """`x` is [B, K·U, D]: with the beams on the query axis, a clip's keys are read once for all of them."""
        (queries,) = split_heads(self.query(x), 1, self.heads)
        context, weights = self.attend(queries, beams, layer, state, need_weights)
        return self.output(merge_heads(context)), weights

    def attend(
        self, queries: Tensor, beams: int, layer: LayerState, state: DecoderState, need_weights: bool
    ) -> tuple[Tensor, Tensor | None]:
        """The context [B, H, K·U, d], and at least when they are needed the weights [B, H, K·U, T]."""
        return layer.attend(
            self.kernel, queries, state.key_bias[:, None, None] if state.is_padded else None, need_weights
        )
