"""Speed perturbation, echo, noise, gain, tempo, warping and SpecAugment, all on the device that holds the batch."""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn

from asr.audio.filterbank import FRAME_RATE
from asr.data.augment_config import AugmentConfig
from asr.data.batch import Batch, on_device
from asr.data.noise import Noise
from asr.data.resampler import Resampler
from asr.data.reverb import Reverb
from asr.data.warp import warped
from asr.model.memory import length_mask

# Applied in this order, each to the share of the examples that the key of its name gives.
_EFFECTS = {"reverb": Reverb, "noise": Noise}
_MAX_FRACTION = 0.2  # of the batch's frames, for one mask (SpecAugment's p), so that short clips survive


class Augmenter(nn.Module):
    def __init__(self, config: AugmentConfig) -> None:
        super().__init__()
        self.config = config
        # To play audio faster is to take it for a higher rate, and resample from there.
        self.resamplers = nn.ModuleList(Resampler(round(100 * speed), 100) for speed in config.speeds)
        self.effects = nn.ModuleDict({key: effect(config) for key, effect in _EFFECTS.items() if getattr(config, key)})

    def waveforms(self, batch: Batch, progress: float = 1.0) -> Batch:
        """`progress` is the share of the run that is done."""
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
        mask = length_mask(on_device(counts, device), samples.shape[1])
        samples *= 10 ** (decibels / 20) * mask
        for key, effect in self.effects.items() if progress >= self.config.noise_start else ():
            if rows := (torch.rand(len(counts)) < getattr(self.config, key)).nonzero()[:, 0].tolist():
                index = on_device(rows, device)
                samples[index] = effect(samples[index], mask[index])
        return replace(batch, samples=samples, sample_counts=counts, speeds=[1.0] * len(counts))

    def tokens(self, batch: Batch, blank: int) -> Batch:
        if not self.config.token_masks:
            return batch
        is_masked = torch.rand(batch.inputs.shape, device=batch.inputs.device) < self.config.token_masks
        is_masked[:, 0] = False  # the start token
        return replace(batch, inputs=batch.inputs.masked_fill(is_masked, blank))

    def features(self, features: Tensor, frames: Tensor, progress: float = 1.0) -> tuple[Tensor, Tensor]:
        """[B, mels, F], and each clip's frames. Time masks come at a rate, so all clips lose the same share."""
        config, count = self.config, features.shape[2]
        strength = min(1.0, progress / config.ramp) if config.ramp else 1.0
        if config.tempo > 1:
            size = math.ceil(count / (1 + (config.tempo - 1) * float(torch.rand(()))))
            features = nn.functional.interpolate(features, size, mode="linear", align_corners=True)
            frames, count = (frames * size // count).clamp(min=1), size
        if config.warp > 1:
            exponents = strength * (2 * torch.rand(len(features), device=features.device) - 1)
            features = warped(features, config.warp**exponents)
        time_masks = math.ceil(config.time_masks_per_second * count / FRAME_RATE)
        max_frames = min(round(strength * config.time_mask_frames), int(count * _MAX_FRACTION))
        max_bins = round(strength * config.frequency_mask_bins)
        in_bins = _random_spans(features, features.shape[1], config.frequency_masks, max_bins)
        in_frames = _random_spans(features, count, time_masks, max_frames)
        # A frontend may let its last frame stand for all the padding, so padding is never masked.
        is_masked = (in_bins[:, :, None] | in_frames[:, None]) & length_mask(frames, count)[:, None]
        return features.masked_fill(is_masked, 0.0), frames


def _random_spans(rows: Tensor, size: int, spans: int, max_width: int) -> Tensor:
    """[B, size]: true within any of a row's `spans`, which are all drawn at once."""
    width, place = torch.rand(2, len(rows), spans, 1, device=rows.device)
    width = width * min(max_width, size)
    offsets = torch.arange(size, device=rows.device) - (place * (size - width)).long()
    return ((offsets >= 0) & (offsets < width.long())).any(1)
