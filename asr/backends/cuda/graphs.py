"""Replays a step as a CUDA graph: one launch in place of hundreds."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch

from asr.backends.base import is_out_of_memory
from asr.errors import cause

_WARM_UP_RUNS = 2  # libraries choose kernels and allocate workspaces on first use, which a capture does not permit
# Held for all work on a side stream. Torch hands out 32 streams in rotation, so two threads may have the same one, and
# a capture would then take in the other's work. It also takes only one capture at a time in a process.
_SIDE_STREAMS = threading.Lock()

logger = logging.getLogger(__name__)


class Graphs:
    """For one device. Each thread has a stream and a pool of memory, which all its graphs share."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._own, self._can_capture = device, threading.local(), True

    def replayer(self, step: Callable[[], None]) -> Callable[[], None]:
        """`step` must leave its results in tensors that already exist. It runs as it is at first, then as a graph."""
        runs, graph = 0, None
        if self._can_capture and not hasattr(self._own, "stream"):
            with self._giving_up_on_failure():
                self._own.stream = torch.cuda.Stream(self._device)

        def run() -> None:
            nonlocal runs, graph
            runs += 1
            if runs > _WARM_UP_RUNS and graph is None and self._can_capture:
                graph = self._capture(step)
            if graph is not None:
                graph.replay()
            elif self._can_capture:
                with self._on_side_stream():
                    step()
            else:
                step()

        return run

    def _capture(self, step: Callable[[], None]) -> Any:
        with self._giving_up_on_failure(), self._on_side_stream():
            graph = torch.cuda.CUDAGraph()
            pool = self._own.graph.pool() if hasattr(self._own, "graph") else None
            graph.capture_begin(pool=pool, capture_error_mode="thread_local")
            try:
                step()
            except BaseException:
                with suppress(RuntimeError):  # it would only repeat that the capture is void
                    graph.capture_end()
                raise
            graph.capture_end()
            # A pool lives only as long as one of its graphs. The first is kept, and never replaced: destroying a graph
            # frees the stream's cuBLAS workspace, whose address a newer one has just recorded.
            vars(self._own).setdefault("graph", graph)
            return graph

    @contextmanager
    def _giving_up_on_failure(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            if is_out_of_memory(error):  # a smaller batch may still be captured
                raise
            self._can_capture = False
            logger.warning("decoding without CUDA graphs, which is slower: the capture failed: %s", cause(error))

    @contextmanager
    def _on_side_stream(self) -> Iterator[None]:
        """The default stream cannot be captured."""
        current = torch.cuda.current_stream(self._device)
        with _SIDE_STREAMS:
            self._own.stream.wait_stream(current)
            try:
                with torch.cuda.stream(self._own.stream):
                    yield
            finally:
                current.wait_stream(self._own.stream)
