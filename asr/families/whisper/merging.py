"""Merges neighbouring frames that have become alike, as in a pause or a held vowel (after Bolya et al., 2023).

A merged slot counts in every attention as often as it has frames, just as thinned padding does.
Shapes: B clips, F frames of audio, T slots, D channels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

from asr.model.memory import Memory, join_padded, length_mask

# Padding carries no words, so a slot of it counts as so many of audio:
_PADDING_COUNT = 1.5  # in how many slots are merged
_PADDING_WEIGHT = 0.3  # in what an error there costs


@dataclass(frozen=True, kw_only=True)
class MergedMemory(Memory):
    """`output` and `key_bias` are by slot, and the bias of a slot that stands for n frames is log n."""

    slots: Tensor  # [B, F], the slot that holds each frame

    @property
    def mask(self) -> Tensor:
        return length_mask(self.frames, self.slots.shape[1])

    def by_frame(self, weights: Tensor, clips: Tensor) -> Tensor:
        """The weight of each slot is shared out among its frames."""
        return weights.gather(1, self.slots[clips]).mul_(self._shares[clips])

    @cached_property
    def _shares(self) -> Tensor:
        return (-self.key_bias.gather(1, self.slots)).exp()

    @classmethod
    def join(cls, parts: Sequence[Memory]) -> Memory:
        slots = [part.slots for part in parts if isinstance(part, MergedMemory)]
        return cls(**vars(Memory.join(parts)), slots=join_padded(slots))


def merge_frames(memory: Memory, share: float) -> MergedMemory:
    """One clip, with about that share of its slots each joined to the slot before. It needs no training."""
    is_used = memory.key_bias[0].isfinite()
    x, sizes = memory.output[0, is_used], memory.key_bias[0, is_used].exp()
    slots = memory.slots[0] if isinstance(memory, MergedMemory) else torch.arange(int(memory.frames))
    audio = int(slots[-1]) + 1
    costs = _costs(x, torch.where(torch.arange(len(x)) < audio, sizes, _PADDING_WEIGHT))
    is_first = torch.ones(len(x) + 1, dtype=torch.bool)
    is_first[_cheapest_pairs(costs, int(share * (audio + _PADDING_COUNT * (len(x) - audio))), audio)] = False
    starts = is_first.nonzero()[:, 0]
    firsts, lasts = starts[:-1], starts[1:] - 1
    added = sizes[lasts] * (lasts > firsts)
    totals = sizes[firsts] + added
    x = x.index_select(0, firsts).lerp_(x.index_select(0, lasts), (added / totals)[:, None])
    return MergedMemory(x[None], totals.log()[None], memory.frames, slots=(is_first.cumsum(0) - 1)[slots][None])


def _costs(x: Tensor, weights: Tensor) -> Tensor:
    """[T - 1]: the variance that joining each slot to the next would lose. A few huge channels must not decide it."""
    x = functional.layer_norm(x, x.shape[1:])
    distances = x.diff(dim=0).square_() @ (x[:: 1 + len(x) // 256].var(0, correction=0) + 1e-6).reciprocal()
    return distances * weights[1:] * weights[:-1] / (weights[1:] + weights[:-1])


def _cheapest_pairs(costs: Tensor, count: int, audio: int) -> list[int]:
    """The second slot of each pair. No slot is in two pairs, and none joins the audio to the padding."""
    seconds = set[int]()
    for first in costs.argsort(stable=True).tolist():
        if len(seconds) == count:
            break
        if first + 1 != audio and first not in seconds and first + 2 not in seconds:
            seconds.add(first + 1)
    return list(seconds)
