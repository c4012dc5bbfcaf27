"""The choices that a caller makes for one request. Imports no torch."""

import math
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import pairwise
from numbers import Real
from typing import Any

from asr.errors import UsageError, suggestion
from asr.speakers.names import SpeakerNames, check_names
from asr.text.replacements import Replacements, read_replacements

TASKS = ("transcribe", "translate")
PRECISIONS = ("auto", "fp32", "bf16", "fp16", "int8")
MAX_BEAM_SIZE, MAX_ALTERNATIVES = 64, 32
MAX_HOTWORDS, MAX_HOTWORD_CHARACTERS, MAX_HOTWORD_BYTES = 100_000, 200, 4_000_000  # the last, of all together
MAX_PROMPT_CHARACTERS = 100_000  # a model reads only the last few hundred
MAX_SPEAKERS, MAX_TRACKS = 100, 1000


def check_device(name: str) -> str:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:[0-9]{1,2})?", name):
        raise UsageError(f"unknown device {name!r}: use auto, cpu, cuda, cuda:N or mps")
    return name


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
    speakers: int | str | None = None
    speaker_model: str | os.PathLike[str] | None = None
    speaker_names: SpeakerNames = ()
    audio_track: int | None = None
    clip_timestamps: Sequence[float] = ()  # start, end, start and so on, in seconds; the last end may be left out
    languages: Sequence[str] = ()  # detection chooses among these
    verbatim: bool = False
    replace: Replacements | None = None

    def __post_init__(self) -> None:
        for name, kind, meaning in (
            ("language", str | None, "a code such as en"),
            ("initial_prompt", str | None, "text"),
            ("temperature", Real, "a number"),
            ("verbatim", bool, "True or False"),
            ("replace", Replacements | None, "the path of a file of rules, or a dict from heard to written"),
            ("speaker_model", str | os.PathLike | None, "a path"),
        ):
            if not isinstance(getattr(self, name), kind):
                raise UsageError(f"{name} must be {meaning}")
        if isinstance(self.languages, str) or not (
            isinstance(self.languages, Sequence) and all(isinstance(each, str) for each in self.languages)
        ):
            raise UsageError("languages must be a list of codes")
        if len(self.initial_prompt or "") > MAX_PROMPT_CHARACTERS:
            raise UsageError(f"the prompt is over the limit of {MAX_PROMPT_CHARACTERS:,} characters")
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
        self._check_recording()
        self._check_hotwords()

    def _check_recording(self) -> None:
        count, track, times = self.speakers, self.audio_track, self.clip_timestamps
        if count not in (None, "auto") and not (type(count) is int and 1 <= count <= MAX_SPEAKERS):
            raise UsageError(f"speakers must be auto, or a number from 1 to {MAX_SPEAKERS}, not {count!r}")
        check_names(self.speaker_names)
        if self.speaker_model is not None and count is None:
            raise UsageError("a speaker model needs --speakers")
        if track is not None and not (type(track) is int and 1 <= track <= MAX_TRACKS):
            raise UsageError(f"audio tracks are counted from 1, so there is no track {track!r}")
        are_numbers = isinstance(times, Sequence) and all(isinstance(time, Real) for time in times)
        if not (are_numbers and all(0 <= a < math.inf and a <= b for a, b in pairwise([*times, math.inf]))):
            raise UsageError("clip timestamps must be seconds in rising order: start, end, start and so on")

    def _check_hotwords(self) -> None:
        phrases = self.hotwords
        if isinstance(phrases, str) or not (
            isinstance(phrases, Collection) and all(isinstance(x, str) for x in phrases)
        ):
            raise UsageError("hotwords must be a list of words or phrases")
        if len(phrases) > MAX_HOTWORDS or any(len(phrase) > MAX_HOTWORD_CHARACTERS for phrase in phrases):
            raise UsageError(f"the limit is {MAX_HOTWORDS} hotwords of {MAX_HOTWORD_CHARACTERS} characters each")
        if sum(len(phrase.encode(errors="replace")) for phrase in phrases) > MAX_HOTWORD_BYTES:
            raise UsageError(f"the hotwords together are over the limit of {MAX_HOTWORD_BYTES / 1e6:g} MB")


def options_from(given: Mapping[str, Any]) -> Options:
    """From a Python caller's keywords, where None stands for the default."""
    refuse_unknown(given, [each.name for each in fields(Options)])
    stated = {name: value for name, value in given.items() if value is not None}
    if isinstance(rules := stated.get("replace"), str | os.PathLike | Mapping):
        stated["replace"] = Replacements(rules) if isinstance(rules, Mapping) else read_replacements(rules)
    return Options(**stated)


def refuse_unknown(given: Iterable[str], known: Sequence[str]) -> None:
    for name in given:
        if name not in known:
            raise UsageError(f"unknown option {name!r}{suggestion(name, known) or f' (known: {str(known)[1:-1]})'}")
