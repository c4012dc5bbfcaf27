"""The layers of the encoder and the decoder, on inputs [B, L, D]."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from asr.model.attention import CrossAttention, SelfAttention
from asr.model.config import ModelConfig
from asr.model.state import DecoderState, LayerState


class LayerNorm(nn.LayerNorm):
    def forward(self, x: Tensor, real: Tensor | None = None) -> Tensor:
        """`real` marks the unpadded frames, for norms that keep statistics."""
        return super().forward(x)


class NoNorm(nn.Module):
    def forward(self, x: Tensor, real: Tensor | None = None) -> Tensor:
        return x


MakeNorm = Callable[[int], nn.Module]


def final_norm(config: ModelConfig, norm: MakeNorm) -> nn.Module:
    """A post-norm stack already ends in one."""
    return norm(config.width) if config.residual == "pre-norm" else NoNorm()


class Residual(nn.Module):
    """The norm, dropout and skip connection around one sublayer: x = leave(x, sublayer(enter(x)))."""

    def __init__(self, config: ModelConfig, norm: MakeNorm = LayerNorm) -> None:
        super().__init__()
        self.norm = norm(config.width)
        self.is_norm_first, self.dropout = config.residual == "pre-norm", config.dropout

    def enter(self, x: Tensor, real: Tensor | None = None) -> Tensor:
        return self.norm(x, real) if self.is_norm_first else x

    def leave(self, x: Tensor, update: Tensor, real: Tensor | None = None) -> Tensor:
        x = _with_dropout(x, update, self.dropout) if self.training and self.dropout else x + update
        return x if self.is_norm_first else self.norm(x, real)


def _with_dropout(x: Tensor, update: Tensor, rate: float) -> Tensor:
    if x.is_cuda:
        return x + functional.dropout(update, rate)
    # A CPU draws random numbers one at a time, so each draw of 64 bits decides four values.
    draws = torch.empty(update.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
    is_kept = draws[: update.numel()].view(update.shape) >= min(round(rate * 2**16) - 2**15, 2**15 - 1)
    return torch.addcmul(x, update, is_kept.to(update.dtype), value=1 / (1 - rate))


class FeedForward(nn.Module):
    def __init__(self, config: ModelConfig, hidden: int) -> None:
        super().__init__()
        self.expand = nn.Linear(config.width, hidden)
        self.activation = getattr(functional, config.activation)
        self.contract = nn.Linear(hidden, config.width)

    def forward(self, x: Tensor) -> Tensor:
        return self.contract(self.activation(self.expand(x)))


class Convolution(nn.Module):
    """The Conformer's module (Gulati et al., 2020), with a layer norm so that no clip depends on its batch."""

    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        self.gate = nn.Linear(width, 2 * width)
        # Two-dimensional, because [B, L, D] is then a channels-last image and needs no transposing copy.
        self.depthwise = nn.Conv2d(width, width, (1, kernel), padding=(0, kernel // 2), groups=width)
        self.norm = nn.LayerNorm(width)
        self.output = nn.Linear(width, width)

    def forward(self, x: Tensor, real: Tensor) -> Tensor:
        x = functional.glu(self.gate(x)) * real[..., None]
        x = self.depthwise(x[:, None].permute(0, 3, 1, 2)).permute(0, 2, 3, 1).squeeze(1)
        return self.output(functional.silu(self.norm(x)))


class EncoderBlock(nn.Module):
    def __init__(self, config: ModelConfig, norm: MakeNorm) -> None:
        super().__init__()
        self.attention = SelfAttention(config.width, config.encoder.heads)
        self.around_attention = Residual(config, norm)
        self.convolution = None
        if config.encoder.convolution:
            self.convolution = Convolution(config.width, config.encoder.convolution)
            self.around_convolution = Residual(config, norm)
        self.feed_forward = FeedForward(config, config.encoder.feed_forward)
        self.around_feed_forward = Residual(config, norm)

    def forward(self, x: Tensor, bias: Tensor, real: Tensor) -> Tensor:
        x = self.around_attention.leave(x, self.attention(self.around_attention.enter(x, real), bias), real)
        if self.convolution is not None:
            x = self.around_convolution.leave(x, self.convolution(self.around_convolution.enter(x, real), real), real)
        return self.around_feed_forward.leave(x, self.feed_forward(self.around_feed_forward.enter(x, real)), real)


class DecoderBlock(nn.Module):
    def __init__(self, config: ModelConfig, cross_attention: CrossAttention) -> None:
        super().__init__()
        self.attention = SelfAttention(config.width, config.decoder.heads)
        self.around_attention = Residual(config)
        self.cross_attention = cross_attention
        self.around_cross_attention = Residual(config)
        self.feed_forward = FeedForward(config, config.decoder.feed_forward)
        self.around_feed_forward = Residual(config)

    def forward(
        self, x: Tensor, bias: Tensor, beams: int, layer: LayerState, state: DecoderState, need_weights: bool
    ) -> tuple[Tensor, Tensor | None]:
        x = self.around_attention.leave(x, self.attention(self.around_attention.enter(x), bias, layer.own, state.rows))
        heard, weights = self.cross_attention(self.around_cross_attention.enter(x), beams, layer, state, need_weights)
        x = self.around_cross_attention.leave(x, heard)
        return self.around_feed_forward.leave(x, self.feed_forward(self.around_feed_forward.enter(x))), weights
