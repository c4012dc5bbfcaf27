"""Decides whose work runs. Live streams come first, then short recordings, which are batched, then long ones.

Each of the three has one thread. A later kind gives way between two decoder steps, but keeps a share of the time.
"""

import asyncio
import logging
import threading
import time
import traceback
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from asr.audio.recording import Recording
from asr.errors import AsrError, CannotLoad, MachineFault
from asr.families.model_set import ModelSet
from asr.serve.registry import hidden_cause
from asr.serve.upload import Upload
from asr.streaming.stream import ServedStream, Update, share_batch
from asr.transcribe.options import Options
from asr.transcribe.schedule import Progress, Schedule
from asr.transcript import Segment, Transcript
from asr.yield_points import at_yield_points, yield_point

_LIVE, _SHORT, _LONG = range(3)
_SECONDS_BETWEEN_REPORTS = 0.25
_WATCHED_BATCH = 120.0  # seconds of audio, so that text and progress come every few seconds

T = TypeVar("T")
Work = Callable[[ModelSet, Options, Upload, Progress], Any]

_BATCH_WAIT = 0.05  # seconds, so that requests which were sent together share a batch
_MAX_WAIT = 6.0  # times as long as the work last ran, so that it keeps a seventh of the time


@dataclass(eq=False)
class Task:
    models: ModelSet
    options: Options
    upload: Upload  # closed when the task ends
    work: Work | None = None  # None transcribes, which is the work that can be batched
    is_brief: bool = False  # whatever the recording's length
    is_watched: bool = False  # its first text is wanted soon, at some cost in speed
    splits_calls: bool = False  # whether or not speakers are asked for
    result: Future = field(default_factory=Future)
    segments: list[Segment] = field(default_factory=list)  # so far
    warnings: list[str] = field(default_factory=list)  # about those
    done_seconds: float = 0.0
    is_abandoned: bool = False

    @property
    def is_long(self) -> bool:
        return not (self.is_brief or self.upload.is_short)

    @property
    def is_waiting(self) -> bool:
        return not (self.result.running() or self.result.done())

    async def watch(self) -> AsyncIterator[list[Segment]]:
        """The further segments, if any, a few times a second until there is a result."""
        loop, ended, count, is_done = asyncio.get_running_loop(), asyncio.Event(), 0, False
        self.result.add_done_callback(lambda _: loop.is_closed() or loop.call_soon_threadsafe(ended.set))
        while not is_done:
            is_done, further = self.result.done(), self.segments[count:]
            count += len(further)
            yield further
            with suppress(TimeoutError):
                await asyncio.wait_for(ended.wait(), _SECONDS_BETWEEN_REPORTS)

    def abandon(self) -> None:
        self.is_abandoned = True
        self.result.cancel()

    def shares_batch(self, other: "Task") -> bool:
        ours, theirs = ((each.models, each.options, each.is_watched, each.splits_calls) for each in (self, other))
        return not (self.work or other.work) and ours == theirs


