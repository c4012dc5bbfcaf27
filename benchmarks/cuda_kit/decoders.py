"""Lockstep and `transformers` behind one call: a batch of windows to each one's tokens, at its forced length."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from asr.audio import SAMPLE_RATE
from asr.audio.windows import Window
from asr.backends.kernels import DTYPES
from asr.families.base.model import SearchOptions
from asr.recognizer import load_for_inference
from benchmarks.cuda_kit.random_whisper import force_lengths, forced_length

BEAM_SIZE = 5


class Decoder(NamedTuple):
    decode: Callable[[Sequence[Window]], list[list[int]]]
    batch_size: int


def load_lockstep(folder: Path, device: str, precision: str) -> Decoder:
    """With the batch size that transcription would choose."""
    model = load_for_inference(folder, device, precision)
    force_lengths(model)
    prompt, options = model.tokenizer.prompt("en", "transcribe", ""), SearchOptions(BEAM_SIZE, prune=True, guard=True)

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
