"""The Conformer's block (Gulati et al., 2020), with Transformer-XL's relative positions (Dai et al., 2019).

Shapes: B clips, T frames, Q queries (the last of those frames), D channels, H heads, d channels in a head.
"""

import torch
from torch import Tensor, nn

from asr.model.attention import AttentionKernel, merge_heads, split_heads
from asr.model.blocks import Convolution, FeedForward, MakeNorm, Residual
from asr.model.chunks import WHOLE_CLIP, Context
from asr.model.config import ModelConfig
from asr.model.positions import SinusoidalPositions


class RelativeKeys(nn.Module):
    """A key [H, 2T - 1, d] for each distance from a key's frame to a query's, from T - 1 down to 1 - T."""

    table: Tensor | None

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.sinusoids = heads, SinusoidalPositions(width)
        self.projection = nn.Linear(width, width, bias=False)
        self.register_buffer("table", None, persistent=False)

    def forward(self, frames: int) -> Tensor:
        if self.table is not None and (spare := self.table.shape[1] // 2 + 1 - frames) >= 0:
            return self.table[:, spare : spare + 2 * frames - 1]
        distances = torch.arange(frames - 1, -frames, -1, device=self.sinusoids.frequencies.device)
        return split_heads(self.projection(self.sinusoids(distances))[None], 1, self.heads)[0][0]


def tabulate_relative_keys(model: nn.Module, frames: int) -> None:
    """For inference: the keys do not depend on the audio, so they are kept for clips of up to so many frames."""
    for part in model.modules():
        if isinstance(part, RelativeKeys):
            part.table = part(frames).contiguous()


class RelativeAttentionKernel(nn.Module):
    """softmax(((Q + u)Kᵀ + (Q + v)Rᵀ)/√d + bias)V. A leaf module, so that a back end can swap in a faster one."""

    def __init__(self) -> None:
        super().__init__()
        self.kernel = AttentionKernel()

    def forward(
        self,
        by_content: Tensor,
        by_position: Tensor,
        keys: Tensor,
        values: Tensor,
        relative: Tensor,
        bias: Tensor | None,
    ) -> Tensor:
        """Q + u and Q + v are [B, H, Q, d], the keys and values [B, H, T, d], the `relative` keys [H, 2T - 1, d]."""
        count, frames = by_position.shape[2], keys.shape[2]
        scores = (by_position * keys.shape[3] ** -0.5) @ relative[:, : frames + count - 1].mT  # [B, H, Q, T + Q - 1]
        # Query i finds key j in column Q - 1 - i + j. Rows that are read one shorter begin just there.
        if count > 1:
            scores = scores.flatten(2)[..., count - 1 : -1].unflatten(2, (count, -1))[..., :frames]
        return self.kernel(by_content, keys, values, scores if bias is None else scores + bias)


class RelativeSelfAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.output = (nn.Linear(width, width) for _ in range(4))
        self.relative_keys = RelativeKeys(width, heads)
        self.content_bias, self.position_bias = (nn.Parameter(torch.zeros(heads, width // heads)) for _ in range(2))
        self.kernel = RelativeAttentionKernel()

    def forward(self, x: Tensor, bias: Tensor | None, context: Context = WHOLE_CLIP) -> Tensor:
        queries, keys, values = (split_heads(part(x), 1, self.heads)[0] for part in (self.query, self.key, self.value))
        return self.output(merge_heads(context.attend(self._attend, queries, keys, values, bias)))

    def _attend(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None) -> Tensor:
        by_content, by_position = queries + self.content_bias[:, None], queries + self.position_bias[:, None]
        return self.kernel(by_content, by_position, keys, values, self.relative_keys(keys.shape[2]), bias)


class ConformerBlock(nn.Module):
    """Attention and convolution between two half steps of a feed-forward layer."""

    def __init__(self, config: ModelConfig, norm: MakeNorm) -> None:
        super().__init__()
        self.first_half, self.second_half = (FeedForward(config, config.encoder.feed_forward) for _ in range(2))
        self.attention = RelativeSelfAttention(config.width, config.encoder.heads)
        self.convolution = Convolution(config)
        self.around_first_half, self.around_second_half = Residual(config, norm), Residual(config, norm)
        self.around_attention, self.around_convolution = Residual(config, norm), Residual(config, norm)
        self.norm = norm(config.width)

    def forward(self, x: Tensor, bias: Tensor | None, mask: Tensor, context: Context = WHOLE_CLIP) -> Tensor:
        if_padded = None if bias is None else mask
        x = self.around_first_half.after(x, self.first_half(self.around_first_half.before(x, mask)).mul_(0.5))
        x = self.around_attention.after(x, self.attention(self.around_attention.before(x, mask), bias, context))
        update = self.convolution(self.around_convolution.before(x, mask), if_padded, context)
        x = self.around_convolution.after(x, update)
        x = self.around_second_half.after(x, self.second_half(self.around_second_half.before(x, mask)).mul_(0.5))
        return self.norm(x, mask)
