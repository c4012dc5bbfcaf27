"""Replacements for `nn.Linear` whose weights have a form of their own, which can be kept on disk."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn
from torch.nn import functional


class PackedLinear(nn.Module, ABC):
    """It takes and returns fp32."""

    def __init__(self, weight: Tensor, bias: Tensor | None, packed: Tensor | None = None) -> None:
        """Given its `packed` bytes, it reads only the shape of the weight."""
        super().__init__()
        self.outputs, self.inputs = weight.shape
        self.offset = None if bias is None else bias.to(torch.float32, copy=True)
        if packed is None:
            self.pack(weight, packed := torch.zeros(self.packed_bytes(weight), dtype=torch.uint8))
        self.packed = packed

    @classmethod
    @abstractmethod
    def packed_bytes(cls, weight: Tensor) -> int: ...

    @classmethod
    @abstractmethod
    def pack(cls, weight: Tensor, packed: Tensor) -> None:
        """Into so many zero bytes."""


class Bf16Linear(PackedLinear):
    @classmethod
    def packed_bytes(cls, weight: Tensor) -> int:
        return 2 * weight.numel()

    @classmethod
    def pack(cls, weight: Tensor, packed: Tensor) -> None:
        packed.view(torch.bfloat16).view(weight.shape).copy_(weight)

    def forward(self, x: Tensor) -> Tensor:
        weight = self.packed.view(torch.bfloat16).view(self.outputs, self.inputs)
        return functional.linear(x.bfloat16(), weight, None if self.offset is None else self.offset.bfloat16()).float()
