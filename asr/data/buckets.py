"""A few fixed shapes for a forward pass, for devices that plan or compile a kernel for each new one."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from asr.audio import SAMPLE_RATE

# From one length to the next. A pass is padded by about this much, and a smaller one gives more shapes.
_LENGTH_RATIO = 1.1
_UNIT_SAMPLES = 5120  # 8 encoder frames of 40 ms: fused attention copies a bias whose rows are not so aligned
_ROW_RATIO = 2**0.5  # between the batch sizes of one length, which only a pass that is not full needs
# Above the densest of a batch of read speech in word pieces, so that one length seldom has two token counts.
_TOKENS_PER_SECOND = 6.25
_UNIT_TOKENS = 8  # aligned as the frames are


class Bucket(NamedTuple):
    rows: int
    samples: int
    tokens: int


@dataclass(frozen=True)
class Buckets:
    """The length decides the other two sizes, so that shapes do not multiply. It keeps no state: resumes agree."""

    pass_seconds: float  # of padded audio in a full pass

    @classmethod
    def for_share(cls, share_seconds: float, device_seconds: float) -> "Buckets":
        """For a rank that takes `share_seconds` of each global batch, in equal passes."""
        return cls(share_seconds / math.ceil(share_seconds / device_seconds))

    def fitting(self, rows: int, samples: int, tokens: int) -> Bucket:
        shorter, units = 1, 1
        while units * _UNIT_SAMPLES <= samples:
            shorter, units = units, max(units + 1, round(units * _LENGTH_RATIO))
        unit_seconds = _UNIT_SAMPLES / SAMPLE_RATE
        # A full pass has the most rows when its clips only just miss the bucket below.
        full = math.ceil(self.pass_seconds / (shorter * unit_seconds))
        smaller = math.floor(math.log(full / rows, _ROW_RATIO))
        room = _UNIT_TOKENS * math.ceil(units * unit_seconds * _TOKENS_PER_SECOND / _UNIT_TOKENS)
        while room < tokens:
            room *= 2
        # One sample short of the units, where a centred filterbank would begin another frame.
        return Bucket(max(rows, math.floor(full / _ROW_RATIO**smaller)), units * _UNIT_SAMPLES - 1, room)
