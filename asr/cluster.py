"""The processes that `torchrun` started, or this one alone."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

from asr.errors import AsrError

T = TypeVar("T")
R = TypeVar("R")
_TIMEOUT = timedelta(hours=48)  # the others wait while rank 0 downloads a corpus


@dataclass(frozen=True)
class Cluster:
    rank: int = 0
    world_size: int = 1

    @staticmethod
    def from_environment() -> "Cluster":
        # Schedulers set RANK for jobs that are not ours to shard; only torchrun sets LOCAL_RANK too.
        if not {"RANK", "WORLD_SIZE", "LOCAL_RANK"} <= os.environ.keys():
            return Cluster()
        return Cluster(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))

    @property
    def is_rank_zero(self) -> bool:
        return self.rank == 0

    def shard(self, items: Sequence[T]) -> Sequence[T]:
        return items[self.rank :: self.world_size]

    @contextmanager
    def connected(self, device: Any = None) -> Iterator[None]:
        """Lets the methods below be used. Tensors on a CUDA `device` travel by NCCL, and all else by Gloo."""
        if self.world_size == 1:
            yield
            return
        import torch

        # Its functions take the current group as a default argument. Imported later, as an optimiser does, they would
        # keep the group's threads alive at exit, where one that frees a tensor aborts the process.
        import torch.distributed.nn

        on_cuda = device is not None and device.type == "cuda"
        if on_cuda:
            torch.cuda.set_device(device)
        torch.distributed.init_process_group("cpu:gloo,cuda:nccl" if on_cuda else "gloo", timeout=_TIMEOUT)
        if on_cuda:  # NCCL takes its memory at its first use, and by the first backward pass there may be none left
            self.all_reduce(torch.zeros(1, device=device))
        is_alone = False
        try:
            yield
        except Exception as error:
            is_alone = on_cuda and not isinstance(error, AsrError)
            raise
        finally:
            if not is_alone:  # NCCL would wait for the ranks that did not crash, and torchrun would never end them
                torch.distributed.destroy_process_group()

    def all_reduce(self, tensor: Any) -> Any:
        """Sums a tensor over the processes, in place."""
        if self.world_size > 1:
            from torch import distributed

            distributed.all_reduce(tensor)
        return tensor

    def start_all_reduce(self, tensor: Any) -> Any:
        """The same, in the background. Returns what to `wait` for, or None in a single process."""
        if self.world_size == 1:
            return None
        from torch import distributed

        return distributed.all_reduce(tensor, async_op=True)

    def all_gather(self, value: T) -> list[T]:
        """Every process's value, in order of rank."""
        if self.world_size == 1:
            return [value]
        from torch import distributed

        values: list[Any] = [None] * self.world_size
        distributed.all_gather_object(values, value)
        return values

    def map(self, work: Callable[[Sequence[T]], Iterable[R]], items: Sequence[T]) -> list[R]:
        """Each process does `work` on its shard, and all get a result for every item, in order."""
        shards = self.all_gather(list(work(self.shard(items))))
        return [shards[index % self.world_size][index // self.world_size] for index in range(len(items))]

    def on_rank_zero(self, work: Callable[[], T]) -> T:
        """Rank 0 does `work` while the others wait. All get its result, or its error."""
        try:
            outcome: Any = work() if self.is_rank_zero else None
        except AsrError as error:
            outcome = error
        if isinstance(outcome := self.all_gather(outcome)[0], AsrError):
            raise outcome
        return outcome
