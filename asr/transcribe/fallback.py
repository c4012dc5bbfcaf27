"""Turns a decoded window into segments, and tries another way wherever it cannot be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from asr.audio.windows import Window
from asr.errors import OutOfMemory
from asr.families.base.model import SpeechModel
from asr.transcribe.alternatives import WindowAlternatives, window_alternatives
from asr.transcribe.checks import is_spoken, needs_fallback, unattended_speech, without_invented_tail, without_loop
from asr.transcribe.language import LanguageTracker
from asr.transcribe.redecode import Redecoder
from asr.transcribe.repeats import recount_repeats
from asr.transcribe.result import DecodingResult
from asr.transcribe.segments import window_segments
from asr.transcribe.task import DecodingTask
from asr.transcribe.transcript import Segment


@dataclass(frozen=True)
class FallbackConfig:
    min_to_split: float = 4.0  # seconds; the halves of a shorter window give the model too little to go on
    max_retries: int = 5  # for skipped speech; singing or laughter can give up one word at a time


class Outcome(NamedTuple):
    segments: Sequence[Segment] = ()  # not numbered yet
    retries: Sequence[Window] = ()  # parts of the window, each shorter, to be decoded again
    error: str | None = None
    alternatives: Sequence[WindowAlternatives] = ()


class FallbackDecoder:
    def __init__(self, task: DecodingTask, model: SpeechModel, config: FallbackConfig = FallbackConfig()) -> None:
        self._task, self._tokenizer, self._config = task, model.tokenizer, config
        self._recounts, self._marks_tokens = not model.capabilities.counts_repeats, model.capabilities.marks_each_token
        self._redecoder = Redecoder(task) if model.capabilities.sways_with_context else None

    def decode(self, windows: Sequence[Window], languages: Sequence[LanguageTracker], retries: int) -> list[Outcome]:
        """One batch, whose audio has been decoded `retries` times before."""
        results = self._task.decode(windows, languages)
        if self._redecoder:
            for result, tracker in zip(results, languages, strict=True):
                self._redecoder.note_example(result, tracker)
            improved, pairs = self._redecoder.improved, zip(results, languages, strict=True)
            results = [improved(each, tracker) if each.window.seam is None else each for each, tracker in pairs]
        if self._marks_tokens:
            results = list(map(without_invented_tail, results))
        return [self._outcome(result, tracker, retries) for result, tracker in zip(results, languages, strict=True)]

    def _outcome(self, result: DecodingResult, languages: LanguageTracker, retries: int) -> Outcome:
        window = result.window
        if window.seam is not None:
            segments = [] if needs_fallback(result) else window_segments(result, [])
            return Outcome(list(map(self._task.respeller.segment, segments)))
        if result.language_change:
            return Outcome(retries=window.split(*result.language_change))
        recounted = recount_repeats(result, self._tokenizer) if self._recounts else None
        if not needs_fallback(result, may_repeat=recounted is not None):
            result = recounted or result
        elif window.seconds > self._config.min_to_split:
            return Outcome(retries=window.split(window.seconds / 3, 2 * window.seconds / 3))
        else:
            # On a doubtful word or two, a fluent hallucination can have the best mean score. Greedy rarely finds it.
            try:
                result = without_loop(self._task.decode_greedily(window, languages))
            except OutOfMemory as error:  # the rest of the batch is sound
                return Outcome(error=str(error))
        skipped = unattended_speech(result) if retries < self._config.max_retries else []
        for start, end in skipped:
            # A jump makes the words on both sides of it doubtful. A decoder seldom jumps at the start of a window.
            if start > 0 and end < window.seconds - 0.01:
                return Outcome(retries=window.split(start, start))
        segments = [
            each for each in window_segments(result, skipped) if is_spoken(each.words, result.no_speech, window)
        ]
        alternatives = [window_alternatives(result, segments, self._tokenizer)] if segments else []
        segments = list(map(self._task.respeller.segment, segments))
        return Outcome(segments, [window.between(*span) for span in skipped], alternatives=alternatives)
