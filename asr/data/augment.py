"""Speed perturbation, gain, tempo and SpecAugment, all on the device that holds the batch."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torchaudio.functional import mask_along_axis_iid
from torchaudio.transforms import Resample

from asr.audio.filterbank import FRAME_RATE
from asr.data.augment_config import AugmentConfig
from asr.data.batch import Batch, on_device
from asr.model.memory import length_mask


@dataclass(frozen=True)
class TimeMaskConfig:
    """Apart from `AugmentConfig`, whose fields are recipe keys."""

    max_fraction: float = 0.2  # of the batch's frames, for one mask (SpecAugment's p), so that short clips survive


_TIME_MASKS = TimeMaskConfig()


class Augmenter(nn.Module):
    def __init__(self, config: AugmentConfig) -> None:
        super().__init__()
        self.config = config
        # To play audio faster is to take it for a higher rate, and resample from there.
        self.resamplers = nn.ModuleList(Resample(round(100 * speed), 100) for speed in config.speeds)

    def waveforms(self, batch: Batch) -> Batch:
        device = batch.samples.device
        pairs = zip(batch.sample_counts, batch.speeds, strict=True)
        counts = [math.ceil(count * 100 / round(100 * speed)) for count, speed in pairs]
        samples = batch.samples.new_zeros(len(counts), max(counts))
        for speed, resample in zip(self.config.speeds, self.resamplers, strict=True):
            if rows := [row for row, wanted in enumerate(batch.speeds) if wanted == speed]:
                index = on_device(rows, device)
                with torch.autocast(device.type, enabled=False):  # 16 bits would drown quiet sounds in rounding
                    perturbed = resample(batch.samples[index])[:, : samples.shape[1]]
                samples[index, : perturbed.shape[1]] = perturbed
        decibels = self.config.gain_db * (2 * torch.rand(len(counts), 1, device=device) - 1)
        samples *= 10 ** (decibels / 20) * length_mask(on_device(counts, device), samples.shape[1])
        return replace(batch, samples=samples, sample_counts=counts, speeds=[1.0] * len(counts))

    def features(self, features: Tensor, frames: Tensor) -> tuple[Tensor, Tensor]:
        """[B, mels, F], and each clip's frames. Time masks come at a rate, so all clips lose the same share."""
        config, count = self.config, features.shape[2]
        if config.tempo > 1:
            size = math.ceil(count / (1 + (config.tempo - 1) * float(torch.rand(()))))
            features = nn.functional.interpolate(features, size, mode="linear", align_corners=True)
            frames, count = (frames * size // count).clamp(min=1), size
        masked = features
        for _ in range(config.frequency_masks):
            masked = mask_along_axis_iid(masked, config.frequency_mask_bins, 0.0, axis=1)
        for _ in range(math.ceil(config.time_masks_per_second * count / FRAME_RATE)):
            masked = mask_along_axis_iid(masked, config.time_mask_frames, 0.0, axis=2, p=_TIME_MASKS.max_fraction)
        # A frontend may let its last frame stand for all the padding, so padding is never masked.
        return torch.where(length_mask(frames, count)[:, None], masked, features), frames
