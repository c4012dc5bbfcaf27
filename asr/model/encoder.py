"""Features to `Memory`."""

from dataclasses import replace

from torch import Tensor, nn

from asr.model.blocks import EncoderBlock
from asr.model.config import ModelConfig
from asr.model.memory import Memory
from asr.model.stems import Conv2dStem, WhisperStem


class Encoder(nn.Module):
    def __init__(self, config: ModelConfig, stem: Conv2dStem | WhisperStem) -> None:
        super().__init__()
        self.stem = stem
        self.dropout = nn.Dropout(config.dropout)
        self.blocks = nn.ModuleList(EncoderBlock(config) for _ in range(config.encoder.layers))
        self.norm = nn.LayerNorm(config.width)

    def forward(self, features: Tensor, frames: Tensor, full_window: bool = False) -> Memory:
        """Features [B, mels, F], of which `frames` [B] are real. `full_window` keeps all of Whisper's padding."""
        memory = self.stem(features, frames, full_window)
        x, bias, real = self.dropout(memory.output), memory.key_bias[:, None, None], memory.real
        for block in self.blocks:
            x = block(x, bias, real)
        return replace(memory, output=self.norm(x))
