"""Location-aware attention (Chorowski et al., 2015). Shapes: B clips, K beams, U tokens, H heads, T frames."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from asr.model.attention import CrossAttention, energies
from asr.model.config import LocationAware
from asr.model.state import DecoderState, LayerState

# Weights sum to 1, and must move energies by several units. Without a gain the kernel takes most of a run to grow.
_GAIN = 10.0  # stored kernels are scaled by it, so it is part of the format


class LocationAwareAttention(CrossAttention):
    marks_end = True

    def __init__(self, width: int, heads: int, config: LocationAware) -> None:
        super().__init__(width, heads)
        self.reach = config.reach
        self.convolution = nn.Conv1d(heads, config.channels, config.kernel, bias=False)
        self.projection = nn.Conv1d(config.channels, heads, 1, bias=False)
        # Added to the last frame's key and value. It is silence, and would pass for any other pause.
        self.end = nn.Parameter(torch.empty(heads, 1, width // heads))
        nn.init.normal_(self.end)

    def attend(
        self, queries: Tensor, beams: int, layer: LayerState, state: DecoderState, need_weights: bool
    ) -> tuple[Tensor, Tensor]:
        frames = layer.keys.shape[2]
        is_last = torch.arange(frames, device=queries.device) == state.frames[:, None, None, None] - 1
        content = energies(queries, layer.keys).float() + energies(queries, self.end).float() * is_last
        steps = (content + state.key_bias[:, None, None]).unflatten(2, (beams, -1)).permute(3, 0, 2, 1, 4)
        previous = layer.recurrent  # [B, K, H, T], as each of the steps is
        if previous is None:
            previous = torch.zeros_like(steps[0])
            previous[..., 0] = 1
        # Both maps are linear, so they fold into one kernel. It is long and has few channels, which suits an FFT.
        kernel = _GAIN * torch.einsum("oc,chw->ohw", self.projection.weight[..., 0], self.convolution.weight).float()
        middle, size = kernel.shape[-1] // 2, 64 * -(-(frames + kernel.shape[-1]) // 64)
        response, rows = torch.fft.rfft(kernel.flip(-1), size), []
        for step in steps:
            spectrum = (torch.fft.rfft(previous, size)[..., None, :, :] * response).sum(-2)
            step = step + torch.fft.irfft(spectrum, size)[..., middle : middle + frames]
            previous = (step + within_reach(previous, self.reach) if self.reach else step).softmax(-1)
            rows.append(previous)
        layer.recurrent = previous
        weights = torch.stack(rows).permute(1, 3, 2, 0, 4).flatten(2, 3)
        at_end = (weights * is_last).sum(-1, keepdim=True)
        return (weights.to(layer.values.dtype) @ layer.values + at_end * self.end).to(queries.dtype), weights


def within_reach(previous: Tensor, reach: int) -> Tensor:
    """For each frame, the log of the heads' previous weight [..., H, T] on it and the `reach` frames before it.

    The kernel can only favour what is near. In long audio, the far frames together would outweigh that.
    """
    weights = functional.pad(previous.detach().mean(-2, keepdim=True), (reach, 0))
    return (weights.unfold(-1, reach + 1, 1).sum(-1) + 1e-9).log()
