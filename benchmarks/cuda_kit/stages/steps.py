"""Times the training steps of a LibriSpeech recipe, fed from disk as in a real run."""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from torch._dynamo.utils import counters

from asr.backends.select import select_backend
from asr.cluster import Cluster
from asr.train.loader import Shard, read_shards
from asr.train.pipeline import build_step, prepare
from asr.train.recipe_files import load_recipe
from asr.train.run_folder import RunFolder
from asr.train.step import TrainStep
from benchmarks.cuda_kit.job import Job
from benchmarks.cuda_kit.profiling import peak_memory, profile_device, profile_host, synchronised_time
from benchmarks.training import SPLITS


@dataclass(frozen=True)
class RoundsConfig:
    """In seconds of audio, so that a recipe with larger batches takes fewer steps."""

    warm_up: float = 18_000  # an epoch, which meets nearly every shape
    timed: float = 48_000
    profiled: float = 2_400


_TOY_ROUNDS = RoundsConfig(1, 40, 1)
_RUN_STEPS = 100_000
_SETTINGS = [*SPLITS, "data.cache_hours=0"]  # the real corpus is too large to keep in memory
_TOY_SETTINGS = ["model.width=32", "model.vocabulary=200", "model.frontend.channels=4", "model.encoder.layers=1"]
_TOY_SETTINGS += ["model.decoder.layers=1", "loss.guidance.layers=[0]", "train.batch_seconds=30", "train.workers=0"]
_TOY_ROWS = 20
_INCLUDES = (
    "Reading FLAC on the recipe's workers, augmentation, both passes with every loss, and the update; no validation or "
    "checkpoints. The texts and lengths are LibriSpeech's, and the audio is other speech from it."
)


class Round(NamedTuple):
    steps: int
    seconds: float
    audio_seconds: float
    waiting_seconds: float  # for the loader
    graphs_compiled: int  # each takes many seconds, which spoil a timed round


class _Stepper:
    def __init__(self, train_step: TrainStep, shards: Iterator[Shard], device: str) -> None:
        self._train_step, self._shards, self._device = train_step, shards, device
        self._number = _RUN_STEPS // 2  # half way, when every loss has joined in

    def take(self, audio_seconds: float, max_seconds: float = float("inf")) -> Round:
        """At least one step, and more until either limit is passed."""
        first, began, heard, waited = self._number, synchronised_time(self._device), 0.0, 0.0
        graphs = counters["stats"]["unique_graphs"]
        while not heard or (heard < audio_seconds and time.perf_counter() - began < max_seconds):
            asked = time.perf_counter()
            shard = next(self._shards)
            waited, heard, self._number = waited + time.perf_counter() - asked, heard + shard.seconds, self._number + 1
            self._train_step.backward(self._number, shard)
            self._train_step.update(self._number)
        seconds = synchronised_time(self._device) - began
        return Round(self._number - first, seconds, heard, waited, counters["stats"]["unique_graphs"] - graphs)


def run(job: Job, recipe: str, compiled: bool, is_timed: bool = True) -> None:
    job.record_warnings()
    rounds, data = (_TOY_ROUNDS, _toy_corpus(job)) if job.is_toy else (RoundsConfig(), job.scratch / "librispeech")
    settings = [*_SETTINGS, f"train.compile={str(compiled).lower()}", *_TOY_SETTINGS * job.is_toy]
    loaded, backend = load_recipe(recipe, settings), select_backend(job.device)
    precision = backend.training_precision()
    job.record(recipe=recipe, settings=settings, precision=precision)
    prepared = prepare(loaded, data, RunFolder(job.folder / "run"), Cluster(), job.device)
    train_step = build_step(prepared, loaded, backend, _RUN_STEPS, precision, Cluster())
    size = sum(parameter.numel() for parameter in prepared.model.parameters())
    job.record(parameters=size, vocabulary=prepared.model.config.vocabulary)

    batches, device = prepared.sampler.batches(0), train_step.criterion.device
    with closing(read_shards(prepared.train, batches, loaded, Cluster(), device)) as shards:
        stepper = _Stepper(train_step, shards, job.device)
        job.record(first_step_seconds=round(stepper.take(0).seconds, 2))
        job.record(warm_up=stepper.take(rounds.warm_up, job.seconds_left / 3)._asdict())
        if not is_timed:
            return
        timed = stepper.take(rounds.timed, job.seconds_left / 3)
        speed = timed.audio_seconds / timed.seconds
        summary = f"{speed:,.0f} audio seconds a second"
        job.record(summary=summary, audio_seconds_per_second=round(speed, 1), **peak_memory(job.device))
        job.record(gpu_busy=None, timed=timed._asdict(), includes=_INCLUDES)
        # A step that was skipped or split to fit the memory is not the recipe's.
        job.record(skipped_steps=int(train_step.optimiser.skipped), device_seconds=train_step.device_seconds)
        job.record(losses=train_step.metrics.take_means(Cluster()))
        if job.device == "cuda":
            profiled: list[Round] = []
            busy, seconds = profile_device(job, lambda: profiled.append(stepper.take(rounds.profiled)))
            job.record(gpu_busy=round(busy / seconds, 3), summary=f"{summary}, with the GPU {busy / seconds:.0%} busy")
            # Those few steps are slowed by the profiler, and are spared any wait for the loader by its queue.
            job.record(gpu_busy_at_timed_speed=round(busy / profiled[0].audio_seconds * speed, 3))
        profile_host(job, lambda: stepper.take(0))


def _toy_corpus(job: Job) -> Path:
    source, folder = job.scratch / "librispeech", job.folder / "data"
    folder.mkdir()
    (folder / "tape.flac").symlink_to(source / "tape.flac")
    for name in ("train.jsonl", "dev.jsonl"):
        (folder / name).write_text("".join((source / name).read_text().splitlines(keepends=True)[:_TOY_ROWS]))
    return folder
