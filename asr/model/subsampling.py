"""From features [B, mels, F] to the encoder's first input: fewer frames, with their positions."""

import torch
from torch import Tensor, nn

from asr.model.memory import Memory, as_bias, length_mask
from asr.model.positions import Positions


class Subsampling(nn.Module):
    """Maps features, and how many of their frames [B] hold audio, to a `Memory`."""

    stride: int  # feature frames to an encoder frame


class Conv2dSubsampling(Subsampling):
    stride = 4

    def __init__(self, mels: int, channels: int, width: int, positions: Positions) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(nn.Conv2d(inputs, channels, 3, 2, 1) for inputs in (1, channels))
        self.projection = nn.Linear(channels * ((mels + 3) // 4), width)
        self.positions = positions
        self.scale = width**0.5

    def forward(self, features: Tensor, frames: Tensor) -> Memory:
        x = features.mT[:, None].contiguous(memory_format=torch.channels_last)  # [B, 1, F, mels]
        first, second = self.convolutions
        x, frames = first(x), (frames + 1) // 2
        # As if each clip were alone, with zeros after it. The ReLU passes no gradient at 0, so autograd need not know.
        x.detach().mul_(length_mask(frames, x.shape[2])[:, None, :, None])
        x, frames = second(x.relu_()).relu_(), (frames + 1) // 2
        x = self.projection(x.permute(0, 2, 3, 1).flatten(2))
        x = x * self.scale + self.positions(torch.arange(x.shape[1], device=x.device))
        # A row that only pads the batch has no frames, and a softmax over no keys is not a number.
        return Memory(x, as_bias(length_mask(frames.clamp(min=1), x.shape[1])), frames)
