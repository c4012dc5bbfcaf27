"""Several streams at the pace of speech, through the server's scheduler: their cost, and how far they fall behind."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import numpy as np

from asr.audio import SAMPLE_RATE
from asr.serve.scheduler import Scheduler
from asr.streaming.stream import ServedStream
from asr.transcribe.options import Options
from benchmarks.bench import Bench, Row
from benchmarks.measures.live import CHUNK
from benchmarks.scoring import errors, wer
from benchmarks.speech import Speech, joined, openings, spoken


def measure(
    bench: Bench, model: str = "parakeet", counts: Sequence[int] = (1, 4, 8), seconds: float = 40.0
) -> Iterator[Row]:
    recognizer, corpus = bench.load(model), bench.data / "librispeech"
    chapters = [*openings(corpus / "dev-other", 6 * seconds / 60), *openings(corpus / "dev-clean", 14 * seconds / 60)]
    speech = [joined(map(spoken, chapter)) for chapter in chapters[: max(counts)]]
    recognizer.transcribe(speech[0].samples, SAMPLE_RATE)  # so that nothing is loaded or imported while it is timed
    for clips in (speech[:count] for count in counts):
        began = time.process_time()
        files = recognizer.transcribe_many([(clip.samples, SAMPLE_RATE) for clip in clips])
        streams = [ServedStream(recognizer._models, Options()) for _ in clips]
        file_cost, began = time.process_time() - began, time.process_time()
        with closing(Scheduler()) as scheduler, ThreadPoolExecutor(len(clips)) as listeners:
            starts = time.monotonic() + np.random.default_rng(0).uniform(0, 1, len(clips))
            lags, backlogs = map(
                np.concatenate, zip(*listeners.map(partial(_listen, scheduler), streams, clips, starts), strict=True)
            )
        cost, texts = time.process_time() - began, ([it.transcript.text for it in streams], [it.text for it in files])
        yield {
            "Streams": len(clips),
            "Lag by the clock, s: median, 95th percentile": "{:.2f}, {:.2f}".format(*np.percentile(lags, [50, 95])),
            "Furthest behind, s": f"{backlogs.max():.1f}",
            "Processor seconds for one of audio": f"{cost / sum(clip.seconds for clip in clips):.2f}",
            "Times a file's": f"{cost / file_cost:.1f}",
            "WER %: live, as a file": ", ".join(wer(errors(clips, each)) for each in texts),
        }


def _listen(scheduler: Scheduler, stream: ServedStream, clip: Speech, start: float) -> tuple[list[float], list[float]]:
    """Feeds whatever has been spoken, as the server does. Returns each word's lag, and each feed's."""
    fed, lags, backlogs = 0, [], []
    while fed < len(clip.samples):
        time.sleep(max(0.0, start + (fed + CHUNK) / SAMPLE_RATE - time.monotonic()))
        end = round((time.monotonic() - start) * SAMPLE_RATE)
        update = scheduler.feed(stream, clip.samples[fed:end], SAMPLE_RATE).result()
        now = time.monotonic() - start
        lags += [now - word.end for word in update.words]
        backlogs.append(now - (fed + CHUNK) / SAMPLE_RATE)
        fed = end
    scheduler.live(stream.finish).result()
    return lags, backlogs
