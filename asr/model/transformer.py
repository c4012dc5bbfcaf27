"""The whole model, and the builder: the one place that chooses its variants."""

from torch import Tensor, nn

from asr.audio.filterbank import FRAME_RATE, Filterbank
from asr.errors import UsageError
from asr.model.attention import CrossAttention
from asr.model.blocks import LayerNorm, MakeNorm
from asr.model.config import (
    Conv2dFrontend,
    DepthwiseFrontend,
    LearnedPositions,
    LocationAware,
    ModelConfig,
    Monotonic,
    NoPositions,
    PretrainedFrontend,
    Sinusoids,
)
from asr.model.decoder import Decoder
from asr.model.encoder import Encoder
from asr.model.network import FrameNetwork, Network
from asr.model.positions import Positions, PositionTable, SinusoidalPositions, ZeroPositions
from asr.model.pretrained import PretrainedSubsampling
from asr.model.subsampling import Conv2dSubsampling, DepthwiseSubsampling, Subsampling
from asr.model.transducer import CtcHead
from asr.model.variants.cross_view import CrossView
from asr.model.variants.location import LocationAwareAttention
from asr.model.variants.monotonic import MonotonicAttention
from asr.model.variants.one_pass import CutAtStopDecoder, PredictedLengthDecoder
from asr.model.variants.pointer import Pointer
from asr.model.variants.power_norm import PowerNorm

_NORMS: dict[str, MakeNorm] = {"layer": LayerNorm, "power": PowerNorm}
_DECODERS = {"autoregressive": Decoder, "predicted-length": PredictedLengthDecoder, "cut-at-stop": CutAtStopDecoder}


class Transformer(Network):
    def __init__(self, config: ModelConfig, filterbank: Filterbank, subsampling: Subsampling) -> None:
        super().__init__()
        self.config, self.filterbank = config, filterbank
        self.encoder, self.decoder = _encoder(config, subsampling), _decoder(config)
        self.ctc = nn.Linear(config.width, config.vocabulary) if config.ctc else None
        self.frame_seconds, self.max_tokens = subsampling.stride / FRAME_RATE, self.decoder.positions.limit

    @property
    def has_ctc(self) -> bool:
        return self.ctc is not None

    def ctc_scores(self, encoded: Tensor) -> Tensor:
        assert self.ctc is not None
        return self.ctc(encoded).float().log_softmax(-1)


class CtcNetwork(FrameNetwork):
    """The same without a decoder. Token 0 is the blank."""

    def __init__(self, config: ModelConfig, filterbank: Filterbank, subsampling: Subsampling) -> None:
        super().__init__()
        self.config, self.filterbank, self.frame_seconds = config, filterbank, subsampling.stride / FRAME_RATE
        self.encoder, self.head = _encoder(config, subsampling), CtcHead(config.width, config.vocabulary, 0)


def build_subsampling(frontend: Conv2dFrontend | DepthwiseFrontend, width: int) -> Subsampling:
    kind = Conv2dSubsampling if isinstance(frontend, Conv2dFrontend) else DepthwiseSubsampling
    return kind(frontend.mels, frontend.channels, width, _positions(frontend.positions, width))


def build_on_encoder(frontend: PretrainedFrontend, source: Encoder, channels: int, width: int) -> Subsampling:
    """Takes the `source`, whose width is `channels`, and cuts it down to the layers that are wanted."""
    depth = len(source.blocks)
    if frontend.layers > depth or frontend.free_layers > (frontend.layers or depth):
        raise UsageError(f"{frontend.model} has {depth} layers; lower model.frontend.layers or .free_layers")
    del source.blocks[frontend.layers or depth :]
    source.views = None
    return PretrainedSubsampling(source, channels, frontend.free_layers, width, _positions(frontend.positions, width))


def _encoder(config: ModelConfig, subsampling: Subsampling) -> Encoder:
    order, depths = config.decoder.views, (config.encoder.layers, config.decoder.layers)
    views = None if order == "last" else CrossView(order, config.width, *depths)
    return Encoder(config, subsampling, _NORMS[config.encoder.norm], views)


def _decoder(config: ModelConfig) -> Decoder:
    attentions = [_cross_attention(config, layer) for layer in range(config.decoder.layers)]
    decoder = _DECODERS[config.decoder.generation](
        config, _positions(config.decoder.positions, config.width), attentions
    )
    if config.decoder.copy:
        decoder.pointer = Pointer(config.width)
    return decoder


def _cross_attention(config: ModelConfig, layer: int) -> CrossAttention:
    sizes = config.width, config.decoder.heads
    match config.decoder.attention:
        case LocationAware() | Monotonic() as variant if variant.layers and layer not in variant.layers:
            return CrossAttention(*sizes)
        case LocationAware() as location:
            return LocationAwareAttention(*sizes, location)
        case Monotonic() as monotonic:
            return MonotonicAttention(*sizes, monotonic)
    return CrossAttention(*sizes)


def _positions(variant: Sinusoids | LearnedPositions | NoPositions, width: int) -> Positions:
    match variant:
        case LearnedPositions(length=length):
            return PositionTable(length, width)
        case NoPositions():
            return ZeroPositions()
    return SinusoidalPositions(width)
