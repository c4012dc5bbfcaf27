"""From features [B, mels, F] to the encoder's first input: fewer frames, with their positions."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from asr.model.memory import Memory, as_bias, length_mask
from asr.model.positions import Positions


class Subsampling(nn.Module):
    """Maps features, and how many of their frames [B] hold audio, to a `Memory`. Without `is_padded`, all do."""

    stride: int  # feature frames to an encoder frame
    max_seconds = math.inf  # of audio that it can take at all

    def fixed_parameters(self) -> Iterable[nn.Parameter]:
        """Those that no training may change."""
        return ()


class Conv2dSubsampling(Subsampling):
    stride = 4

    def __init__(self, mels: int, channels: int, width: int, positions: Positions) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(nn.Conv2d(inputs, channels, 3, 2, 1) for inputs in (1, channels))
        self.projection = nn.Linear(channels * ((mels + 3) // 4), width)
        self.positions = positions
        self.scale = width**0.5

    def forward(self, features: Tensor, frames: Tensor, is_padded: bool = True) -> Memory:
        x = features.mT[:, None].contiguous(memory_format=torch.channels_last)  # [B, 1, F, mels]
        first, second = self.convolutions
        x, frames = first(x), (frames + 1) // 2
        # As if each clip were alone, with zeros after it. The ReLU passes no gradient at 0, so autograd need not know.
        x.detach().mul_(length_mask(frames, x.shape[2])[:, None, :, None])
        x, frames = second(x.relu_()).relu_(), (frames + 1) // 2
        x = self.projection(x.permute(0, 2, 3, 1).flatten(2))
        return as_memory(x * self.scale, self.positions, frames, is_padded)


class SeparableConvolutions(nn.Module):
    """Three halvings of time and frequency. A leaf module, so that a back end can run it in pieces."""

    stride = 8

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(1, channels, 3, 2, 1)
        self.depthwise = nn.ModuleList(nn.Conv2d(channels, channels, 3, 2, 1, groups=channels) for _ in range(2))
        self.pointwise = nn.ModuleList(nn.Linear(channels, channels) for _ in range(2))

    def forward(self, features: Tensor, frames: Tensor | None) -> Tensor:
        """To [B, F / 8, channels · mels / 8]. `frames` is None if nothing is padded."""
        x = self.first(features.mT[..., None].contiguous().permute(0, 3, 1, 2))  # [B, C, F, mels], channels last
        for depthwise, pointwise in zip(self.depthwise, self.pointwise, strict=True):
            if frames is not None:  # as in `Conv2dSubsampling`
                frames = (frames + 1) // 2
                x.detach().mul_(length_mask(frames, x.shape[2])[:, None, :, None])
            x = pointwise(depthwise(x.relu_()).permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        return x.relu().transpose(1, 2).flatten(2)


class DepthwiseSubsampling(Subsampling):
    stride = SeparableConvolutions.stride

    def __init__(self, mels: int, channels: int, width: int, positions: Positions, is_scaled: bool = True) -> None:
        super().__init__()
        self.convolutions = SeparableConvolutions(channels)
        self.projection = nn.Linear(channels * -(-mels // self.stride), width)
        self.positions = positions
        self.scale = width**0.5 if is_scaled else 1.0

    def forward(self, features: Tensor, frames: Tensor, is_padded: bool = True) -> Memory:
        x = self.projection(self.convolutions(features, frames if is_padded else None))
        return as_memory(x * self.scale, self.positions, (frames + self.stride - 1) // self.stride, is_padded)


def as_memory(x: Tensor, positions: Positions, frames: Tensor, is_padded: bool = True) -> Memory:
    x = x + positions(torch.arange(x.shape[1], device=x.device))
    # A row that only pads the batch has no frames, and a softmax over no keys is not a number.
    return Memory(x, as_bias(length_mask(frames.clamp(min=1), x.shape[1])), frames, is_padded=is_padded)
