"""The public entry: a loaded model that turns audio into transcripts."""

import os
from collections.abc import Iterable
from typing import Any

from torch import nn

from asr.align_text.aligner import align
from asr.audio.recording import Audio, Recording
from asr.backends.base import naming_out_of_memory
from asr.backends.select import select_backend, use_threads
from asr.errors import AsrError, UsageError
from asr.families import load_model
from asr.families.base.model import SpeechModel
from asr.families.hub import locate
from asr.streaming.stream import Stream
from asr.text.pairing import written_words
from asr.transcribe.batching import BatchTranscriber
from asr.transcribe.options import PRECISIONS, Options, check_device
from asr.transcribe.transcript import Transcript


class Recognizer:
    """Made by `asr.load`. It keeps nothing from one call to the next, so threads can share it."""

    def __init__(self, model: SpeechModel) -> None:
        self._model = model

    @property
    def module(self) -> nn.Module:
        """The torch module, for research. With `precision="fp32"` on a CPU it computes just as it was trained to."""
        return self._model.module

    def transcribe(self, audio: Audio, rate: int | None = None, **options: Any) -> Transcript:
        """Transcribe a path, a binary file object, or samples at `rate`. Raises `AsrError` for a bad input.

        Options: `language` (detected by default), `task` ("transcribe" or "translate"), `initial_prompt`,
        `beam_size` (the model's own by default), `temperature` (above 0 it samples), `hotwords` (a list of words or
        phrases to favour), `lm` (the path of a text or an ARPA file), `lm_weight`, `n_best` (fills `alternatives`),
        `separate_channels` and `full_window`.
        """
        (transcript,) = self.transcribe_many([audio if rate is None else (audio, rate)], **options)
        return transcript

    def transcribe_many(self, audios: Iterable[Audio], *, return_errors: bool = False, **options: Any) -> list[Any]:
        """A `Transcript` for each path, file object or `(samples, rate)`, in order, batched across all of them.

        A bad input raises `AsrError`; with `return_errors`, the error takes its place and the rest are still done.
        """
        if isinstance(audios, str | os.PathLike):
            raise UsageError("transcribe_many takes a list of inputs; for a single one, use transcribe")
        results = []
        for result in BatchTranscriber(self._model, Options(**options)).transcribe(map(Recording, audios)):
            if isinstance(result, AsrError) and not return_errors:
                raise result
            results.append(result)
        return results

    def align(self, audio: Audio, text: str, **options: Any) -> Transcript:
        """Time `text` to a path, a file object or `(samples, rate)`. See the result's `disagreements` too."""
        if not isinstance(text, str) or options.get("separate_channels") or options.get("task") == "translate":
            raise UsageError("align takes one string, in the language that is spoken, for all channels together")
        if options.get("n_best"):
            raise UsageError("a text that is aligned has no alternatives")
        return align(self._model, Options(**options), Recording(audio), written_words(text)).transcript

    def stream(self, *, realtime: bool = True, **options: Any) -> Stream:
        """For live audio. Without `realtime` it never counts as behind, so the same chunks give the same words."""
        if options.get("separate_channels") or options.get("task") == "translate":
            raise UsageError("a stream transcribes all channels together, and cannot translate")
        if options.get("n_best"):
            raise UsageError("a stream gives no alternatives")
        return Stream(self._model, Options(**options), realtime)


def load(
    model: str | os.PathLike[str] = "small",
    *,
    device: str = "auto",
    precision: str = "auto",
    threads: int | None = None,
) -> Recognizer:
    """Load a model by name, hub id or folder. `threads` sets torch's thread count for the whole process."""
    return Recognizer(load_for_inference(model, device, precision, threads))


def load_for_inference(
    model: str | os.PathLike[str], device: str = "auto", precision: str = "auto", threads: int | None = None
) -> SpeechModel:
    """What `load` wraps, for the commands, the server and the trainer."""
    if precision not in PRECISIONS:
        raise UsageError(f"unknown precision {precision!r}: use one of {', '.join(PRECISIONS)}")
    use_threads(threads)
    backend = select_backend(check_device(str(device)))
    kernels = backend.kernels(precision)
    loaded = load_model(locate(model))
    with naming_out_of_memory(f"{model}: does not fit in the memory of {backend.device}; choose a smaller --model"):
        loaded.prepare(backend, kernels)
    return loaded
