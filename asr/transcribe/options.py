"""The choices that a caller makes for one request. Imports no torch."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from asr.errors import UsageError

TASKS = ("transcribe", "translate")
PRECISIONS = ("auto", "fp32", "bf16", "fp16", "int8")
MAX_BEAM_SIZE, MAX_ALTERNATIVES = 64, 32
MAX_HOTWORDS, MAX_HOTWORD_CHARACTERS = 100_000, 200


def check_device(name: str) -> str:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:[0-9]{1,2})?", name):
        raise UsageError(f"unknown device {name!r}: use auto, cpu, cuda, cuda:N or mps")
    return name


Progress = Callable[[float], object]  # called with further seconds of audio that are done


@dataclass(frozen=True)
class Callbacks:
    """How a caller watches long work. Either may wait, or raise to cancel it."""

    on_progress: Progress = lambda _: None
    on_step: Callable[[], None] = lambda: None  # between two windows in the encoder, and two steps of the decoder


@dataclass(frozen=True)
class Options:
    language: str | None = None
    task: str = "transcribe"
    initial_prompt: str | None = None
    beam_size: int | None = None
    temperature: float = 0.0
    full_window: bool = False
    hotwords: Sequence[str] = ()
    separate_channels: bool = False
    lm: str | os.PathLike[str] | None = None
    lm_weight: float | None = None
    n_best: int | None = None

    def __post_init__(self) -> None:
        if self.task not in TASKS:
            raise UsageError(f"unknown task {self.task!r}: use {' or '.join(TASKS)}")
        if self.beam_size is not None and not (type(self.beam_size) is int and 1 <= self.beam_size <= MAX_BEAM_SIZE):
            raise UsageError(f"the beam size must be from 1 to {MAX_BEAM_SIZE}, not {self.beam_size!r}")
        if not (self.temperature == 0 or 1e-3 <= self.temperature <= 10):
            raise UsageError(f"the temperature must be 0, or from 0.001 to 10, not {self.temperature!r}")
        if self.lm is not None and not isinstance(self.lm, str | os.PathLike):
            raise UsageError("the language model must be the path of a text or an ARPA file")
        if self.lm_weight is not None and not (isinstance(self.lm_weight, int | float) and 0 <= self.lm_weight <= 5):
            raise UsageError(f"the language model's weight must be from 0 to 5, not {self.lm_weight!r}")
        if self.lm_weight is not None and self.lm is None:
            raise UsageError("a language model's weight needs a language model")
        if self.n_best is not None and not (type(self.n_best) is int and 1 <= self.n_best <= MAX_ALTERNATIVES):
            raise UsageError(f"the number of alternatives must be from 1 to {MAX_ALTERNATIVES}, not {self.n_best!r}")
        if self.n_best and self.temperature:
            raise UsageError("alternatives come from the beam search, so they need a temperature of 0")
        if self.n_best and self.separate_channels:
            raise UsageError("alternatives are for one channel or the mix of all, and not for separate channels")
        if isinstance(self.hotwords, str):
            raise UsageError("hotwords must be a list of words or phrases")
        if len(self.hotwords) > MAX_HOTWORDS or any(len(phrase) > MAX_HOTWORD_CHARACTERS for phrase in self.hotwords):
            raise UsageError(f"the limit is {MAX_HOTWORDS} hotwords of {MAX_HOTWORD_CHARACTERS} characters each")
