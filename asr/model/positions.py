"""Position encodings: each maps positions [L] to vectors [L, D]."""

import torch
from torch import Tensor, nn


class SinusoidalPositions(nn.Module):
    """Sines on the even channels and cosines on the odd ones, at wavelengths from 2π to 10000·2π."""

    frequencies: Tensor
    limit = 2**20

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("frequencies", 10000 ** (-torch.arange(0, width, 2) / width), persistent=False)

    def forward(self, positions: Tensor) -> Tensor:
        angles = positions[..., None] * self.frequencies
        return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(-2)


class PositionTable(nn.Module):
    def __init__(self, length: int, width: int) -> None:
        super().__init__()
        self.limit = length
        self.weight = nn.Parameter(torch.empty(length, width))
        nn.init.normal_(self.weight, std=0.02)

    def forward(self, positions: Tensor) -> Tensor:
        return self.weight[positions]


class ZeroPositions(nn.Module):
    limit = SinusoidalPositions.limit

    def forward(self, positions: Tensor) -> Tensor:
        return torch.zeros(*positions.shape, 1, device=positions.device)


Positions = SinusoidalPositions | PositionTable | ZeroPositions
