"""The speed of a recipe's training steps, with its loader, augmentation and losses, on the CUDA kit's speech."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import count

from torch._dynamo.utils import counters

from asr.backends.select import select_backend
from asr.cluster import Cluster
from asr.train.loader import read_shards
from asr.train.pipeline import build_step, prepare
from asr.train.recipe_files import load_recipe
from asr.train.run_folder import RunFolder
from benchmarks.bench import Bench, Row
from benchmarks.kit import OWN_SPLITS, unpack_librispeech
from benchmarks.profiling import profile, synchronised_time

_RUN_STEPS = 100_000


def measure(
    bench: Bench, recipe: str = "librispeech/100h", seconds: float = 15.0, settings: Sequence[str] = ()
) -> Iterator[Row]:
    loaded = load_recipe(recipe, [*OWN_SPLITS, "data.cache_hours=0", *settings])  # the real corpus is too large to keep
    data, backend = unpack_librispeech(bench.data, bench.work / "librispeech"), select_backend(bench.device)
    prepared = prepare(loaded, data, RunFolder(bench.work / "steps"), Cluster(), bench.device)
    step = build_step(prepared, loaded, backend, _RUN_STEPS, backend.training_precision(), Cluster())
    numbers = count(_RUN_STEPS // 2)  # half way, when every loss has joined in
    with closing(read_shards(prepared.train, prepared.sampler.batches(0), loaded, Cluster(), backend.device)) as shards:

        def take(limit: float) -> Row:
            """At least one step."""
            began, heard, waited, graphs = synchronised_time(bench.device), 0.0, 0.0, counters["stats"]["unique_graphs"]
            while not heard or time.perf_counter() - began < limit:
                asked, shard, number = time.perf_counter(), next(shards), next(numbers)
                waited, heard = waited + time.perf_counter() - asked, heard + shard.seconds
                step.backward(number, shard)
                step.update(number)
            spent = synchronised_time(bench.device) - began
            return {
                "Seconds": round(spent, 1),
                "Audio seconds a second": round(heard / spent),
                "Waiting for data": f"{waited / spent:.0%}",
                # Any of these spoils a timed round.
                "Graphs compiled": counters["stats"]["unique_graphs"] - graphs,
                "Steps skipped": int(step.optimiser.skipped),
                "`device_seconds`": step.device_seconds,
            }

        for name, limit in (("first step", 0), ("warm-up", seconds), ("timed", seconds)):
            yield {"Round": name} | take(limit)
        yield {"Round": "profiled"} | profile(bench, lambda: take(seconds / 30))
