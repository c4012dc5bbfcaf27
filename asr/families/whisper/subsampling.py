"""Whisper's two convolutions and its position table, with the padding thinned out."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate

import torch
from torch import Tensor, nn
from torch.nn import functional

from asr.audio.filterbank import FRAME_RATE
from asr.model.memory import Memory
from asr.model.positions import PositionTable
from asr.model.subsampling import Subsampling
from asr.schema import Count, Natural


@dataclass(frozen=True)
class ThinningConfig:
    margin: Natural = 12  # frames kept whole after the audio, where the padding varies most
    tail: Count = 4  # frames kept whole at the end of the window, for the same reason
    max_group: Count = 16  # frames that one may stand for; groups grow to this with their distance from the audio


class WhisperSubsampling(Subsampling):
    """Whisper was trained on windows padded to one length, and loops without the padding.

    Padded frames are nearly alike, so beyond a margin one frame stands for a group of them, and counts in every
    attention as often as the group has members.
    """

    stride = 2
    group_starts: Tensor

    def __init__(
        self, mels: int, window_frames: int, width: int, thinning: ThinningConfig | None = ThinningConfig()
    ) -> None:
        """Without `thinning`, it always gives the full window."""
        super().__init__()
        self.max_seconds = window_frames * self.stride / FRAME_RATE
        self.convolutions = nn.ModuleList([nn.Conv1d(mels, width, 3, 1, 1), nn.Conv1d(width, width, 3, 2, 1)])
        self.positions = PositionTable(window_frames, width)
        self.set_thinning(thinning)

    def set_thinning(self, thinning: ThinningConfig | None) -> None:
        self.thinning = thinning
        if thinning:
            growing = [min(2 + index // 2, thinning.max_group) for index in range(self.positions.limit)]
            self._starts = list(accumulate([1] * thinning.margin + growing, initial=0))  # from the end of the audio
            self.register_buffer("group_starts", torch.tensor(self._starts), persistent=False)

    def forward(self, features: Tensor, frames: Tensor, is_padded: bool = True, *, full_window: bool = False) -> Memory:
        """Every clip is padded, whatever `is_padded` says."""
        window, thinning = self.positions.limit, None if full_window else self.thinning
        # A few frames after the audio the convolutions see only padding, so they need go no further.
        computed = min(window, features.shape[-1] // 2 + 4) if thinning else window
        x = functional.pad(features, (0, 2 * computed - features.shape[-1]), mode="replicate")
        for convolution in self.convolutions:
            x = functional.gelu(convolution(x))
        x, frames = x.mT, (frames + 1) // 2
        if not thinning:
            return Memory(x + self.positions.weight, x.new_zeros(x.shape[:2], dtype=torch.float32), frames, (), False)
        chosen, members = self._thinned(frames, computed, min(thinning.tail, window))
        # The last frame differs from the other padding, because the convolutions run off the edge there.
        content = torch.where(chosen == window - 1, computed - 1, chosen.clamp(max=computed - 2))
        x = x.gather(1, content[..., None].expand(-1, -1, x.shape[2])) + self.positions(chosen)
        return Memory(x, members.log(), frames)

    def fixed_parameters(self) -> Iterable[nn.Parameter]:
        return self.positions.parameters()  # sinusoids, which Whisper never trained

    def _thinned(self, frames: Tensor, max_frames: int, tail_frames: int) -> tuple[Tensor, Tensor]:
        """For each slot [B, T], the frame of the window that it holds, and how many frames that stands for."""
        window, audio = self.positions.limit, frames[:, None]
        slots = torch.arange(max_frames + bisect_left(self._starts, window - max_frames) + 1, device=frames.device)
        group = slots - audio
        edges = torch.where(group < 0, slots, audio + self.group_starts[group.clamp(min=0)])
        tail_start = audio.clamp(min=window - tail_frames)
        edges = torch.minimum(edges, tail_start)
        members = edges.diff()
        # Even steps would beat against the sinusoids of the positions, so the place within a group wanders.
        chosen = (edges[:, :-1] + (members * (group[:, :-1] * 0.618 % 1)).long()).clamp(max=window - 1)
        tail = torch.arange(window - tail_frames, window, device=frames.device).expand(len(frames), -1)
        return torch.cat([chosen, tail], dim=1), torch.cat([members, tail >= tail_start], dim=1)
