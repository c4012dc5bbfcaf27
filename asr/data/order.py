"""Which clips an epoch takes from each corpus, and in which pools, within which they are then shuffled."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from asr.data import parquet_shards
from asr.data.clips import Clip
from asr.data.parquet_shards import ParquetRow

RowGroup = tuple[str, int, int]  # its file, its number and its bytes


def row_group(clip: Clip) -> RowGroup | None:
    """What has to be read for this clip, if that is more than the clip."""
    row = clip.utterance.packed if clip.held is None else None
    return (row.path, row.group, row.group_bytes) if isinstance(row, ParquetRow) else None


class ClipOrder:
    def __init__(self, clips: Sequence[Clip], weights: Sequence[float], seed: int) -> None:
        """With `weights`, each corpus has that share of an epoch's audio. An epoch is always as long as all of them."""
        self._clips, self._weights, self._seed = clips, weights, seed
        self._groups = list(map(row_group, clips))

    def pools(self, epoch: int) -> Iterator[NDArray[np.int_]]:
        """The row groups of a pool fit in memory together."""
        if not self._weights and not any(self._groups):
            yield np.arange(len(self._clips))
            return
        drawn = [self._drawn(corpus, epoch) for corpus in self._corpora]
        through = np.concatenate([(np.arange(len(each)) + 0.5) / len(each) for each in drawn])
        order, first, held, size = np.concatenate(drawn)[through.argsort(kind="stable")], 0, set[RowGroup](), 0
        for place, group in enumerate(self._groups[clip] for clip in order.tolist()):
            if group and group not in held:
                if held and size + group[2] > parquet_shards.POOL_BYTES:
                    yield order[first:place]
                    first, held, size = place, set(), 0
                held.add(group)
                size += group[2]
        yield order[first:]

    @cached_property
    def _corpora(self) -> dict[int, tuple[list[list[int]], float]]:
        """Each one's runs of clips that are read together, and how many of its clips an epoch takes."""
        members: dict[int, list[int]] = {}
        for index, clip in enumerate(self._clips):
            members.setdefault(clip.corpus, []).append(index)
        seconds = {corpus: sum(self._clips[index].seconds for index in each) for corpus, each in members.items()}
        weights = {corpus: self._weights[corpus] for corpus in members} if self._weights else seconds
        scale = sum(seconds.values()) / sum(weights.values())
        return {
            corpus: (
                [list(run) for _, run in groupby(indices, lambda index: self._groups[index] or index)],
                len(indices) * weights[corpus] * scale / seconds[corpus],
            )
            for corpus, indices in members.items()
        }

    def _drawn(self, corpus: int, epoch: int) -> NDArray[np.int_]:
        """The next stretch of an endless series of shuffles, so that no clip returns before all have had a turn."""
        runs, count = self._corpora[corpus]
        size, (first, end) = sum(map(len, runs)), (round(count * each) for each in (epoch, epoch + 1))
        rounds = range(first // size, end // size + 1)
        shuffles = (np.random.default_rng([self._seed, corpus, number]).permutation(len(runs)) for number in rounds)
        clips = np.array([clip for shuffle in shuffles for run in shuffle.tolist() for clip in runs[run]])
        return clips[first % size :][: end - first]