class Scheduler:
    def __init__(self) -> None:
        self._threads = [ThreadPoolExecutor(1) for _ in (_LIVE, _SHORT, _LONG)]
        self._waiting: dict[int, list[Task]] = {_SHORT: [], _LONG: []}
        self._chunks = deque[tuple[ServedStream, Any, int, Future[Update]]]()
        self._working, self._changed, self._is_closed = Counter[int](), threading.Condition(), False

    def live(self, step: Callable[[], T]) -> Future[T]:
        def run() -> T:
            with self._turn(_LIVE):
                return step()

        return self._threads[_LIVE].submit(run)

    def feed(self, stream: ServedStream, samples: Any, rate: int) -> Future[Update]:
        """The chunks that come while the live thread is busy are fed together, and their steps share a batch."""
        self._chunks.append((stream, samples, rate, update := Future[Update]()))
        self.live(self._feed_waiting)
        return update

    def submit(self, task: Task) -> None:
        priority = _LONG if task.is_long else _SHORT
        task.result.add_done_callback(lambda _: task.upload.file.close())
        with self._changed:
            self._waiting[priority].append(task)
        self._threads[priority].submit(self._run_next, priority)

    def close(self) -> None:
        self._is_closed = True
        for thread in self._threads:
            thread.shutdown(cancel_futures=True)

    def _feed_waiting(self) -> None:
        chunks = [self._chunks.popleft() for _ in range(len(self._chunks))]
        updates = {stream: update for stream, _, _, update in chunks if update.set_running_or_notify_cancel()}
        for stream, samples, rate, update in chunks:
            if stream in updates:
                with _failing(update):
                    stream.take(samples, rate)
        updates = {stream: update for stream, update in updates.items() if not update.done()}
        with suppress(Exception):  # each stream then encodes alone, so only the one at fault fails
            share_batch(updates)
        for stream, update in updates.items():
            with _failing(update):
                update.set_result(stream.advance())

    def _run_next(self, priority: int) -> None:
        if not self._waiting[priority]:  # an earlier batch took it
            return
        time.sleep(_BATCH_WAIT)
        with self._changed:
            first, *others = self._waiting[priority]
            taken = [first, *(task for task in others if priority == _SHORT and first.shares_batch(task))]
            self._waiting[priority] = [task for task in others if task not in taken]
        tasks = [task for task in taken if task.result.set_running_or_notify_cancel()]
        try:
            with self._turn(priority), at_yield_points(self._giving_way(tasks, priority)):
                for task, result in zip(tasks, self._results(tasks) if tasks else (), strict=True):
                    _settle(task, result)
        except Exception as error:  # raised again by whoever waits for each result
            traceback.clear_frames(error.__traceback__)  # or a cycle through the error would keep the decoder's caches
            shown = _for_visitor(error)
            for task in (task for task in tasks if not task.result.done()):
                task.result.set_exception(shown)

    def _giving_way(self, tasks: Sequence[Task], priority: int) -> Callable[[], None]:
        resumed = time.monotonic()

        def pause() -> None:
            nonlocal resumed
            if self._is_closed or all(task.is_abandoned for task in tasks):
                raise CancelledError
            with self._changed:
                patience = _MAX_WAIT * (time.monotonic() - resumed)
                self._changed.wait_for(lambda: not any(self._working[ahead] for ahead in range(priority)), patience)
            resumed = time.monotonic()

        return pause

    def _results(self, tasks: Sequence[Task]) -> Iterator[Any]:
        def progress(seconds: float) -> None:
            for task in tasks:
                task.done_seconds += seconds / len(tasks)
            yield_point()

        if (first := tasks[0]).work:
            yield first.work(first.models, first.options, first.upload, progress)
            return
        schedule = Schedule(
            first.models, first.options, progress, _WATCHED_BATCH * first.is_watched, first.splits_calls
        )
        events = schedule.events(map(self._recording, tasks))
        for task in tasks:
            while isinstance(event := next(events), Segment):
                task.warnings = schedule.warnings_before(event.start)
                task.segments.append(event)
            yield event
        events.close()

    def _recording(self, task: Task) -> Recording:
        """One task of a batch can be abandoned while the others go on."""

        def check() -> None:
            if task.is_abandoned or self._is_closed:
                raise AsrError("cancelled")

        return task.upload.recording(on_block=check)

    @contextmanager
    def _turn(self, priority: int) -> Iterator[None]:
        self._working[priority] += 1
        try:
            yield
        finally:
            with self._changed:
                self._working[priority] -= 1
                self._changed.notify_all()


@contextmanager
def _failing(result: Future) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # raised again by whoever waits for it
        result.set_exception(error)


def _settle(task: Task, result: Any) -> None:
    try:
        if isinstance(result, AsrError):
            raise result
        if isinstance(result, Transcript):
            task.upload.check_length(result.duration)
            for warning in result.warnings:
                logging.getLogger("asr").warning("warning: %s", warning)
        task.result.set_result(result)
    except AsrError as error:
        task.result.set_exception(_for_visitor(error))


def _for_visitor(error: Exception) -> Exception:
    if isinstance(error, CannotLoad):
        return hidden_cause("a model that this needs", error)
    if isinstance(error, MachineFault):
        logging.getLogger("asr").error("%s", error)
    return error
