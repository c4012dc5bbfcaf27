"""The layers of the encoder and the decoder, on inputs [B, L, D]."""

from collections.abc import Callable

from torch import Tensor, nn
from torch.nn import functional

from asr.model.attention import CrossAttention, SelfAttention
from asr.model.chunks import WHOLE_CLIP, Context
from asr.model.config import ModelConfig
from asr.model.state import DecoderState, LayerState


class LayerNorm(nn.LayerNorm):
    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        """`mask` marks the unpadded frames, for norms that keep statistics."""
        return super().forward(x)


class NoNorm(nn.Module):
    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        return x


MakeNorm = Callable[[int], nn.Module]


def final_norm(config: ModelConfig, norm: MakeNorm) -> nn.Module:
    """A post-norm stack already ends in one."""
    return norm(config.width) if config.residual == "pre-norm" else NoNorm()


class DropoutAdd(nn.Module):
    """x + dropout(update). A leaf module, so that a back end can swap in a faster one."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor, update: Tensor) -> Tensor:
        return x + functional.dropout(update, self.rate) if self.training and self.rate else x + update


class Residual(nn.Module):
    """The norm, dropout and skip connection around one sublayer: x = after(x, sublayer(before(x)))."""

    def __init__(self, config: ModelConfig, norm: MakeNorm = LayerNorm) -> None:
        super().__init__()
        self.norm, self.add = norm(config.width), DropoutAdd(config.dropout)
        self.is_norm_first = config.residual == "pre-norm"

    def before(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        return self.norm(x, mask) if self.is_norm_first else x

    def after(self, x: Tensor, update: Tensor, mask: Tensor | None = None) -> Tensor:
        x = self.add(x, update)
        return x if self.is_norm_first else self.norm(x, mask)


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

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width, kernel = config.width, config.encoder.convolution
        self.gate = nn.Linear(width, 2 * width)
        self.depthwise = nn.Conv2d(width, width, (1, kernel), groups=width)
        self.norm = nn.LayerNorm(width) if config.encoder.convolution_norm == "layer" else NoNorm()
        self.output = nn.Linear(width, width)

    def forward(self, x: Tensor, mask: Tensor | None, context: Context) -> Tensor:
        x = functional.glu(self.gate(x))
        x = context.convolve(self.depthwise, x if mask is None else x * mask[..., None])
        return self.output(functional.silu(self.norm(x)))


class EncoderBlock(nn.Module):
    def __init__(self, config: ModelConfig, norm: MakeNorm) -> None:
        super().__init__()
        self.attention = SelfAttention(config.width, config.encoder.heads)
        self.around_attention = Residual(config, norm)
        self.convolution = None
        if config.encoder.convolution:
            self.convolution = Convolution(config)
            self.around_convolution = Residual(config, norm)
        self.feed_forward = FeedForward(config, config.encoder.feed_forward)
        self.around_feed_forward = Residual(config, norm)

    def forward(self, x: Tensor, bias: Tensor | None, mask: Tensor, context: Context = WHOLE_CLIP) -> Tensor:
        x = self.around_attention.after(x, self.attention(self.around_attention.before(x, mask), bias, context), mask)
        if self.convolution is not None:
            update = self.convolution(self.around_convolution.before(x, mask), mask, context)
            x = self.around_convolution.after(x, update, mask)
        return self.around_feed_forward.after(x, self.feed_forward(self.around_feed_forward.before(x, mask)), mask)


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
        self, x: Tensor, bias: Tensor | None, beams: int, layer: LayerState, state: DecoderState, need_weights: bool
    ) -> tuple[Tensor, Tensor | None]:
        x = self.around_attention.after(x, self.attention(self.around_attention.before(x), bias, layer.self_attention))
        queries = self.around_cross_attention.before(x)
        context, weights = self.cross_attention(queries, beams, layer, state, need_weights)
        x = self.around_cross_attention.after(x, context)
        return self.around_feed_forward.after(x, self.feed_forward(self.around_feed_forward.before(x))), weights
