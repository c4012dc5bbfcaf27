"""Subsampling in pieces that stay in the processor's cache. Whole, its first layer writes 3 MB an audio second."""

import torch
from torch import Tensor, nn

from asr.model.subsampling import SeparableConvolutions

_PIECE_FRAMES = 16  # of its output


class PiecewiseConvolutions(nn.Module):
    def __init__(self, whole: SeparableConvolutions) -> None:
        super().__init__()
        self.whole = whole

    def forward(self, features: Tensor, frames: Tensor | None) -> Tensor:
        if frames is not None:
            return self.whole(features, frames)
        stride, size = self.whole.stride, _PIECE_FRAMES * self.whole.stride
        # An output frame reaches less than a stride into the one before, and not at all into the next.
        starts = range(size, features.shape[2], size)
        rest = (self.whole(features[..., start - stride : start + size], None)[:, 1:] for start in starts)
        return torch.cat([self.whole(features[..., :size], None), *rest], 1)
