"""Muon (Jordan et al., 2024): momentum, with each matrix's update replaced by the nearest orthogonal one."""

from collections import defaultdict
from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from asr.model.transformer import Transformer

_MOMENTUM = 0.95
# Of a quintic that takes singular values to between 0.7 and 1.2 in these few steps, which is near enough.
_COEFFICIENTS = (3.4445, -4.775, 2.0315)
_ITERATIONS = 5
_UPDATE_SIZE = 0.2  # the root mean square of Adam's, so that one rate and decay suit both (Liu et al., 2025)


def hidden_matrices(model: nn.Module) -> list[Tensor]:
    """The linear layers that are trained, but for the one that scores the vocabulary, whose rows are seldom seen."""
    head = model.ctc if isinstance(model, Transformer) else None
    layers = (each for each in model.modules() if isinstance(each, nn.Linear) and each is not head)
    return [layer.weight for layer in layers if layer.weight.requires_grad]


def orthogonalised(matrices: Tensor) -> Tensor:
    """[N, rows, columns], with no more rows than columns, by Newton and Schulz's iteration."""
    linear, cubic, quintic = _COEFFICIENTS
    x = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x


class Muon(torch.optim.Optimizer):
    """Not torch's, which takes a matrix at a time, in bf16 even on a CPU, and cannot skip a step on the device."""

    def __init__(self, matrices: Sequence[Tensor], weight_decay: float, in_bf16: bool = False) -> None:
        """The iteration is a quarter of a small model's step in fp32, and needs no more precision than bf16 has."""
        super().__init__([{"params": list(matrices)}], {})
        self._weight_decay = weight_decay
        self._dtype = torch.bfloat16 if in_bf16 else torch.float32
        by_shape = defaultdict(list)
        for matrix in matrices:
            by_shape[tuple(sorted(matrix.shape))].append(matrix)
        self._stacks = [(group, group[0].new_zeros(len(group), *shape)) for shape, group in by_shape.items()]
        for group, momenta in self._stacks:
            for matrix, momentum in zip(group, momenta, strict=True):
                self.state[matrix]["momentum"] = momentum

    @torch.no_grad()
    def update(self, rate: float, is_bad: Tensor) -> None:
        """If `is_bad`, nothing changes."""
        is_good = (~is_bad).float()
        for group, momenta in self._stacks:
            gradients = torch.stack([_wide(cast(Tensor, each.grad)) for each in group]).nan_to_num_(0, 0, 0)
            momenta.lerp_(gradients, (1 - _MOMENTUM) * is_good)
            ahead = gradients.lerp_(momenta, _MOMENTUM)  # Nesterov's
            updates = orthogonalised(ahead.to(self._dtype)).float()
            weights = [_wide(each) for each in group]
            updates.mul_(_UPDATE_SIZE * momenta.shape[2] ** 0.5).add_(torch.stack(weights), alpha=self._weight_decay)
            torch._foreach_add_(weights, list(updates.mul_(is_good)), alpha=-rate)


def _wide(matrix: Tensor) -> Tensor:
    return matrix if matrix.shape[0] <= matrix.shape[1] else matrix.T
