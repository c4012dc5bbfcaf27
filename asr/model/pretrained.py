"""Another model's encoder as a frontend. Shapes: B clips, F feature frames, T frames, C its channels, D ours."""

from collections.abc import Iterable
from typing import Self

import torch
from torch import Tensor, nn

from asr.model.encoder import Encoder
from asr.model.memory import Memory
from asr.model.positions import Positions, ZeroPositions
from asr.model.subsampling import Subsampling, as_memory

SOURCE_PREFIX = "encoder.stem.source."  # of the pretrained weights, among those of the whole model


class PretrainedSubsampling(Subsampling):
    """Its frozen layers, its free layers, a standardisation of each channel, and a projection to our width."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, source: Encoder, channels: int, free_layers: int, width: int, positions: Positions) -> None:
        super().__init__()
        self.source, self.stride, self.channels = source, source.stem.stride, channels
        self.frozen_layers, self.max_seconds = len(source.blocks) - free_layers, source.stem.max_seconds
        # A few channels of a trained encoder are tens of times as large as the rest.
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("deviation", torch.ones(channels))
        self.projection, self.positions = nn.Linear(channels, width), positions
        source.requires_grad_()
        for parameter in self.fixed_parameters():
            parameter.requires_grad_(False)

    def forward(self, features: Tensor, frames: Tensor, is_padded: bool = True) -> Memory:
        return self.after_frozen(*self.frozen(features, frames, is_padded), is_padded)

    def frozen(self, features: Tensor, frames: Tensor, is_padded: bool = True) -> tuple[Tensor, Tensor]:
        """[B, T, C], and each clip's frames. Training never changes it, so it can be cached."""
        memory = self.source.stem(features, frames, is_padded)
        # Some encoders need frames of padding after the audio, which nothing above them does.
        frames_of_audio = -(-features.shape[2] // self.stride)
        return _through(self.source.blocks[: self.frozen_layers], memory)[:, :frames_of_audio], memory.frames

    def after_frozen(self, x: Tensor, frames: Tensor, is_padded: bool = True) -> Memory:
        standardised = (self._free(x, frames, is_padded) - self.mean) / self.deviation
        return as_memory(self.projection(standardised), self.positions, frames, is_padded)

    @torch.no_grad()
    def fit(self, clips: Iterable[Tensor]) -> None:
        """Takes its statistics from what `frozen` gave for some clips, each [T, C]."""
        outputs = [self._free(x[None], torch.tensor([len(x)], device=x.device), False)[0] for x in clips]
        deviation, mean = torch.std_mean(torch.cat(outputs), 0, correction=0)
        self.mean.copy_(mean)
        self.deviation.copy_(deviation.clamp(min=0.1 * float(deviation.median()) + 1e-6))

    def fixed_parameters(self) -> Iterable[nn.Parameter]:
        free = set(self.source.blocks[self.frozen_layers :].parameters())
        return (each for each in self.source.parameters() if each not in free)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.source.eval().blocks[self.frozen_layers :].train(mode)
        return self

    def _free(self, x: Tensor, frames: Tensor, is_padded: bool) -> Tensor:
        if blocks := self.source.blocks[self.frozen_layers :]:
            x = _through(blocks, as_memory(x, ZeroPositions(), frames, is_padded))
        return self.source.norm(x, None)


def _through(blocks: Iterable[nn.Module], memory: Memory) -> Tensor:
    x, bias, mask = memory.output, memory.key_bias[:, None, None] if memory.is_padded else None, memory.mask
    for block in blocks:
        x = block(x, bias, mask)
    return x
