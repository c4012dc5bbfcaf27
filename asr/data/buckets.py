"""A few fixed shapes for a forward pass, for devices that plan or compile a kernel for each new one."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from asr.audio import SAMPLE_RATE


@dataclass(frozen=True)
class BucketConfig:
    # From one length to the next. A pass is padded by about this much, and a smaller one gives more shapes.
    length_ratio: float = 1.1
    unit_samples: int = 5120  # 8 encoder frames of 40 ms: fused attention copies a bias whose rows are not so aligned
    row_ratio: float = 2**0.5  # between the batch sizes of one length, which only a pass that is not full needs
    # Above the densest of a batch of read speech in word pieces, so that one length seldom has two token counts.
    tokens_per_second: float = 6.25
    unit_tokens: int = 8  # aligned as the frames are


class Bucket(NamedTuple):
    rows: int
    samples: int
    tokens: int


@dataclass(frozen=True)
class Buckets:
    """The length decides the other two sizes, so that shapes do not multiply. It keeps no state: resumes agree."""

    pass_seconds: float  # of padded audio in a full pass
    config: BucketConfig = BucketConfig()

    @classmethod
    def for_share(cls, share_seconds: float, device_seconds: float) -> "Buckets":
        """For a rank that takes `share_seconds` of each global batch, in equal passes."""
        return cls(share_seconds / math.ceil(share_seconds / device_seconds))

    def fitting(self, rows: int, samples: int, tokens: int) -> Bucket:
        config, shorter, units = self.config, 1, 1
        while units * config.unit_samples <= samples:
            shorter, units = units, max(units + 1, round(units * config.length_ratio))
        unit_seconds = config.unit_samples / SAMPLE_RATE
        # A full pass has the most rows when its clips only just miss the bucket below.
        full = math.ceil(self.pass_seconds / (shorter * unit_seconds))
        smaller = math.floor(math.log(full / rows, config.row_ratio))
        room = config.unit_tokens * math.ceil(units * unit_seconds * config.tokens_per_second / config.unit_tokens)
        while room < tokens:
            room *= 2
        # One sample short of the units, where a centred filterbank would begin another frame.
        return Bucket(max(rows, math.floor(full / config.row_ratio**smaller)), units * config.unit_samples - 1, room)
