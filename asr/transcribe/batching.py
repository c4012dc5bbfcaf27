"""Gathers windows from any number of recordings into batches, holding only a few batches of audio at a time."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, pairwise
from math import ceil
from typing import NamedTuple

from asr.audio import SAMPLE_RATE
from asr.audio.recording import Recording
from asr.audio.windows import Window
from asr.errors import AsrError, OutOfMemory
from asr.families.base.model import SpeechModel
from asr.transcribe.fallback import FallbackDecoder, Outcome
from asr.transcribe.job import Job
from asr.transcribe.options import Callbacks, Options
from asr.transcribe.prefetch import Prefetch, chain_ahead
from asr.transcribe.task import DecodingTask
from asr.transcribe.transcript import Transcript

JobWindow = tuple[Job, Window]
_Read = tuple[Job, Window | None]


class _Pool(NamedTuple):
    windows: list[JobWindow]
    finished: list[Job]  # wholly read, with no windows in a later pool


_NO_POOL = _Pool([], [])


@dataclass(frozen=True)
class BatchingConfig:
    pool_batches: float = 2  # windows are sorted by length within so many; more would pad less, but hold more audio
    reader_windows: int = 32  # that a reader may hold until its recording's turn; about 50 MB


class BatchTranscriber:
    """Serves one request, and so one thread."""

    def __init__(
        self,
        model: SpeechModel,
        options: Options,
        callbacks: Callbacks = Callbacks(),
        config: BatchingConfig = BatchingConfig(),
    ) -> None:
        task = DecodingTask(model, options, callbacks.on_step)
        limits = model.backend.batch_limits(model.max_seconds, model.window_bytes(task.beam_size))
        self._decoder, self._lookahead = FallbackDecoder(task, model), task.lookahead
        self._options, self._progress, self._language = options, callbacks.on_progress, task.language
        self._max_seconds, self._pool_seconds = model.max_seconds, config.pool_batches * limits.seconds
        self._batch_seconds, self._batch_windows = limits.seconds, limits.windows  # lowered when memory runs out
        self._readers, self._pacing, self._config = model.backend.reader_threads, model.backend.pacing, config

    def transcribe(self, recordings: Iterable[Recording]) -> Iterator[Transcript | AsrError]:
        """One result for each recording, in order, as soon as its pool is decoded."""
        jobs = (Job(recording, self._language, self._options.n_best) for recording in recordings)
        with closing(self._windows(jobs)) as windows:
            pools = self._pools(windows)
            # A CPU encodes one pool while it decodes the pool before. Readers have run ahead already.
            for pool, finished in pools if self._readers else (each for each, _ in pairwise(chain(pools, [_NO_POOL]))):
                self._decode(pool)
                self._lookahead.take([window for _, window in pool])  # a job that failed has left some
                pool.clear()
                yield from map(Job.result, finished)

    def _pools(self, windows: Iterable[_Read]) -> Iterator[_Pool]:
        pool, seconds, position = _Pool([], []), 0.0, 0.0
        for job, window in windows:
            if window is None:
                self._progress(max(0.0, job.samples_read / SAMPLE_RATE - position) / job.passes)
                pool.finished.append(job)
                position = 0.0
                continue
            if seconds + window.seconds > self._pool_seconds:
                yield self._expected(pool)
                pool, seconds = _Pool([], []), 0.0
            pool.windows.append((job, window))
            seconds += window.seconds
            self._progress(max(0.0, window.start - position) / job.passes)  # what the VAD left out
            position = window.start + window.seconds
        yield self._expected(pool)

    def _expected(self, pool: _Pool) -> _Pool:
        self._lookahead.expect(
            (each for batch in self._batches(pool.windows) for _, each in batch), self._batch_seconds
        )
        return pool

    def _windows(self, jobs: Iterable[Job]) -> Generator[_Read, None, None] | Prefetch[_Read]:
        """Each job's windows in order, and then None. With readers, a further pool is read while one is decoded."""

        def read(job: Job) -> Iterator[_Read]:
            yield from ((job, window) for window in job.windows(self._max_seconds, self._options.separate_channels))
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

    def _decode(self, pool: Sequence[JobWindow], retries: int = 0) -> None:
        """Adds each window's segments to its job."""
        again = list[JobWindow]()
        for batch in self._batches(pool):
            parts = list[JobWindow]()
            for (job, _), outcome in zip(batch, self._outcomes(batch, retries), strict=True):
                job.error = AsrError(f"{job.recording.name}: {outcome.error}") if outcome.error else job.error
                job.segments += outcome.segments
                job.alternatives += outcome.alternatives if job.n_best else ()
                parts += [(job, window) for window in outcome.retries]
            self._progress(max(0.0, _seconds(batch) - _seconds(parts)))
            again += parts
        if again:
            self._decode(again, retries + 1)

    def _batches(self, pool: Sequence[JobWindow]) -> Iterator[list[JobWindow]]:
        """Longest first. So a recording's first language is detected from a long window."""
        rest = sorted((each for each in pool if each[0].error is None), key=lambda each: -each[1].seconds)
        while rest:
            cost = self._max_seconds if self._options.full_window else rest[0][1].seconds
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
    return sum(window.seconds / job.passes for job, window in batch)
