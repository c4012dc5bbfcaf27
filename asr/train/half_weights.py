"""Half-precision copies of the weights that autocast would otherwise cast, one launch each, in every pass."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

_CAST_BY_AUTOCAST = (nn.Linear, nn.Conv1d, nn.Conv2d)


class HalfWeights:
    """The results are autocast's own. Outside `in_use` the model holds its fp32 weights, to validate and to save."""

    def __init__(self, model: nn.Module, dtype: torch.dtype) -> None:
        layers = [each for each in model.modules() if isinstance(each, _CAST_BY_AUTOCAST) and dtype != torch.float32]
        self._places = [(layer, *named) for layer in layers for named in layer.named_parameters(recurse=False)]
        self._copies: dict[Tensor, Tensor] = {
            weight: nn.Parameter(weight.detach().to(dtype), weight.requires_grad) for *_, weight in self._places
        }

    def leaf(self, weight: Tensor) -> Tensor:
        """The tensor that gets this weight's gradient."""
        return self._copies.get(weight, weight)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        if self._copies:
            with torch.no_grad():
                torch._foreach_copy_(list(self._copies.values()), list(self._copies))
        for layer, name, weight in self._places:
            setattr(layer, name, self._copies[weight])
        try:
            yield
        finally:
            for layer, name, weight in self._places:
                setattr(layer, name, weight)
