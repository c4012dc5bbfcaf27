"""Parakeet's log-mel features."""

import torch
from torch import Tensor
from torch.nn import functional

from asr.audio.filterbank import FFT_SAMPLES, HOP_SAMPLES, Filterbank, Length
from asr.model.memory import length_mask

_PADDED_FFT_SAMPLES, _PRE_EMPHASIS, _POWER_FLOOR, _DEVIATION_FLOOR = 512, 0.97, 2**-24, 1e-5  # as it was trained


class ParakeetFilterbank(Filterbank):
    """Each band of each clip has mean 0 and deviation 1, and padding is 0."""

    def __init__(self, bins: int) -> None:
        margin = (_PADDED_FFT_SAMPLES - FFT_SAMPLES) // 2
        super().__init__(bins, functional.pad(torch.hann_window(FFT_SAMPLES, periodic=False), (margin, margin)))

    def forward(self, samples: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        emphasised = samples - _PRE_EMPHASIS * functional.pad(samples, (1, -1))
        power = self.power(emphasised * length_mask(lengths, samples.shape[1]), "constant")
        logs, frames = (
            (power[..., : max(1, samples.shape[1] // HOP_SAMPLES)] + _POWER_FLOOR).log(),
            self.frames(lengths),
        )
        mask, counts = length_mask(frames, logs.shape[2])[:, None], frames[:, None, None]
        centred = (logs - (logs * mask).sum(2, keepdim=True) / counts) * mask
        deviation = (centred.square().sum(2, keepdim=True) / (counts - 1).clamp(min=1)).sqrt()
        return centred / (deviation + _DEVIATION_FLOOR), frames

    def frames(self, samples: Length) -> Length:
        return samples // HOP_SAMPLES + (samples < HOP_SAMPLES)
