"""LoRA (Hu et al., 2021): each linear layer stays frozen, and learns a correction of low rank."""

from collections.abc import Container

import torch
from torch import Tensor, nn
from torch.nn import functional


class LoraLinear(nn.Module):
    def __init__(self, frozen: nn.Linear, rank: int) -> None:
        super().__init__()
        self.frozen = frozen
        self.down = nn.Parameter(torch.randn(rank, frozen.in_features) * frozen.in_features**-0.5)
        self.up = nn.Parameter(torch.zeros(frozen.out_features, rank))  # so it starts as the frozen layer

    def forward(self, x: Tensor) -> Tensor:
        return self.frozen(x) + functional.linear(functional.linear(x, self.down), self.up)

    def merged(self) -> nn.Linear:
        self.frozen.weight.data += (self.up @ self.down).detach()
        return self.frozen


def add_lora(model: nn.Module, rank: int, fixed: Container[nn.Parameter] = frozenset()) -> None:
    for name, module in list(model.named_modules()):
        if isinstance(module, nn.Linear) and module.weight not in fixed:
            model.set_submodule(name, LoraLinear(module, rank))


def merge_lora(model: nn.Module) -> None:
    for name, module in list(model.named_modules()):
        if isinstance(module, LoraLinear):
            model.set_submodule(name, module.merged())
