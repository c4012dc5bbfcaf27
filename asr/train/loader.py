"""Reads this process's share of each global batch, ahead of the step that needs it."""

import signal
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torch.utils.data import DataLoader, Dataset

from asr.data.batch import Batch, Labelled
from asr.data.plan import Example, pack
from asr.errors import AsrError
from asr.train.cluster import Cluster


class Share(NamedTuple):
    examples: Sequence[Example]
    passes: list[Batch]  # those examples, in pieces that fit the device
    labels: int  # in the whole global batch
    seconds: float


class _Reader(Dataset):
    def __init__(self, data: Labelled, device_seconds: float, cluster: Cluster) -> None:
        self._data, self._device_seconds, self._cluster = data, device_seconds, cluster

    def __getitem__(self, batch: list[Example]) -> Share | AsrError:
        examples = self._cluster.share(batch)
        try:
            passes = [self._data.batch(part) for part in pack(examples, self._device_seconds)]
        except AsrError as error:
            return error  # raised in a worker, it would come back inside a traceback
        return Share(examples, passes, self._data.label_count(batch), sum(example.seconds for example in batch))


def read_shares(
    data: Labelled, batches: Iterator[list[Example]], device_seconds: float, cluster: Cluster, workers: int
) -> Iterator[Share]:
    is_in_memory = all(clip.held is not None for clip in data.clips)
    loader = DataLoader(
        _Reader(data, device_seconds, cluster),
        batch_size=None,
        sampler=batches,
        num_workers=0 if is_in_memory else workers,
        collate_fn=_unchanged,
        worker_init_fn=_leave_signals_to_parent,
    )
    for share in loader:
        if isinstance(share, AsrError):
            raise share
        yield share


def _unchanged(share: object) -> object:
    return share


def _leave_signals_to_parent(_: int) -> None:
    """A scheduler signals the whole process group, and the parent needs its workers until it has saved."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
