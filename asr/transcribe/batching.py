"""Gathers windows from any number of recordings into batches, holding only a few batches of audio at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import ceil

from asr.audio import SAMPLE_RATE
from asr.audio.recording import Recording
from asr.audio.windows import Window
from asr.backends.base import is_out_of_memory
from asr.errors import AsrError
from asr.families.base.model import SpeechModel
from asr.transcribe.fallback import FallbackDecoder, Outcome
from asr.transcribe.job import Job
from asr.transcribe.options import Callbacks, Options
from asr.transcribe.task import DecodingTask
from asr.transcribe.transcript import Transcript

JobWindow = tuple[Job, Window]


@dataclass(frozen=True)
class BatchingConfig:
    pool_batches: float = 2  # windows are sorted by length within so many; more would pad less, but hold more audio


class BatchTranscriber:
    """Serves one request, and so one thread."""

    def __init__(
        self,
        model: SpeechModel,
        options: Options,
        callbacks: Callbacks = Callbacks(),
        config: BatchingConfig = BatchingConfig(),
    ) -> None:
        task, limits = DecodingTask(model, options, callbacks.on_step), model.backend.batch_limits
        self._decoder = FallbackDecoder(task, model.tokenizer, recounts=not model.capabilities.counts_repeats)
        self._options, self._progress, self._language = options, callbacks.on_progress, task.language
        self._max_seconds, self._pool_seconds = model.max_seconds, config.pool_batches * limits.seconds
        self._batch_seconds, self._batch_windows = limits.seconds, limits.windows  # lowered when memory runs out

    def transcribe(self, recordings: Iterable[Recording]) -> Iterator[Transcript | AsrError]:
        """One result for each recording, in order, as soon as its pool is decoded."""
        pool: list[JobWindow] = []
        waiting: list[Job] = []  # wholly read, with windows still in the pool
        pooled_seconds = 0.0
        for recording in recordings:
            job, position = Job(recording, self._language), 0.0
            for window in job.windows(self._max_seconds, self._options.separate_channels):
                if pooled_seconds + window.seconds > self._pool_seconds:
                    self._decode(pool)
                    yield from map(Job.result, waiting)
                    pool, waiting, pooled_seconds = [], [], 0.0
                pool.append((job, window))
                pooled_seconds += window.seconds
                self._progress(max(0.0, window.start - position) / job.passes)  # what the VAD left out
                position = window.start + window.seconds
            self._progress(max(0.0, job.samples_read / SAMPLE_RATE - position) / job.passes)
            waiting.append(job)
        self._decode(pool)
        yield from map(Job.result, waiting)

    def _decode(self, pool: Sequence[JobWindow], retries: int = 0) -> None:
        """Adds each window's segments to its job."""
        again = list[JobWindow]()
        for batch in self._batches(pool):
            parts = list[JobWindow]()
            for (job, _), outcome in zip(batch, self._outcomes(batch, retries), strict=True):
                if isinstance(outcome, AsrError):
                    job.error = outcome
                else:
                    job.segments += outcome.segments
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

    def _outcomes(self, batch: Sequence[JobWindow], retries: int) -> Sequence[Outcome | AsrError]:
        """In halves if memory runs out. A window that does not fit even alone fails its own job, and no other."""
        jobs, windows = zip(*batch, strict=True)
        try:
            return self._decoder.decode(windows, [job.languages for job in jobs], retries)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
        if len(batch) == 1:
            advice = "lower --beam-size, or choose a smaller --model"
            return [AsrError(f"{jobs[0].recording.name}: out of memory on a single window; {advice}")]
        half = self._batch_windows = len(batch) // 2
        return [*self._outcomes(batch[:half], retries), *self._outcomes(batch[half:], retries)]


def _seconds(batch: Sequence[JobWindow]) -> float:
    return sum(window.seconds / job.passes for job, window in batch)
