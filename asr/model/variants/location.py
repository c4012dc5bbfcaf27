"""Location-aware attention (Chorowski et al., 2015). Shapes: B clips, K beams, U tokens, H heads, T frames."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from asr.model.attention import CrossAttention, energies
from asr.model.state import DecoderState, LayerState

# Weights sum to 1, and must move energies by several units. Without a gain the kernel takes most of a run to grow.
_GAIN = 10.0


class LocationAwareAttention(CrossAttention):
    def __init__(self, width: int, heads: int, kernel: int, channels: int) -> None:
        super().__init__(width, heads)
        self.convolution = nn.Conv1d(heads, channels, kernel, padding=kernel // 2, bias=False)
        self.projection = nn.Conv1d(channels, heads, 1, bias=False)

    def attend(
        self, queries: Tensor, beams: int, layer: LayerState, state: DecoderState, need_weights: bool
    ) -> tuple[Tensor, Tensor]:
        content = energies(queries, layer.keys).float() + state.key_bias[:, None, None]
        steps = content.unflatten(2, (beams, -1)).permute(3, 0, 2, 1, 4)  # [U, B, K, H, T]
        previous = layer.carried
        if previous is None:
            previous = torch.zeros_like(steps[0])
            previous[..., 0] = 1
        # Both maps are linear, so they are folded into one kernel before the loop.
        kernel = _GAIN * torch.einsum("oc,chw->ohw", self.projection.weight[..., 0], self.convolution.weight)
        rows = []
        for step in steps:
            location = functional.conv1d(previous.flatten(0, 1), kernel, padding=kernel.shape[-1] // 2)
            previous = (step + location.view(step.shape)).softmax(-1)
            rows.append(previous)
        layer.carried = previous
        weights = torch.stack(rows).permute(1, 3, 2, 0, 4).flatten(2, 3)
        return (weights.to(layer.values.dtype) @ layer.values).to(queries.dtype), weights
