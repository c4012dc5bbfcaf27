"""Cross-view decoding (Liu et al., 2020): each decoder layer reads its own view of the encoder's layers."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class CrossView(nn.Module):
    def __init__(self, order: str, width: int, encoder_layers: int, decoder_layers: int) -> None:
        super().__init__()
        # With stacks of different depths, layers are paired by how far up their stack they are.
        heights = [layer * encoder_layers // decoder_layers for layer in range(decoder_layers)]
        self.sources = heights if order == "parallel" else [encoder_layers - 1 - height for height in heights]
        self.mix = nn.Parameter(torch.zeros(decoder_layers, encoder_layers)) if order == "learned" else None
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(decoder_layers))

    def forward(self, layers: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Every encoder layer's output [B, T, D], to a view of the same shape for each decoder layer."""
        if self.mix is None:
            picked = [layers[source] for source in self.sources]
        else:
            picked = list(torch.tensordot(self.mix.softmax(-1), torch.stack(list(layers)), dims=1))
        return tuple(norm(view + layers[-1]) for norm, view in zip(self.norms, picked, strict=True))
