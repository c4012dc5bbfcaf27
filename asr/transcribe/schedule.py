"""Which windows are decoded when, and on which thread; and how far the work is. None of this can change a result.

It batches windows from any number of recordings, and holds only a few batches of audio at a time.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, groupby, pairwise
from math import ceil, inf

from asr.audio import SAMPLE_RATE
from asr.audio.recording import Recording
from asr.audio.windows import Window
from asr.backends.base import release_memory
from asr.errors import AsrError, OutOfMemory
from asr.families.model_set import ModelSet
from asr.transcribe.decode import Attempt
from asr.transcribe.lookahead import Lookahead
from asr.transcribe.options import Options
from asr.transcribe.path import Draft, Transcriber
from asr.transcribe.prefetch import Prefetch, chain_ahead
from asr.transcribe.retry import joined_gaps
from asr.transcript import Segment, Transcript
from asr.yield_points import at_yield_points

Progress = Callable[[float], object]  # called with further seconds of audio that are done; it may wait or raise

POOL_BATCHES = 2  # recordings are sorted by length within so many; more would pad less, but hold more audio
READER_WINDOWS = 32  # that a reader may hold until its recording's turn; about 50 MB
FIRST_EAGER_POOL, EAGER_GROWTH = 30.0, 3.0  # seconds, and the factor from each pool to the next


@dataclass(eq=False)
class _Job(Draft):
    is_read: bool = False
    error: AsrError | None = None
    handed_over: int = 0  # segments
    decoded: float = 0.0  # seconds
    reported: float = 0.0  # seconds, as progress

    @property
    def is_done(self) -> bool:
        return self.is_read and (self.error is not None or not self.undecoded)

    def unbroken(self) -> list[Segment]:
        """The segments before the first window that is not decoded yet."""
        frontier = min(self.undecoded, default=inf) if self.passes == 1 else inf
        return [each for each in self.segments if each.start < frontier]


_Read = tuple[_Job, Window]
_Routed = tuple[_Job, Attempt]
_Batch = Sequence[_Routed]


class Schedule:
    """Serves one request, and so one thread."""

    def __init__(
        self,
        models: ModelSet,
        options: Options,
        on_progress: Progress = lambda _: None,
        eager_up_to: float = 0.0,
        splits_calls: bool = False,
    ) -> None:
        """For someone who reads along, the first batch is one window, and batches grow to `eager_up_to` seconds."""
        self._transcriber, self._lookahead = Transcriber(models, options, splits_calls), Lookahead(options.full_window)
        self._options, self._progress, self._backend = options, on_progress, models.backend
        self.router = self._transcriber.router
        model = self.router.opening
        limits = self._backend.batch_limits(
            model.max_seconds, model.window_bytes(self.router.decoder(model).search.beam_size)
        )
        self._batch_seconds, self._batch_windows = limits.seconds, limits.windows  # lowered when memory runs out
        self._longest_pool = min(eager_up_to, limits.seconds) or POOL_BATCHES * limits.seconds
        self._first_pool = FIRST_EAGER_POOL if eager_up_to else inf
        self._open = deque[_Job]()  # begun, and with no result handed over yet

    def transcribe(self, recordings: Iterable[Recording]) -> Iterator[Transcript | AsrError]:
        """One result for each recording, in order, as soon as it is decoded."""
        return (event for event in self.events(recordings) if not isinstance(event, Segment))

    def events(self, recordings: Iterable[Recording]) -> Generator[Segment | Transcript | AsrError, None, None]:
        """For one recording after another, its segments as they come, and then its result."""
        with closing(self._read(recordings)) as windows:
            pools = self._pools(windows)
            # A CPU encodes one pool while it decodes the pool before. Readers have run ahead already.
            for pool in pools if self._backend.reader_threads else (it for it, _ in pairwise(chain(pools, [[]]))):
                for batch in self._batches(pool):
                    self._decode(batch)
                    for job, window in ((job, attempt.window) for job, attempt in batch):
                        job.decoded += window.seconds / job.passes
                        reached = min([*job.undecoded, window.start + window.seconds]) if job.passes == 1 else 0.0
                        self._report(job, max(job.decoded, reached))
                    yield from self._ready()
                for _, attempt in pool:  # a job that failed has left some
                    self._lookahead.take(attempt.model, [attempt.window])
                pool.clear()
                yield from self._ready()

    def unfinished(self) -> list[tuple[Transcript, bool]]:
        """After an interruption, what there is of each recording that has had no result, and whether that is all."""
        needs_more = self._options.speakers or self._options.n_best
        return [
            (self._transcriber.transcript(job, job.unbroken()), job.is_done and not (job.error or needs_more))
            for job in list(self._open)
        ]

    def warnings_before(self, seconds: float) -> list[str]:
        """Of the recording whose segments are coming, for a reader who may never get its result."""
        job = self._open[0]
        return [f"{job.recording.name}: {gap}" for gap in joined_gaps(job.gaps) if gap.start <= seconds]

    def _report(self, job: _Job, seconds: float) -> None:
        """That so much of the job is done, with what the VAD left out."""
        before, read = job.reported, job.samples_read / SAMPLE_RATE if job.is_read else inf
        job.reported = max(before, min(seconds, read))
        self._progress(job.reported - before)

    def _ready(self) -> Iterator[Segment | Transcript | AsrError]:
        while self._open and self._open[0].is_done:
            job = self._open[0]
            self._report(job, inf)
            result = job.error or self._transcriber.finish(job)
            yield from result.segments[job.handed_over :] if isinstance(result, Transcript) else ()
            yield result
            self._open.popleft()
        if self._open and (job := self._open[0]).passes == 1 and not (job.error or self._options.speakers):
            for segment in self._transcriber.in_sequence(job.unbroken())[job.handed_over :]:
                job.handed_over += 1
                yield segment

    def _read(self, recordings: Iterable[Recording]) -> Generator[_Read, None, None] | Prefetch[_Read]:
        """Each job's windows. With readers, a further pool is read while one is decoded."""

        def begin(recording: Recording) -> Iterator[_Read]:
            self._open.append(job := _Job(recording))
            return read(job)

        def read(job: _Job) -> Iterator[_Read]:
            try:
                yield from ((job, window) for window in self._transcriber.windows(job))
            except AsrError as error:
                job.error = error
            job.is_read = True

        if not self._backend.reader_threads:
            return self._paced(chain.from_iterable(map(begin, recordings)))
        items = chain_ahead(map(begin, recordings), self._backend.reader_threads, READER_WINDOWS)
        return Prefetch(items, POOL_BATCHES * self._batch_windows)

    def _paced(self, items: Iterator[_Read]) -> Generator[_Read, None, None]:
        """The VAD is many small operators too."""
        while True:
            self._lookahead.advance()
            with self._backend.pacing():
                item = next(items, None)
            if item is None:
                return
            yield item

    def _pools(self, windows: Iterable[_Read]) -> Iterator[list[_Routed]]:
        pool, seconds, limit = list[_Routed](), 0.0, min(self._first_pool, self._longest_pool)
        for job, window in windows:
            if pool and seconds + window.seconds > limit:
                yield self._expected(pool)
                pool, seconds, limit = [], 0.0, min(EAGER_GROWTH * limit, self._longest_pool)
            with at_yield_points(self._lookahead.advance):
                pool.append((job, self._transcriber.attempt(job, window)))
            seconds += window.seconds
        yield self._expected(pool)

    def _expected(self, pool: list[_Routed]) -> list[_Routed]:
        windows = ((each.model, each.window) for batch in self._batches(pool) for _, each in batch)
        self._lookahead.expect(windows, self._batch_seconds)
        return pool

    def _batches(self, pool: _Batch) -> Iterator[_Batch]:
        """Recordings with the longest windows go first, so that little is padded. Each keeps its own order."""
        by_job = [list(group) for job, group in groupby(pool, lambda each: each[0]) if job.error is None]
        by_job.sort(key=lambda group: -max(each.window.seconds for _, each in group))
        rest = list(chain.from_iterable(by_job))
        while rest:
            cost = max(self._lookahead.seconds_of(each.model, each.window) for _, each in rest)
            max_size = max(1, min(self._batch_windows, int(self._batch_seconds / cost)))
            size = ceil(len(rest) / ceil(len(rest) / max_size))  # even, since a small batch takes as many steps
            yield rest[:size]
            rest = rest[size:]

    def _decode(self, batch: _Batch) -> None:
        """In halves if memory runs out. A window that does not fit even alone fails its own job, and no other."""
        try:
            with at_yield_points(self._lookahead.advance):
                return self._transcriber.add(batch, self._lookahead.encode)
        except OutOfMemory as error:
            if len(batch) == 1:
                batch[0][0].error = OutOfMemory(f"{batch[0][0].recording.name}: {error}")
                return
        release_memory()
        half = self._batch_windows = len(batch) // 2
        self._decode(batch[:half])
        self._decode(batch[half:])
