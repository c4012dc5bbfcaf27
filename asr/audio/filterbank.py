"""Log-mel features: 25 ms of audio every 10 ms."""

import math
from typing import TypeVar

import torch
from torch import Tensor, nn

from asr.audio import SAMPLE_RATE

HOP_SAMPLES = 160
FFT_SAMPLES = 400
FRAME_RATE = SAMPLE_RATE // HOP_SAMPLES
# Slaney's scale, which is linear up to 1 kHz (mel 15) and logarithmic above.
_MEL_STEP = math.log(6.4) / 27
TOP_MEL = 15 + math.log(SAMPLE_RATE / 2 / 1000) / _MEL_STEP

Length = TypeVar("Length", int, Tensor)


def to_hertz(mels: Tensor) -> Tensor:
    return torch.where(mels < 15, mels * 1000 / 15, 1000 * torch.exp(_MEL_STEP * (mels - 15)))


def to_mels(hertz: Tensor) -> Tensor:
    return torch.where(hertz < 1000, hertz * 15 / 1000, 15 + (hertz / 1000).log() / _MEL_STEP)


def mel_filters(bins: int, fft_samples: int = FFT_SAMPLES) -> Tensor:
    """Triangles of equal area."""
    corners = to_hertz(torch.linspace(0, TOP_MEL, bins + 2, dtype=torch.float64))[:, None]
    low, peak, high = corners[:-2], corners[1:-1], corners[2:]
    hertz = torch.linspace(0, SAMPLE_RATE / 2, fft_samples // 2 + 1, dtype=torch.float64)
    triangles = torch.minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak)).clamp(min=0)
    return (triangles * 2 / (high - low)).float()  # [bins, FFT bins]


class Filterbank(nn.Module):
    """Maps zero-padded samples [B, N] and their lengths to features [B, bins, F] and their lengths.

    Each model family subclasses it, with its own compression and scaling.
    """

    filters: Tensor
    taper: Tensor

    def __init__(self, bins: int, taper: Tensor | None = None) -> None:
        """The `taper` is as long as the transform, and a periodic Hann window by default."""
        super().__init__()
        self.register_buffer("taper", torch.hann_window(FFT_SAMPLES) if taper is None else taper, persistent=False)
        self.register_buffer("filters", mel_filters(bins, len(self.taper)), persistent=False)

    def power(self, samples: Tensor, pad_mode: str) -> Tensor:
        with torch.autocast(samples.device.type, enabled=False):
            spectrum = torch.stft(
                samples, len(self.taper), HOP_SAMPLES, window=self.taper, pad_mode=pad_mode, return_complex=True
            )
            return self.filters @ (spectrum.real.square() + spectrum.imag.square())

    def frames(self, samples: Length) -> Length:
        """How many frames a clip of so many samples gives."""
        raise NotImplementedError
