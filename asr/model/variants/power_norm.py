"""PowerNorm (Shen et al., 2020): each channel is divided by the root of its running mean square."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_EPSILON = 1e-5


class PowerNorm(nn.Module):
    power: Tensor  # the paper's psi squared
    drift: Tensor  # the paper's nu, which stands in for the gradient through the running statistic

    def __init__(self, width: int, momentum: float = 0.9) -> None:
        super().__init__()
        self.momentum = momentum
        self.weight, self.bias = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))
        self.register_buffer("power", torch.ones(width))
        self.register_buffer("drift", torch.zeros(width))

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        """`x` is [B, T, D], and in training `mask` [B, T] marks the frames that count."""
        x = functional.rms_norm(x.float(), x.shape[-1:], eps=_EPSILON)  # the authors' layer scale
        scaled = Scaling.apply(x, mask, self) if self.training else x * (self.power + _EPSILON).rsqrt()
        return scaled * self.weight + self.bias


class Scaling(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, mask: Tensor, norm: PowerNorm) -> Tensor:
        inverse = (norm.power + _EPSILON).rsqrt()
        scaled = x * inverse
        _update(norm.power, norm.power.lerp(_mean(x.square(), mask), 1 - norm.momentum))
        ctx.save_for_backward(scaled, inverse, mask)
        ctx.norm = norm
        return scaled

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        (scaled, inverse, mask), norm = ctx.saved_tensors, ctx.norm
        corrected = (gradient - norm.drift * scaled) * mask[..., None]
        _update(norm.drift, norm.drift + (1 - norm.momentum) * _mean(corrected * scaled, mask))
        return corrected * inverse, None, None


def _mean(x: Tensor, mask: Tensor) -> Tensor:
    return (x * mask[..., None]).sum((0, 1)) / mask.sum()


def _update(statistic: Tensor, value: Tensor) -> None:
    """A step that is skipped for not being finite must leave no trace here either."""
    statistic.copy_(torch.where(value.isfinite(), value, statistic))
