"""Log-mel features with global mean and variance normalisation."""

from collections.abc import Iterable

import torch
from torch import Tensor

from asr.audio.filterbank import HOP_SAMPLES, Filterbank, Length
from asr.model.memory import length_mask


class NormalisedFilterbank(Filterbank):
    """Scaled by the mean and deviation of the training set, which are stored with the model. Padding is zero."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, bins: int, is_centred: bool = False) -> None:
        super().__init__(bins)
        self._is_centred = is_centred
        self.register_buffer("mean", torch.zeros(bins, 1))
        self.register_buffer("deviation", torch.ones(bins, 1))

    def forward(self, samples: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        features = (self._log_power(samples) - self.mean) / self.deviation
        frames = self.frames(lengths)
        mask = length_mask(frames, features.shape[-1])[:, None]
        if self._is_centred:
            features = features - (features * mask).sum(-1, keepdim=True) / frames[:, None, None]
        return features * mask, frames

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
