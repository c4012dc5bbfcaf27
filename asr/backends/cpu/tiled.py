"""The compiled int8 replacement for `nn.Linear`. `c/linear.c` explains it."""

import torch
from torch import Tensor
from torch.nn import functional

from asr.backends.cpu.compiler import call
from asr.backends.cpu.linear import PackedLinear

ACTIVATIONS = {functional.silu: 1, functional.gelu: 2}  # as the kernel numbers them


class TiledLinear(PackedLinear):
    activation = 0  # of `ACTIVATIONS`, applied to its output while that is still in registers

    @classmethod
    def packed_bytes(cls, weight: Tensor) -> int:
        return call("packed_bytes", *weight.shape)

    @classmethod
    def pack(cls, weight: Tensor, packed: Tensor) -> None:
        call("pack", weight.float().contiguous(), *weight.shape, packed)

    def forward(self, x: Tensor) -> Tensor:
        assert x.shape[-1] == self.inputs
        x, y = x.float().contiguous(), torch.empty(*x.shape[:-1], self.outputs, dtype=torch.float32)
        sizes = x.numel() // self.inputs, self.outputs, self.inputs
        call("linear", x, self.packed, self.offset, y, *sizes, self.activation, torch.get_num_threads())
        return y
