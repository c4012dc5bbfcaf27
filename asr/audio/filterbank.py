"""Log-mel features: 25 ms of audio every 10 ms."""

import math
from collections.abc import Iterable
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from asr.audio import SAMPLE_RATE

HOP_SAMPLES = 160
FFT_SAMPLES = 400
FRAME_RATE = SAMPLE_RATE // HOP_SAMPLES

Length = TypeVar("Length", int, Tensor)


def mel_filters(bins: int) -> Tensor:
    """Triangles of equal area on Slaney's scale, which is linear up to 1 kHz (mel 15) and logarithmic above."""
    step = math.log(6.4) / 27
    top = 15 + math.log(SAMPLE_RATE / 2 / 1000) / step
    mels = torch.linspace(0, top, bins + 2, dtype=torch.float64)
    corners = torch.where(mels < 15, mels * 1000 / 15, 1000 * torch.exp(step * (mels - 15)))[:, None]
    low, peak, high = corners[:-2], corners[1:-1], corners[2:]
    hertz = torch.linspace(0, SAMPLE_RATE / 2, FFT_SAMPLES // 2 + 1, dtype=torch.float64)
    triangles = torch.minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak)).clamp(min=0)
    return (triangles * 2 / (high - low)).float()  # [bins, FFT bins]


class Filterbank(nn.Module):
    """Maps zero-padded samples [B, N] and their lengths to features [B, bins, F] and each clip's real frames."""

    filters: Tensor
    taper: Tensor

    def __init__(self, bins: int) -> None:
        super().__init__()
        self.register_buffer("filters", mel_filters(bins), persistent=False)
        self.register_buffer("taper", torch.hann_window(FFT_SAMPLES), persistent=False)

    def power(self, samples: Tensor, pad_mode: str) -> Tensor:
        with torch.autocast(samples.device.type, enabled=False):
            spectrum = torch.stft(
                samples, FFT_SAMPLES, HOP_SAMPLES, window=self.taper, pad_mode=pad_mode, return_complex=True
            )
            return self.filters @ (spectrum.real.square() + spectrum.imag.square())


class NormalisedFilterbank(Filterbank):
    """Scaled by the mean and deviation of the training set, which are stored with the model. Padding is zero."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, bins: int) -> None:
        super().__init__(bins)
        self.register_buffer("mean", torch.zeros(bins, 1))
        self.register_buffer("deviation", torch.ones(bins, 1))

    def forward(self, samples: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        features = (self._log_power(samples) - self.mean) / self.deviation
        frames = self.frames(lengths)
        real = torch.arange(features.shape[-1], device=frames.device) < frames[:, None]
        return features * real[:, None], frames

    def frames(self, samples: Length) -> Length:
        return samples // HOP_SAMPLES + 1

    def fit(self, clips: Iterable[Tensor]) -> None:
        moments, count = torch.zeros(2, *self.mean.shape, dtype=torch.float64), 0
        for clip in clips:
            features = self._log_power(clip).double()
            moments += torch.stack([features, features.square()]).sum(-1, keepdim=True)
            count += features.shape[-1]
        mean, mean_square = moments / count
        self.mean.copy_(mean)
        # Floored, because telephone audio leaves the upper bins all but constant.
        self.deviation.copy_((mean_square - mean.square()).clamp(min=1).sqrt())

    def _log_power(self, samples: Tensor) -> Tensor:
        # Zeros beyond the ends, not a reflection, so that a clip reads the same alone and beside a longer one.
        return (self.power(samples, "constant") + 1e-9).log()


class WhisperFilterbank(Filterbank):
    """The start of the features of a zero-padded window. The last frame stands for all the padding that is left out."""

    def __init__(self, bins: int, window_frames: int) -> None:
        super().__init__(bins)
        self.window_samples = window_frames * HOP_SAMPLES

    def forward(self, samples: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        silence = min(2 * FFT_SAMPLES, self.window_samples - samples.shape[-1])
        decades = self.power(functional.pad(samples, (0, silence)), "reflect")[..., :-1].clamp(min=1e-10).log10()
        floor = decades.amax(dim=(1, 2), keepdim=True) - 8  # for each clip, never across the batch
        return (torch.maximum(decades, floor) + 4) / 4, self.frames(lengths)

    def frames(self, samples: Length) -> Length:
        return (samples + HOP_SAMPLES - 1) // HOP_SAMPLES
