"""Features to `Memory`. Shapes: B clips, F feature frames, T encoder frames, D channels."""

from collections.abc import Callable
from dataclasses import replace

from torch import Tensor, nn

from asr.model.blocks import EncoderBlock, MakeNorm, NoNorm, final_norm
from asr.model.config import ModelConfig
from asr.model.conformer import ConformerBlock
from asr.model.memory import Memory
from asr.model.subsampling import Subsampling

LayerHook = Callable[[int, Memory], Memory]  # called with the count of layers so far, and may replace their output


class Encoder(nn.Module):
    def __init__(self, config: ModelConfig, subsampling: Subsampling, norm: MakeNorm, views: nn.Module | None) -> None:
        super().__init__()
        self.stem = subsampling  # its name in stored weights
        self.dropout = nn.Dropout(config.dropout)
        is_conformer = config.encoder.block == "conformer"
        block = ConformerBlock if is_conformer else EncoderBlock
        self.blocks = nn.ModuleList(block(config, norm) for _ in range(config.encoder.layers))
        self.norm = NoNorm() if is_conformer else final_norm(config, norm)  # each Conformer block ends in a norm
        self.views = views

    def forward(self, features: Tensor, frames: Tensor) -> Memory:
        """Features [B, mels, F], of which the first `frames` [B] hold audio."""
        return self.run_layers(self.stem(features, frames))

    def run_layers(self, memory: Memory, after_layer: LayerHook = lambda _, memory: memory) -> Memory:
        memory, mask, outputs = replace(memory, output=self.dropout(memory.output)), memory.mask, []
        for depth, block in enumerate(self.blocks, start=1):
            x = block(memory.output, memory.key_bias[:, None, None] if memory.is_padded else None, mask)
            outputs += [x] if self.views else []
            memory = after_layer(depth, replace(memory, output=x))
        return replace(memory, output=self.norm(memory.output, mask), views=self.views(outputs) if self.views else ())
