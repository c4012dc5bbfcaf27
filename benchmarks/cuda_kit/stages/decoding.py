"""Times batched beam search at one of Whisper's sizes, beside `transformers` on the same weights and windows."""

import gc
import random
import shutil
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from statistics import median
from typing import Any

import numpy as np
import torch

from asr.audio import SAMPLE_RATE
from asr.audio.recording import Recording
from asr.audio.silero import FRAME_SAMPLES
from asr.audio.windows import Window
from asr.errors import OutOfMemory
from benchmarks.cuda_kit.decoders import BEAM_SIZE, Decoder, load_lockstep, load_transformers
from benchmarks.cuda_kit.job import Job
from benchmarks.cuda_kit.profiling import peak_memory, profile_device, profile_host, synchronised_time
from benchmarks.cuda_kit.random_whisper import SHAPES, TOY, forced_length, write_checkpoint

# Windows at once for `transformers`. It keeps 30 s of keys and values for every beam, and these fit that in 80 GB.
_BATCH_SIZES = {"tiny": 128, "base": 128, "small": 64, "medium": 32, "large-v3": 32, "turbo": 64}
_BATCHES, _MAX_ROUNDS = 2, 3
_SECONDS, _TOY_SECONDS = (12.0, 28.0), (2.0, 5.0)  # of a window; long audio is cut near 22 s
_INCLUDES = (
    "From samples in host memory to tokens in host memory, after a round of warm-up: features, the encoder and beam "
    "search. Lockstep thins the padding, prunes the beam, runs the alignment guard and returns attention; transformers "
    "pads to 30 s and runs plain `generate`. Without loading, reading, the VAD, language detection, word times and "
    "fallback. The weights are random, so pruning is not that of a trained model."
)


def run(job: Job, size: str) -> None:
    job.record_warnings()
    shape, batch_size, precision = (TOY, 2, "fp32") if job.is_toy else (SHAPES[size], _BATCH_SIZES[size], "fp16")
    windows = _cut_windows(job, _BATCHES * batch_size)
    audio_seconds, tokens = sum(each.seconds for each in windows), sum(forced_length(each.seconds) for each in windows)
    job.record(shape=asdict(shape), precision=precision, beam_size=BEAM_SIZE, includes=_INCLUDES)
    job.record(windows=len(windows), audio_seconds=round(audio_seconds, 1), tokens=tokens)
    folder, speeds = write_checkpoint(job.folder / "model", shape, job.device), {}

    def measure(name: str, load: Callable[[], Decoder], is_profiled: bool = False) -> None:
        _release_memory(job.device)
        decoder = load()
        result = _time_rounds(decoder, windows, job.device, job.seconds_left / 5)
        speeds[name] = result["times_real_time"] = round(audio_seconds / median(result["round_seconds"]), 1)
        summary = ", ".join(f"{each} {speed:,.0f} times real time" for each, speed in speeds.items())
        job.record(summary=summary, **{name: result})
        if len(speeds) == 2:
            job.record(times_transformers=round(speeds["lockstep"] / speeds["transformers"], 2))
        if is_profiled:
            work = partial(decoder.decode, windows[: result["batch_size"]])
            if job.device == "cuda":
                busy, seconds = profile_device(job, work)
                job.record(**{name: result | {"gpu_busy": round(busy / seconds, 3)}})
            profile_host(job, work)

    # Lockstep is last because it is profiled, and the profiler can leave hooks that slow every launch.
    with job.going_on("transformers"):
        measure("transformers", partial(load_transformers, folder, job.device, precision, batch_size))
    with job.going_on("lockstep"):
        measure("lockstep", partial(load_lockstep, folder, job.device, precision), is_profiled=size == "base")
    shutil.rmtree(folder)


def _cut_windows(job: Job, count: int) -> list[Window]:
    """Longest first, as transcription batches them."""
    tape, draw, windows = Recording(job.scratch / "librispeech" / "tape.flac").read(), random.Random(0), []
    for _ in range(count):
        length = round(SAMPLE_RATE * draw.uniform(*_TOY_SECONDS if job.is_toy else _SECONDS))
        start = draw.randrange(len(tape) - length)
        windows.append(Window(0.0, tape[start : start + length], np.ones(-(-length // FRAME_SAMPLES), np.float32)))
    return sorted(windows, key=lambda window: -window.seconds)


def _time_rounds(decoder: Decoder, windows: Sequence[Window], device: str, max_seconds: float) -> dict[str, Any]:
    decode, batch_size = decoder.decode, min(decoder.batch_size, len(windows))

    def one_round() -> float:
        began, batches = synchronised_time(device), range(0, len(windows), batch_size)
        texts = [tokens for first in batches for tokens in decode(windows[first : first + batch_size])]
        seconds = synchronised_time(device) - began
        if list(map(len, texts)) != [forced_length(window.seconds) for window in windows]:
            raise RuntimeError("the texts do not have their forced lengths, so the times would not compare")
        return round(seconds, 4)

    rounds: list[float] = []
    while not rounds:
        _release_memory(device)
        try:
            rounds.append(one_round())
        except (torch.OutOfMemoryError, OutOfMemory):
            if not (batch_size := batch_size // 2):
                raise
    while len(rounds) == 1 or (len(rounds) <= _MAX_ROUNDS and sum(rounds) + rounds[-1] < max_seconds):
        rounds.append(one_round())
    return {"batch_size": batch_size, "warm_up_seconds": rounds[0], "round_seconds": rounds[1:], **peak_memory(device)}


def _release_memory(device: str) -> None:
    gc.collect()
    if device == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
