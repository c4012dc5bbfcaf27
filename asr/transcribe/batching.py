"""Gathers windows from any number of recordings into batches, holding only a few batches of audio at a time."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, pairwise
from math import ceil, inf

from asr.audio import SAMPLE_RATE
from asr.audio.recording import Recording
from asr.audio.windows import Window
from asr.errors import AsrError, OutOfMemory, UsageError
from asr.families.base.model import SpeechModel
from asr.transcribe.fallback import FallbackDecoder, Outcome
from asr.transcribe.job import Job
from asr.transcribe.options import Callbacks, Options
from asr.transcribe.prefetch import Prefetch, chain_ahead
from asr.transcribe.speakers import SpeakerLabeller
from asr.transcribe.task import DecodingTask
from asr.transcribe.transcript import Segment, Transcript

JobWindow = tuple[Job, Window]
_Read = tuple[Job, Window | None]


@dataclass(frozen=True)
class BatchingConfig:
    pool_batches: float = 2  # windows are sorted by length within so many; more would pad less, but hold more audio
    reader_windows: int = 32  # that a reader may hold until its recording's turn; about 50 MB
    first_pool: float = inf  # seconds; each further pool may be `growth` times as long, up to `longest_pool`
    growth: float = 3.0
    longest_pool: float = inf
    mends_seams: bool = True


# For someone who reads along. The first text comes after one window, and batches then grow to their usual speed.
EAGER = BatchingConfig(pool_batches=1, first_pool=30.0)


class BatchTranscriber:
    """Serves one request, and so one thread."""

    def __init__(
        self,
        model: SpeechModel,
        options: Options,
        callbacks: Callbacks = Callbacks(),
        config: BatchingConfig = BatchingConfig(),
    ) -> None:
        if options.speaker_names and options.speakers is None:
            raise UsageError("speaker names need --speakers")
        task = DecodingTask(model, options, callbacks.on_step)
        limits = model.backend.batch_limits(model.max_seconds, model.window_bytes(task.beam_size))
        self._decoder, self._lookahead = FallbackDecoder(task, model), task.lookahead
        self._labeller = SpeakerLabeller(model, options, callbacks.on_step) if options.speakers else None
        self._options, self._progress, self._language = options, callbacks.on_progress, task.language
        self._max_seconds, self._tokenizer = model.max_seconds, model.tokenizer
        self._is_padded = options.full_window or model.pads_every_window
        # Alternatives are whole windows' texts, and a translation's words have no places in the audio.
        is_plain = options.task == "transcribe" and not (options.n_best or options.temperature or options.full_window)
        self._mends_seams = config.mends_seams and is_plain and task.writes_marks
        self._pool_seconds = min(config.pool_batches * limits.seconds, config.longest_pool)
        self._batch_seconds, self._batch_windows = limits.seconds, limits.windows  # lowered when memory runs out
        self._readers, self._pacing, self._config = model.backend.reader_threads, model.backend.pacing, config
        self._open = deque[Job]()  # begun, and with no result handed over yet

    def transcribe(self, recordings: Iterable[Recording]) -> Iterator[Transcript | AsrError]:
        """One result for each recording, in order, as soon as it is decoded."""
        return (event for event in self.events(recordings) if not isinstance(event, Segment))

    def events(self, recordings: Iterable[Recording]) -> Generator[Segment | Transcript | AsrError, None, None]:
        """For one recording after another, its segments as they come, and then its result."""
        with closing(self._windows(map(self._begin, recordings))) as windows:
            pools = self._pools(windows)
            # A CPU encodes one pool while it decodes the pool before. Readers have run ahead already.
            for pool in pools if self._readers else (each for each, _ in pairwise(chain(pools, [[]]))):
                for _ in self._decode(pool):
                    yield from self._ready()
                self._lookahead.take([window for _, window in pool])  # a job that failed has left some
                pool.clear()
                yield from self._ready()

    def unfinished(self) -> list[tuple[Transcript, bool]]:
        """After an interruption, what there is of each recording that has had no result, and whether that is all."""
        return [
            (job.so_far(), job.is_done and not (job.error or self._labeller or self._options.n_best))
            for job in list(self._open)
        ]

    def _begin(self, recording: Recording) -> Job:
        job = Job(recording, self._options, self._language, self._tokenizer, self._mends_seams, self._labeller)
        self._open.append(job)
        return job

    def _ready(self) -> Iterator[Segment | Transcript | AsrError]:
        while self._open:
            job, is_done = self._open[0], self._open[0].is_done
            if not (self._labeller or job.error):
                yield from job.settle()
            if not is_done:
                return
            result = job.result()
            if self._labeller and isinstance(result, Transcript):
                yield from result.segments
            yield result
            self._open.popleft()

    def _pools(self, windows: Iterable[_Read]) -> Iterator[list[JobWindow]]:
        pool, seconds, position, limit = list[JobWindow](), 0.0, 0.0, min(self._config.first_pool, self._pool_seconds)
        for job, window in windows:
            if window is None:
                self._progress(max(0.0, job.samples_read / SAMPLE_RATE - position) / job.passes)
                position = 0.0
                continue
            if pool and seconds + window.seconds > limit:
                yield self._expected(pool)
                pool, seconds, limit = [], 0.0, min(self._config.growth * limit, self._pool_seconds)
            pool.append((job, window))
            seconds += window.seconds
            if window.seam is None:
                self._progress(max(0.0, window.start - position) / job.passes)  # what the VAD left out
                position = window.start + window.seconds
        yield self._expected(pool)

    def _expected(self, pool: list[JobWindow]) -> list[JobWindow]:
        self._lookahead.expect((each for batch in self._batches(pool) for _, each in batch), self._batch_seconds)
        return pool

    def _windows(self, jobs: Iterable[Job]) -> Generator[_Read, None, None] | Prefetch[_Read]:
        """Each job's windows in order, and then None. With readers, a further pool is read while one is decoded."""

        def read(job: Job) -> Iterator[_Read]:
            yield from ((job, window) for window in job.windows(self._max_seconds))
            yield job, None

        if not self._readers:
            return self._paced(item for job in jobs for item in read(job))
        items = chain_ahead(map(read, jobs), self._readers, self._config.reader_windows)
        return Prefetch(items, ceil(self._config.pool_batches * self._batch_windows))

    def _paced(self, items: Iterator[_Read]) -> Generator[_Read, None, None]:
        """The VAD is many small operators too."""
        while True:
            self._lookahead.advance()
            with self._pacing():
                item = next(items, None)
            if item is None:
                return
            yield item

    def _decode(self, pool: Sequence[JobWindow], retries: int = 0) -> Iterator[None]:
        """Adds each window's segments to its job, and yields after each batch."""
        again = list[JobWindow]()
        for batch in self._batches(pool):
            parts = list[JobWindow]()
            for (job, window), outcome in zip(batch, self._outcomes(batch, retries), strict=True):
                job.error = AsrError(f"{job.recording.name}: {outcome.error}") if outcome.error else job.error
                job.add(window, outcome.segments, outcome.retries)
                job.alternatives += outcome.alternatives if self._options.n_best else ()
                parts += [(job, part) for part in outcome.retries]
            self._progress(max(0.0, _seconds(batch) - _seconds(parts)))
            again += parts
            yield
        if again:
            yield from self._decode(again, retries + 1)

    def _batches(self, pool: Sequence[JobWindow]) -> Iterator[list[JobWindow]]:
        """Longest first. So a recording's first language is detected from a long window."""
        rest = sorted((each for each in pool if each[0].error is None), key=lambda each: -each[1].seconds)
        while rest:
            cost = self._max_seconds if self._is_padded else rest[0][1].seconds
            max_size = max(1, min(self._batch_windows, int(self._batch_seconds / cost)))
            size = ceil(len(rest) / ceil(len(rest) / max_size))  # even, since a small batch takes as many steps
            yield rest[:size]
            rest = rest[size:]

    def _outcomes(self, batch: Sequence[JobWindow], retries: int) -> list[Outcome]:
        """In halves if memory runs out. A window that does not fit even alone fails its own job, and no other."""
        jobs, windows = zip(*batch, strict=True)
        try:
            return self._decoder.decode(windows, [job.languages for job in jobs], retries)
        except OutOfMemory as error:
            if len(batch) == 1:
                return [Outcome(error=str(error))]
        half = self._batch_windows = len(batch) // 2
        return [*self._outcomes(batch[:half], retries), *self._outcomes(batch[half:], retries)]


def _seconds(batch: Sequence[JobWindow]) -> float:
    return sum(window.seconds / job.passes for job, window in batch if window.seam is None)
