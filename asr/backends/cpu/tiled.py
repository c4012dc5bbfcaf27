"""The compiled int8 replacement for `nn.Linear`. `c/linear.c` explains it."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from asr.backends.cpu.compiler import call

ACTIVATIONS = {functional.silu: 1, functional.gelu: 2}  # as the kernel numbers them


def packed_bytes(weight: Tensor) -> int:
    return call("packed_bytes", *weight.shape)


def pack(weight: Tensor, packed: Tensor) -> Tensor:
    """Into so many zero bytes."""
    call("pack", weight.float().contiguous(), *weight.shape, packed)
    return packed


class TiledLinear(nn.Module):
    activation = 0  # of `ACTIVATIONS`, applied to its output while that is still in registers

    def __init__(self, weight: Tensor, bias: Tensor | None, packed: Tensor | None = None) -> None:
        """Given its `packed` bytes, it reads only the shape of the weight."""
        super().__init__()
        self.outputs, self.inputs = weight.shape
        self.packed = pack(weight, torch.zeros(packed_bytes(weight), dtype=torch.uint8)) if packed is None else packed
        self.offset = None if bias is None else bias.to(torch.float32, copy=True)

    def forward(self, x: Tensor) -> Tensor:
        assert x.shape[-1] == self.inputs
        x, y = x.float().contiguous(), torch.empty(*x.shape[:-1], self.outputs, dtype=torch.float32)
        sizes = x.numel() // self.inputs, self.outputs, self.inputs
        call("linear", x, self.packed, self.offset, y, *sizes, self.activation, torch.get_num_threads())
        return y
