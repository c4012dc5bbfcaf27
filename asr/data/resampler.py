"""Resampling of a batch on its own device, by a sinc under a Hann window."""

import math

import torch
from torch import Tensor, nn

_ZERO_CROSSINGS = 6  # of the sinc, on each side
_ROLL_OFF = 0.99  # of the lower Nyquist frequency, so that less is aliased


class Resampler(nn.Module):
    """The polyphase filter as a matrix product: as a convolution, cuDNN would plan each new shape, and use TF32."""

    filters: Tensor  # [phases, taps]

    def __init__(self, old_rate: int, new_rate: int) -> None:
        super().__init__()
        common = math.gcd(old_rate, new_rate)
        self._stride, phases = old_rate // common, new_rate // common  # so many samples in give so many out
        cut_off = _ROLL_OFF * min(1, phases / self._stride)
        self._reach = math.ceil(_ZERO_CROSSINGS / cut_off)
        taps = torch.arange(-self._reach, self._reach + self._stride, dtype=torch.float64)
        outputs = torch.arange(phases, dtype=torch.float64)[:, None] * self._stride / phases  # on the input's clock
        crossings = ((taps - outputs) * cut_off).clamp(-_ZERO_CROSSINGS, _ZERO_CROSSINGS)
        window = torch.cos(crossings * math.pi / (2 * _ZERO_CROSSINGS)).square()
        self.register_buffer("filters", (cut_off * crossings.sinc() * window).float(), persistent=False)

    def forward(self, samples: Tensor) -> Tensor:
        """[B, N]. The result may be a few samples too long."""
        if len(self.filters) == self._stride:
            return samples
        padded = nn.functional.pad(samples, (self._reach, self._reach + self._stride))
        return (padded.unfold(1, self.filters.shape[1], self._stride) @ self.filters.T).flatten(1)
