"""Frequency warping, as if the speaker's vocal tract were longer or shorter (Jaitly and Hinton, 2013)."""

import torch
from torch import Tensor

from asr.audio.filterbank import TOP_MEL, to_hertz, to_mels


def warped(features: Tensor, factors: Tensor) -> Tensor:
    """Log-mel features [B, mels, F], with each clip's frequencies multiplied by its factor [B]."""
    bins = torch.arange(features.shape[1], device=features.device)
    spacing = TOP_MEL / (len(bins) + 1)
    sources = to_mels(to_hertz((bins + 1) * spacing) / factors[:, None]) / spacing - 1  # [B, mels], in bins
    weights = (1 - (sources.clamp(0, len(bins) - 1)[..., None] - bins).abs()).clamp(min=0)
    with torch.autocast(features.device.type, enabled=False):
        return weights @ features
