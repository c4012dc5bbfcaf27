"""One long stream: whether its work and its memory stay flat."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import psutil

from asr.audio import SAMPLE_RATE
from benchmarks.bench import Bench, Row
from benchmarks.measures.live import CHUNK
from benchmarks.speech import recording

_LOOP_MINUTES = 2


def measure(bench: Bench, models: Sequence[str] = ("parakeet",), minutes: int = 60) -> Iterator[Row]:
    """A model may be a recipe that `streaming` has trained. The speech is looped, so that its rounds are alike."""
    samples = recording(bench.data, "dev-other", _LOOP_MINUTES).samples[: 60 * _LOOP_MINUTES * SAMPLE_RATE]
    for model in models:
        run = next(bench.work.glob(f"runs/*/{model}"), Path(model))
        stream, costs, sizes = bench.load(str(run)).stream(realtime=False), [], []
        for _ in range(minutes // _LOOP_MINUTES):
            began = time.process_time()
            for first in range(0, len(samples), CHUNK):
                stream.feed(samples[first : first + CHUNK])
            costs.append((time.process_time() - began) / (60 * _LOOP_MINUTES))
            sizes.append(psutil.Process().memory_info().rss / 2**20)
        yield {
            "Model": f"`{model}`",
            "Minutes": minutes,
            "Processor seconds for one of audio: first third, last": "{:.3f}, {:.3f}".format(
                *map(np.median, np.array_split(costs, 3)[::2])
            ),
            "MB: after the first third, at the end": f"{sizes[len(sizes) // 3]:.0f}, {sizes[-1]:.0f}",
        }
