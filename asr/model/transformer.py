"""The whole model, and the builder: the one place that branches on a variant."""

from torch import Tensor, nn

from asr.audio.filterbank import FRAME_RATE, NormalisedFilterbank, WhisperFilterbank
from asr.model.attention import CrossAttention
from asr.model.config import LearnedPositions, ModelConfig, WhisperFrontend
from asr.model.decoder import Decoder
from asr.model.encoder import Encoder
from asr.model.memory import Memory
from asr.model.positions import PositionTable, SinusoidalPositions
from asr.model.stems import Conv2dStem, WhisperStem


class Transformer(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.filterbank, stem = _frontend(config)
        self.encoder = Encoder(config, stem)
        cross_attentions = [CrossAttention(config.width, config.decoder.heads) for _ in range(config.decoder.layers)]
        self.decoder = Decoder(config, _positions(config), cross_attentions)
        self.ctc = nn.Linear(config.width, config.vocabulary) if config.ctc else None
        self.frame_seconds = stem.stride / FRAME_RATE

    def encode(self, samples: Tensor, lengths: Tensor, full_window: bool = False) -> Memory:
        """Zero-padded samples [B, N] at 16 kHz, and their lengths [B]."""
        return self.encoder(*self.filterbank(samples, lengths), full_window)

    def encoded_frames(self, samples: int) -> int:
        return -(-self.filterbank.frames(samples) // self.encoder.stem.stride)


def _frontend(config: ModelConfig) -> tuple[NormalisedFilterbank | WhisperFilterbank, Conv2dStem | WhisperStem]:
    frontend = config.frontend
    if isinstance(frontend, WhisperFrontend):
        filterbank = WhisperFilterbank(frontend.mels, frontend.frames * WhisperStem.stride)
        return filterbank, WhisperStem(frontend.mels, frontend.frames, config.width)
    return NormalisedFilterbank(frontend.mels), Conv2dStem(frontend.mels, frontend.channels, config.width)


def _positions(config: ModelConfig) -> SinusoidalPositions | PositionTable:
    if isinstance(config.decoder.positions, LearnedPositions):
        return PositionTable(config.decoder.positions.length, config.width)
    return SinusoidalPositions(config.width)
