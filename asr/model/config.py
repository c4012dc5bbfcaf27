"""What a model is made of. A variant is a small dataclass tagged by `kind`; only the builder branches on it."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BeforeValidator

from asr.errors import UsageError
from asr.schema import Count, Integer, Natural, Number, Probability, Weight, by_kind, must_be

Odd = Annotated[Integer, must_be(lambda value: value > 0 and value % 2, "odd, so that the kernel has a middle")]
Mels = Annotated[Integer, must_be(lambda value: 1 <= value <= 128, "from 1 to 128")]
LEARNED_PIECES = "unigram", "bpe", "char"
Pieces = Annotated[
    str,
    must_be(
        lambda value: value in LEARNED_PIECES or value.endswith(".model"),
        f"{', '.join(LEARNED_PIECES)}, or the path of a SentencePiece .model file",
    ),
]
ChunkSeconds = Annotated[
    tuple[Annotated[Number, must_be(lambda value: 0 <= value <= 10, "from 0 to 10")], ...],
    BeforeValidator(lambda value: [value] if isinstance(value, int | float) else value),
    must_be(bool, "a list of at least one length"),
]


@dataclass(frozen=True)
class Sinusoids:
    kind: Literal["sinusoids"] = "sinusoids"


@dataclass(frozen=True)
class LearnedPositions:
    kind: Literal["learned"] = "learned"
    length: Count = 448


@dataclass(frozen=True)
class NoPositions:
    """Order then comes from the convolutions and the causal mask alone, which carry over to any length."""

    kind: Literal["none"] = "none"


FramePositions = Annotated[Sinusoids | NoPositions, *by_kind(Sinusoids)]


@dataclass(frozen=True)
class Conv2dFrontend:
    """Normalised log-mel features, subsampled by 4 with convolutions over time and frequency."""

    kind: Literal["conv2d"] = "conv2d"
    mels: Mels = 80
    channels: Count = 64
    centred: bool = False  # each clip's own mean is taken off, and with it the microphone's colour
    positions: FramePositions = Sinusoids()


@dataclass(frozen=True)
class DepthwiseFrontend:
    """Subsampled by 8 with depthwise separable convolutions (Rekesh et al., 2023), so the encoder costs half."""

    kind: Literal["depthwise"] = "depthwise"
    mels: Mels = 80
    channels: Count = 256
    centred: bool = False
    positions: FramePositions = Sinusoids()


@dataclass(frozen=True)
class PretrainedFrontend:
    """Another model's features and encoder, projected to this model's width."""

    kind: Literal["pretrained"] = "pretrained"
    model: str = ""  # a name, a hub id or a folder
    layers: Natural = 0  # how many of its layers are kept, from the bottom; 0 for all
    free_layers: Natural = 0  # how many of those are trained, from the top
    positions: FramePositions = Sinusoids()


Frontend = Annotated[Conv2dFrontend | DepthwiseFrontend | PretrainedFrontend, *by_kind(Conv2dFrontend)]


@dataclass(frozen=True)
class Softmax:
    kind: Literal["softmax"] = "softmax"


@dataclass(frozen=True)
class LocationAware:
    kind: Literal["location"] = "location"
    layers: tuple[Natural, ...] = ()  # empty for every layer; the others keep softmax attention
    kernel: Odd = 81
    channels: Count = 8
    reach: Natural = 60  # how many frames attention may move on for each token, and never back; 0 for no limit


@dataclass(frozen=True)
class Monotonic:
    kind: Literal["monotonic"] = "monotonic"
    layers: tuple[Natural, ...] = ()
    chunk: Count = 4
    noise: Weight = 1.0
    offset: float = -2.0
    must_advance: bool = True  # no two tokens stop at one frame, so a word said twice is heard twice


@dataclass(frozen=True)
class EncoderConfig:
    layers: Natural = 6
    heads: Count = 8
    feed_forward: Count = 2048
    convolution: Natural = 0  # the kernel size of a Conformer convolution module in each layer; 0 for none
    norm: Literal["layer", "power"] = "layer"
    block: Literal["transformer", "conformer"] = "transformer"  # the second has relative positions and half steps
    convolution_norm: Literal["layer", "none"] = "layer"  # none where a batch norm is folded into the weights
    chunk_seconds: ChunkSeconds = (0.0,)  # each batch draws one; 0 is the whole clip. A stream uses the shortest.
    left_seconds: Annotated[Number, must_be(lambda value: 0 <= value <= 120, "from 0 to 120")] = 5.12  # before a chunk


@dataclass(frozen=True)
class DecoderConfig:
    layers: Natural = 6  # 0 for CTC alone
    heads: Count = 8
    feed_forward: Count = 2048
    positions: Annotated[Sinusoids | LearnedPositions | NoPositions, *by_kind(Sinusoids)] = Sinusoids()
    scale_embeddings: bool = True
    tie_embeddings: bool = True  # one matrix embeds tokens and scores them
    attention: Annotated[Softmax | LocationAware | Monotonic, *by_kind(Softmax)] = Softmax()
    views: Literal["last", "reversed", "parallel", "learned"] = "last"
    generation: Literal["autoregressive", "predicted-length", "cut-at-stop"] = "autoregressive"
    copy: bool = False


@dataclass(frozen=True)
class ModelConfig:
    vocabulary: Count = 5000
    pieces: Pieces = "unigram"  # how SentencePiece learns them, or its file
    width: Count = 512
    activation: Literal["relu", "gelu", "silu"] = "relu"
    residual: Literal["pre-norm", "post-norm"] = "pre-norm"
    dropout: Probability = 0.1
    ctc: bool = True
    frontend: Frontend | None = Conv2dFrontend()  # None if published weights bring one
    encoder: EncoderConfig = EncoderConfig()
    decoder: DecoderConfig = DecoderConfig()

    def __post_init__(self) -> None:
        for name, heads in (("encoder", self.encoder.heads), ("decoder", self.decoder.heads)):
            if self.width % (2 * heads):
                raise UsageError(f"model.width ({self.width}) must be an even multiple of model.{name}.heads ({heads})")
        if self.encoder.block == "conformer" and not (self.encoder.convolution and self.residual == "pre-norm"):
            raise UsageError('model.encoder.block "conformer" needs a model.encoder.convolution, and pre-norm')
        is_on_pretrained = isinstance(self.frontend, PretrainedFrontend)
        if not self.encoder.layers and not (is_on_pretrained and self.decoder.views == "last"):
            raise UsageError("model.encoder.layers must be at least 1, except on a pretrained frontend without views")
        if isinstance(self.frontend, PretrainedFrontend) and not self.frontend.model:
            raise UsageError("model.frontend.model must name the model whose encoder is to be used")
        if not (self.decoder.layers or self.ctc):
            raise UsageError("a model without model.decoder.layers needs model.ctc")
        if self.encoder.convolution and self.encoder.convolution % 2 == 0:
            raise UsageError("model.encoder.convolution must be odd, so that the kernel has a middle")
        if any(self.encoder.chunk_seconds) and is_on_pretrained:
            raise UsageError("a pretrained frontend hears the whole clip, so it takes no model.encoder.chunk_seconds")
        if any(self.encoder.chunk_seconds) and getattr(self.frontend, "centred", False):
            raise UsageError("model.frontend.centred needs the whole clip, so it takes no model.encoder.chunk_seconds")
        if any(self.encoder.chunk_seconds) and self.frontend and self.frontend.positions.kind != "none":
            raise UsageError(
                'model.encoder.chunk_seconds needs model.frontend.positions "none", since a stream is longer than '
                "any clip"
            )

    @property
    def can_stream(self) -> bool:
        """On its caches. Any other model captions by decoding its last seconds again and again."""
        attention, layers = self.decoder.attention, set(range(self.decoder.layers))
        is_monotonic = isinstance(attention, Monotonic) and layers <= set(attention.layers or layers)
        return any(self.encoder.chunk_seconds) and is_monotonic and self.ctc
