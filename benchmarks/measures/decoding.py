"""Batched beam search at one of Whisper's sizes, beside `transformers`, on the same random weights and windows.

It times features, the encoder and the search, at forced lengths. Reading, the VAD, word times and checks are left out.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from asr.audio import SAMPLE_RATE
from asr.audio.recording import Recording
from asr.audio.silero import FRAME_SAMPLES
from asr.audio.windows import Window
from asr.backends.kernels import DTYPES
from asr.families.base.model import SearchOptions
from asr.recognizer import loader_for
from benchmarks.bench import Bench, Row
from benchmarks.kit import unpack_librispeech
from benchmarks.profiling import profile, synchronised_time
from tests.random_whisper import SHAPES, TOY, force_lengths, forced_length, write_checkpoint

BEAM_SIZE = 5
# Windows at once for `transformers`. It keeps 30 s of keys and values for every beam, and these fit that in 80 GB.
_BATCH_SIZES = {"toy": 2, "tiny": 128, "base": 128, "small": 64, "medium": 32, "large-v3": 32, "turbo": 64}


def measure(bench: Bench, size: str = "base", precision: str = "fp16") -> Iterator[Row]:
    tape = Recording(unpack_librispeech(bench.data, bench.work / "librispeech") / "tape.flac").read()
    draw, windows = random.Random(0), []
    for length in sorted(
        (round(SAMPLE_RATE * draw.uniform(12, 28)) for _ in range(2 * _BATCH_SIZES[size])), reverse=True
    ):
        start = draw.randrange(len(tape) - length)
        windows.append(Window(0.0, tape[start : start + length], np.ones(-(-length // FRAME_SAMPLES), np.float32)))
    given = write_checkpoint(bench.work / size, SHAPES.get(size, TOY), bench.device), bench.device, precision
    yield {"System": "transformers"} | _timed(load_transformers(*given, _BATCH_SIZES[size]), windows, bench.device)
    torch.cuda.empty_cache()
    # Lockstep is last because it is profiled, and the profiler can leave hooks that slow every launch.
    yield {"System": "Lockstep"} | _timed(ours := load_lockstep(*given), windows, bench.device)
    yield {"System": "Lockstep, profiled"} | profile(bench, lambda: ours.decode(windows[: ours.batch_size]))


def _timed(decoder: "Decoder", windows: Sequence[Window], device: str) -> Row:
    rounds, size = [], decoder.batch_size
    for _ in range(3):  # the first warms up
        began = synchronised_time(device)
        texts = [
            tokens for first in range(0, len(windows), size) for tokens in decoder.decode(windows[first : first + size])
        ]
        rounds.append(synchronised_time(device) - began)
        if list(map(len, texts)) != [forced_length(window.seconds) for window in windows]:
            raise RuntimeError("the texts do not have their forced lengths, so the times would not compare")
    return {
        "Batch": min(size, len(windows)),
        "Times real time": round(sum(each.seconds for each in windows) / median(rounds[1:])),
    }


class Decoder(NamedTuple):
    decode: Callable[[Sequence[Window]], list[list[int]]]
    batch_size: int


def load_lockstep(folder: Path, device: str, precision: str) -> Decoder:
    """With the batch size that transcription would choose."""
    model = loader_for(device, precision).load(folder)
    force_lengths(model)
    prompt, options = model.tokenizer.prompt("en", "transcribe", ""), SearchOptions(BEAM_SIZE)

    @torch.inference_mode()
    def decode(windows: Sequence[Window]) -> list[list[int]]:
        return [each.tokens for each in model.search(model.encode(windows), [prompt] * len(windows), options)]

    return Decoder(decode, model.backend.batch_limits(model.max_seconds, model.window_bytes(BEAM_SIZE)).windows)


def load_transformers(folder: Path, device: str, precision: str, batch_size: int) -> Decoder:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model = transformers.WhisperForConditionalGeneration.from_pretrained(folder, dtype=DTYPES[precision]).to(device)
    extractor, stop = transformers.WhisperFeatureExtractor(model.config.num_mel_bins), model.config.eos_token_id

    @torch.inference_mode()
    def decode(windows: Sequence[Window]) -> list[list[int]]:
        samples, lengths = [each.samples for each in windows], [forced_length(each.seconds) for each in windows]
        features = extractor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt", device=device).input_features
        rows = model.generate(
            features.to(device, model.dtype),
            language="en",
            task="transcribe",
            num_beams=BEAM_SIZE,
            max_new_tokens=max(lengths) + 1,
            logits_processor=transformers.LogitsProcessorList([_StopAt(torch.tensor(lengths, device=device), stop)]),
        )
        return [[token for token in row if token < stop] for row in rows.tolist()]

    return Decoder(decode, batch_size)


class _StopAt:
    """Forbids the stop token before a window's length, and makes it win there. One column is all that it touches."""

    def __init__(self, lengths: Tensor, stop: int) -> None:
        self._lengths, self._stop, self._prompt_length = lengths.repeat_interleave(BEAM_SIZE), stop, 0

    def __call__(self, tokens: Tensor, scores: Tensor) -> Tensor:
        self._prompt_length = self._prompt_length or tokens.shape[1]
        scores[:, self._stop] = torch.where(self._lengths == tokens.shape[1] - self._prompt_length, 1e4, -torch.inf)
        return scores
