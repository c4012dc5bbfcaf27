"""Runs an iterator ahead of its consumer, on a thread of its own."""

import queue
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, Generic, TypeVar

T = TypeVar("T")
_POLL_SECONDS = 0.1
_JOIN_SECONDS = 5.0  # a thread that waits for a silent pipe cannot be stopped
_END = object()


class Prefetch(Generic[T]):
    """It starts at once, holds at most `size` items, and must be closed. An error takes the place of an item."""

    def __init__(self, items: Iterable[T], size: int) -> None:
        self._queue, self._is_closed = queue.Queue[tuple[Any, BaseException | None]](size), False
        self._thread = threading.Thread(target=self._fill, args=[iter(items)], daemon=True)
        self._thread.start()

    def __iter__(self) -> Iterator[T]:
        while True:
            item, error = self._queue.get()
            if error is not None:
                raise error
            if item is _END:
                return
            yield item

    def close(self) -> None:
        self._is_closed = True
        self._thread.join(_JOIN_SECONDS)

    def _fill(self, items: Iterator[T]) -> None:
        try:
            if all(map(self._put, items)):
                self._put(_END)
        except BaseException as error:
            self._put(_END, error)
        finally:
            getattr(items, "close", lambda: None)()

    def _put(self, item: object, error: BaseException | None = None) -> bool:
        while not self._is_closed:
            with suppress(queue.Full):
                self._queue.put((item, error), timeout=_POLL_SECONDS)
                return True
        return False


def chain_ahead(sources: Iterable[Iterable[T]], threads: int, size: int) -> Iterator[T]:
    """The items of one source after another, while the next few sources are already running."""
    sources, running = iter(sources), deque[Prefetch[T]]()
    try:
        while True:
            running.extend(Prefetch(source, size) for source in islice(sources, threads - len(running)))
            if not running:
                return
            yield from running[0]
            running.popleft().close()
    finally:
        for each in running:
            each.close()
