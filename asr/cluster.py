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
_PATIENCE = timedelta(hours=48)  # the others wait while the leader downloads a corpus


@dataclass(frozen=True)
class Cluster:
    rank: int = 0
    size: int = 1

    @staticmethod
    def from_environment() -> "Cluster":
        # Schedulers set RANK for jobs that are not ours to shard; only torchrun sets LOCAL_RANK too.
        if not {"RANK", "WORLD_SIZE", "LOCAL_RANK"} <= os.environ.keys():
            return Cluster()
        return Cluster(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    def share(self, items: Sequence[T]) -> Sequence[T]:
        return items[self.rank :: self.size]

    @contextmanager
    def connected(self, device: Any = None) -> Iterator[None]:
        """Lets the methods below be used. Tensors on a CUDA `device` travel by NCCL, and all else by Gloo."""
        if self.size == 1:
            yield
            return
        import torch

        # Its functions take the current group as a default argument. Imported later, as an optimiser does, they would
        # keep the group's threads alive at exit, where one that frees a tensor aborts the process.
        import torch.distributed.nn

        on_cuda = device is not None and device.type == "cuda"
        if on_cuda:
            torch.cuda.set_device(device)
        torch.distributed.init_process_group("cpu:gloo,cuda:nccl" if on_cuda else "gloo", timeout=_PATIENCE)
        try:
            yield
        finally:
            torch.distributed.destroy_process_group()

    def add_up(self, tensor: Any) -> Any:
        """Sums a tensor over the processes, in place."""
        if self.size > 1:
            from torch import distributed

            distributed.all_reduce(tensor)
        return tensor

    def gather(self, value: T) -> list[T]:
        """Every process's value, in order of rank."""
        if self.size == 1:
            return [value]
        from torch import distributed

        values: list[Any] = [None] * self.size
        distributed.all_gather_object(values, value)
        return values

    def spread(self, work: Callable[[Sequence[T]], Iterable[R]], items: Sequence[T]) -> list[R]:
        """Each process does `work` on its share, and all get a result for every item, in order."""
        shares = self.gather(list(work(self.share(items))))
        return [shares[index % self.size][index // self.size] for index in range(len(items))]

    def by_leader(self, work: Callable[[], T]) -> T:
        """The leader does `work` while the others wait. All get its result, or its error."""
        try:
            outcome: Any = work() if self.is_leader else None
        except AsrError as error:
            outcome = error
        if isinstance(outcome := self.gather(outcome)[0], AsrError):
            raise outcome
        return outcome
