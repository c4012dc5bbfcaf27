"""How many threads to use, and for what.

Threads that share an operator wait for each other at its end, thousands of times a second. If one of them must queue
for a core, all stand still. So windows are given whole to separate threads, and shared work takes only free cores.
"""

import math
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

import psutil
import torch

from asr.yield_points import at_yield_points, yield_point

T = TypeVar("T")
R = TypeVar("R")

_INTERVAL = 0.25  # seconds over which the load is measured; the system counts it in steps of 0.01
_TOLERANCE = 0.35  # of a core; a busy process that competes with one of our threads gets at least half
_MAX_WORKERS = 8  # each reads all the weights, so more would wait for memory; further threads share windows


_setting = threading.Lock()
_paced = threading.local()  # inside `Governor.pacing`, `wanted` is the thread's count from before
_running_ahead: dict[Future, int] = {}  # work on spare workers, and its threads


def cpu_quota(cgroup: Path = Path("/sys/fs/cgroup")) -> int | None:
    """The cores that a container may use. Torch counts the host's."""
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((cgroup / name).read_text() for name in files).split())
            return max(1, round(quota / period)) if quota > 0 else None
    return None


class Governor:
    """Follows how many cores other processes take."""

    def __init__(self) -> None:
        self._cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))
        self._since, self._others, self._free = time.monotonic(), self._others_seconds(), len(self._cores)

    def free_cores(self) -> int:
        since, before, now = self._since, self._others, time.monotonic()
        if now - since >= _INTERVAL:
            self._since, self._others = now, self._others_seconds()
            taken = max(0.0, self._others - before) / (now - since)
            self._free = max(1, math.floor(len(self._cores) - taken + _TOLERANCE))
        return self._free

    @contextmanager
    def pacing(self) -> Iterator[None]:
        """Fits this thread's count to the free cores, now and at each yield point. It is put back afterwards."""
        wanted = _paced.wanted = torch.get_num_threads()

        def pace() -> None:
            _use_in_this_thread(max(1, min(wanted, self.free_cores()) - sum(_running_ahead.copy().values())), wanted)

        try:
            pace()
            with at_yield_points(pace):
                yield
        finally:
            _paced.wanted = None
            _use_in_this_thread(wanted, wanted)

    def _others_seconds(self) -> float:
        times = [each for core, each in enumerate(psutil.cpu_times(percpu=True)) if core in self._cores]
        return sum(each.user + each.system + getattr(each, "nice", 0) for each in times) - time.process_time()


@contextmanager
def one_thread() -> Iterator[None]:
    wanted = torch.get_num_threads()
    try:
        _use_in_this_thread(1, wanted)
        yield
    finally:
        _use_in_this_thread(wanted, wanted)


def whole_rounds(count: int) -> int:
    """How many of so many items go evenly to the workers. All threads can then share each of the rest."""
    workers = _workers(torch.get_num_threads())
    return 0 if workers == 1 else count - count % workers


def map_on_workers(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """In inference mode. This thread passes a yield point before each item."""
    threads, futures = torch.get_num_threads(), list[Future[R]]()
    try:
        for item in items:
            if len(running := [each for each in futures if not each.done()]) >= _workers(threads):
                wait(running, return_when=FIRST_COMPLETED)
            yield_point()
            futures.append(_submit(partial(work, item), threads))
    finally:
        wait(futures)
    return [each.result() for each in futures]


def start_on_spare_worker(work: Callable[[], R]) -> Future[R] | None:
    """In inference mode. One worker's share of the threads is always left to the caller."""
    threads = getattr(_paced, "wanted", None) or torch.get_num_threads()
    if len(_running_ahead) >= _workers(threads) - 1:
        return None
    future = _submit(work, threads)
    _running_ahead[future] = threads // _workers(threads)
    future.add_done_callback(_running_ahead.pop)
    return future


def _submit(work: Callable[[], R], threads: int) -> Future[R]:
    work, done = torch.inference_mode()(work), Future[R]()
    with suppress(RuntimeError):  # a pool closes when the main thread ends, and other threads may still transcribe
        return _pool(threads).submit(work)
    done.set_result(work())
    return done


def _workers(threads: int) -> int:
    return threads // math.ceil(threads / _MAX_WORKERS)


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    workers = _workers(threads)
    return ThreadPoolExecutor(workers, initializer=_use_in_this_thread, initargs=(threads // workers, threads))


if hasattr(os, "fork"):  # a child has none of its threads
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=_running_ahead.clear)


def _use_in_this_thread(count: int, default: int) -> None:
    """Torch also makes a count the default for threads to come, so a passing thread puts the `default` back."""
    with _setting:
        if torch.get_num_threads() != count:
            torch.set_num_threads(count)
            restoring = threading.Thread(target=torch.set_num_threads, args=[default])
            restoring.start()
            restoring.join()
