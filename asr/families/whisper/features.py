"""Whisper's log-mel features."""

import torch
from torch import Tensor
from torch.nn import functional

from asr.audio.filterbank import FFT_SAMPLES, HOP_SAMPLES, Filterbank, Length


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
