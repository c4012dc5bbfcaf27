"""Which clips make each step's global batch. It follows from the seed alone, so all ranks and resumes agree."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Example(NamedTuple):
    clips: tuple[int, ...]  # played one after the other
    speed: float
    seconds: float  # at that speed


@dataclass(frozen=True)
class BucketingSampler:
    seconds: Sequence[float]  # of each clip
    batch_seconds: float
    seed: int
    speeds: Sequence[float] = (1.0,)
    join: float = 0.0  # the chance that a clip is followed by another
    join_seconds: float = 0.0  # while together they are no longer than this, or if it is 0 than the longest clip
    window_seconds: float = math.inf  # an example that would pass this is played at the highest speed
    pools: Callable[[int], Iterable[NDArray[np.int_]]] | None = None  # an epoch's clips; by default all, in one pool
    kinds: Sequence[Hashable] = ()  # of each clip, if only those of one kind may be joined
    # The range of a random factor on each length before sorting, so that a clip meets other neighbours in each epoch.
    length_jitter: tuple[float, float] = (0.97, 1.03)

    @property
    def longest(self) -> float:
        """Of an example, before its speed is changed."""
        return max(max(self.seconds), self.join_seconds * bool(self.join))

    def epoch(self, number: int) -> list[list[Example]]:
        """Pool after pool, in batches of like lengths, in random order."""
        rng = np.random.default_rng([self.seed, number])
        pools = self.pools(number) if self.pools else [np.arange(len(self.seconds))]
        max_joined = self.join_seconds or max(self.seconds)
        return [batch for pool in pools for batch in self._batches(pool, max_joined, rng)]

    def _batches(self, pool: NDArray[np.int_], max_joined: float, rng: np.random.Generator) -> list[list[Example]]:
        groups, clips_drawn = list[tuple[tuple[int, ...], float]](), rng.permutation(pool).tolist()
        for clip, draw in zip(clips_drawn, rng.random(len(pool)), strict=True):
            fits = groups and draw < self.join and groups[-1][1] + self.seconds[clip] <= max_joined
            if fits and (not self.kinds or self.kinds[clip] == self.kinds[groups[-1][0][0]]):
                groups[-1] = (*groups[-1][0], clip), groups[-1][1] + self.seconds[clip]
            else:
                groups.append(((clip,), self.seconds[clip]))
        speeds = rng.choice(self.speeds, len(groups)).tolist()
        examples = []
        for (clips, length), drawn in zip(groups, speeds, strict=True):
            speed = drawn if length / drawn < self.window_seconds else max(self.speeds)
            examples.append(Example(clips, speed, length / speed))
        jitter = rng.uniform(*self.length_jitter, len(examples))
        order = np.argsort([example.seconds for example in examples] * jitter)
        batches = batch_by_duration([examples[index] for index in order], self.batch_seconds)
        return [batches[index] for index in rng.permutation(len(batches))]

    def batches(self, first_step: int) -> Iterator[list[Example]]:
        """The endless series of global batches, from any step on."""
        return islice((batch for number in count() for batch in self.epoch(number)), first_step, None)


def batch_by_duration(examples: Sequence[Example], limit_seconds: float) -> list[list[Example]]:
    """Runs of examples, each within the limit when padded to its longest. A longer example goes alone."""
    batches: list[list[Example]] = []
    longest = 0.0
    for example in examples:
        longest = max(longest, example.seconds)
        if not batches or longest * (len(batches[-1]) + 1) > limit_seconds:
            batches.append([])
            longest = example.seconds
        batches[-1].append(example)
    return batches


def split_evenly(examples: Sequence[Example], limit_seconds: float, least: float = 0.0) -> list[Sequence[Example]]:
    """The fewest equal runs within the limit when padded: a nearly empty pass launches as much as a full one."""
    if not examples:
        return []
    most = max(1, int(limit_seconds / max(least, *(example.seconds for example in examples))))
    runs = math.ceil(len(examples) / most)
    return [examples[run * len(examples) // runs : (run + 1) * len(examples) // runs] for run in range(runs)]
