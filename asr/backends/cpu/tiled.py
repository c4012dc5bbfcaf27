"""The compiled int8 replacements for `nn.Linear` and `FeedForward`. `c/linear.c` explains them."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from asr.backends.cpu.compiler import call
from asr.backends.cpu.linear import PackedLinear

ACTIVATIONS = {functional.silu: 1, functional.gelu: 2}  # as the kernel numbers them


class TiledLinear(PackedLinear):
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
        call("linear", x, self.packed, self.offset, y, *sizes, torch.get_num_threads())
        return y


class TiledFeedForward(nn.Module):
    """Its activations, which are four times as wide as its input, never leave the cache as floats."""

    def __init__(self, expand: TiledLinear, activation: int, contract: TiledLinear) -> None:
        """The `activation` is one of `ACTIVATIONS`."""
        super().__init__()
        self.expand, self.activation, self.contract = expand, activation, contract

    def forward(self, x: Tensor) -> Tensor:
        expand, contract = self.expand, self.contract
        assert x.shape[-1] == expand.inputs == contract.outputs and expand.outputs == contract.inputs
        x, y = x.float().contiguous(), torch.empty(x.shape, dtype=torch.float32)
        weights = expand.packed, expand.offset, contract.packed, contract.offset
        sizes = x.numel() // expand.inputs, expand.outputs, expand.inputs
        call("feed_forward", x, *weights, y, *sizes, self.activation, torch.get_num_threads())
        return y
