"""Dropout with a quarter of the random draws, which a CPU makes one at a time."""

import torch
from torch import Tensor

from asr.model.blocks import DropoutAdd


class FastDropoutAdd(DropoutAdd):
    """Each draw of 64 bits decides four values."""

    def forward(self, x: Tensor, update: Tensor) -> Tensor:
        if not (self.training and self.rate):
            return x + update
        if torch.compiler.is_compiling():  # it cannot trace these draws, and fuses its own
            return super().forward(x, update)
        draws = torch.empty(update.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
        is_kept = draws[: update.numel()].view(update.shape) >= min(round(self.rate * 2**16) - 2**15, 2**15 - 1)
        return torch.addcmul(x, update, is_kept.to(update.dtype), value=1 / (1 - self.rate))
