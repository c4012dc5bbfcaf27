"""Reads this rank's shard of each global batch, ahead of the step that needs it."""

import logging
import os
import signal
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch.utils.data import DataLoader, Dataset, get_worker_info

from asr.audio.recording import Packed
from asr.cluster import Cluster
from asr.data.batch import Batch
from asr.data.dataset import AsrDataset
from asr.data.order import row_group
from asr.data.sampler import Example, split_evenly
from asr.errors import AsrError, cause
from asr.train.recipe import Recipe

logger = logging.getLogger(__name__)

_SHARDS = 2  # pinned ahead: one for the next step, and one to cover a slow read


class Shard(NamedTuple):
    passes: list[Batch]  # this rank's examples, in micro-batches that fit the device
    labels: int  # in the whole global batch
    seconds: float


@dataclass(frozen=True)
class _Fetched(Packed):
    file: bytes

    def content(self) -> bytes:
        return self.file


class _Task(NamedTuple):
    batch: list[Example]
    own: Sequence[Example]  # this rank's part of it
    fetched: dict[int, Packed]


@dataclass
class _ShardDataset(Dataset):
    data: AsrDataset
    recipe: Recipe
    cluster: Cluster

    def task(self, batch: list[Example]) -> _Task:
        """Row groups are read here, once for all the rank's workers. Each rank takes its examples from few of them."""
        clips, fetched = self.data.clips, dict[int, Packed]()
        groups = {index: row_group(clips[index]) for example in batch for index in example.clips}
        if self.data.features or not any(groups.values()):
            return _Task(batch, self.cluster.shard(batch), fetched)
        ordered = sorted(batch, key=lambda example: groups[example.clips[0]] or ())
        first, end = (len(batch) * (self.cluster.rank + step) // self.cluster.world_size for step in (0, 1))
        own = sorted(ordered[first:end], key=lambda example: example.seconds)
        for index in (index for example in own for index in example.clips if groups[index]):
            with suppress(AsrError):  # the worker tries again, and says so
                fetched[index] = _Fetched(clips[index].utterance.packed.content())  # type: ignore[union-attr]
        return _Task(batch, own, fetched)

    def __getitem__(self, task: _Task) -> Shard | AsrError:
        batch, examples, fetched = task
        try:
            parts = split_evenly(examples, self.recipe.train.device_seconds, self.data.least_seconds)
            passes = [micro_batch for part in parts for micro_batch in self._read(part, fetched)]
            for micro_batch in passes if get_worker_info() else ():
                micro_batch.samples.share_memory_()  # if the DataLoader does this, a failure is lost and hangs the run
        except AsrError as error:  # returned, because one raised in a worker would come back inside a traceback
            return AsrError(f"{error}; mend it, or resume with --set data.skip_bad=true")
        except (RuntimeError, MemoryError) as error:
            return AsrError(f"a batch does not fit in shared memory ({cause(error)}); lower train.workers, even to 0")
        return Shard(passes, self.data.label_count(batch), sum(example.seconds for example in batch))

    def _read(self, examples: Sequence[Example], fetched: dict[int, Packed]) -> list[Batch]:
        try:
            return [self.data.batch(examples, fetched)]
        except AsrError as error:
            if not self.recipe.data.skip_bad:
                raise
            if len(examples) == 1:
                logger.error("left out: %s", error)
                return []
        half = len(examples) // 2
        return self._read(examples[:half], fetched) + self._read(examples[half:], fetched)


def read_shards(
    data: AsrDataset,
    batches: Iterator[list[Example]],
    recipe: Recipe,
    cluster: Cluster,
    device: torch.device | None = None,
) -> Generator[Shard, None, None]:
    """For a CUDA `device`, the shards come in pinned memory."""
    is_in_memory = all(clip.held is not None for clip in data.clips)
    dataset = _ShardDataset(data, recipe, cluster)
    loader = DataLoader(
        dataset,
        batch_size=None,
        sampler=map(dataset.task, batches),
        num_workers=0 if is_in_memory else min(recipe.train.workers, os.cpu_count() or 1),
        collate_fn=_identity,
        worker_init_fn=_ignore_signals,
    )
    shards: Iterator[Shard | AsrError] = iter(loader)
    with ExitStack() as stack:
        # Python would end them with SIGTERM at exit, which they ignore, and then wait for ever.
        stack.callback(getattr(shards, "_shutdown_workers", lambda: None))
        if device is not None and device.type == "cuda":
            shards = stack.enter_context(closing(_pinned_ahead(shards, device)))
        for shard in shards:
            if isinstance(shard, AsrError):
                raise shard
            yield shard


def _pinned_ahead(shards: Iterator[Shard | AsrError], device: torch.device) -> Generator[Shard | AsrError, None, None]:
    """On a thread of our own, because the DataLoader starts none for a corpus in memory, which has no workers."""

    def read() -> Shard | AsrError | None:
        shard = next(shards, None)
        return shard._replace(passes=[each.pinned() for each in shard.passes]) if isinstance(shard, Shard) else shard

    # A new thread starts on the first card, and pinning would open a context there from every rank.
    thread = ThreadPoolExecutor(1, "prefetch", torch.cuda.set_device, (device,))
    try:
        ahead = deque(thread.submit(read) for _ in range(_SHARDS))
        while (shard := ahead.popleft().result()) is not None:
            ahead.append(thread.submit(read))
            yield shard
    finally:
        thread.shutdown(cancel_futures=True)


def _identity(shard: object) -> object:
    return shard


def _ignore_signals(_: int) -> None:
    """A scheduler signals every process of a job, and the parent needs its workers until it has saved."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
