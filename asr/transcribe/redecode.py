"""Decodes a window again in other surroundings, for a model whose encoder alone settles what is written.

Such an encoder can take a whole window for silence, or for another language, and no search then finds the words.
Penalising the blank only invents text. But a small change to what it hears around the speech often tips it back.
"""

from dataclasses import dataclass

import numpy as np

from asr.audio import SAMPLE_RATE, Samples
from asr.audio.windows import FRAME_SECONDS, WINDOWS, Window
from asr.transcribe.language import LanguageTracker
from asr.transcribe.result import DecodingResult
from asr.transcribe.task import DecodingTask


@dataclass(frozen=True)
class RedecodeConfig:
    clear_speech: float = 0.9  # VAD probability
    min_speech: float = 0.2  # seconds of it in an empty window: a short word
    trim_margins: tuple[float, ...] = (0.25, 0.05)  # seconds kept around the speech, tried in turn
    pad_seconds: float = 0.32  # of faint noise, for speech that is cut off; digital silence skews the normalisation
    pad_level: float = 0.03  # of the window's own
    stray: float = 0.02  # probability of the asked language, given the text; a word or two leave it near 0.04
    sure: float = 0.9  # from which a window may serve as an example of the language
    example_seconds: float = 4.0
    min_kept: float = 0.5  # of the stray text's length; a shorter text in the right language has lost words


class Redecoder:
    def __init__(self, task: DecodingTask, config: RedecodeConfig = RedecodeConfig()) -> None:
        self._task, self._config = task, config

    def note_example(self, result: DecodingResult, languages: LanguageTracker) -> None:
        """Keeps the start of a recording's first window that is surely in the asked language."""
        if self._task.language and languages.example is None and self._probability(result) >= self._config.sure:
            languages.example = _trimmed(result.window, 0).between(0, self._config.example_seconds).samples.copy()

    def improved(self, result: DecodingResult, languages: LanguageTracker) -> DecodingResult:
        if not result.words:
            result = self._with_words(result, languages)
        if result.words and self._probability(result) < self._config.stray:
            result = self._in_language(result, languages)
        return result

    def _with_words(self, result: DecodingResult, languages: LanguageTracker) -> DecodingResult:
        window = result.window
        if window.speech_seconds(threshold=self._config.clear_speech) < self._config.min_speech:
            return result
        parts, padding = [_trimmed(window, margin) for margin in self._config.trim_margins], self._padding(window)
        trials = [(part, padding[:0]) for part in parts if part.seconds < window.seconds]
        for part, around in [*trials, (parts[-1], padding)]:
            if (again := self._task.decode_between(around, part, around, languages)).words:
                return again
        return result

    def _in_language(self, result: DecodingResult, languages: LanguageTracker) -> DecodingResult:
        """The encoder gives all that it hears one language, so an example of the right one goes first."""
        window, example, padding = result.window, languages.example, self._padding(result.window)
        leads = [] if example is None else [example * (window.samples.std() / max(example.std(), 1e-9))]
        for before in [*leads, padding]:
            again = self._task.decode_between(before, window, padding, languages)
            is_whole = len(again.text) >= self._config.min_kept * len(result.text)
            if is_whole and self._probability(again) == max(again.language_probabilities.values()):
                return again
        return result

    def _probability(self, result: DecodingResult) -> float:
        return result.language_probabilities.get(self._task.language or "", 1.0)

    def _padding(self, window: Window) -> Samples:
        noise = np.random.default_rng(0).standard_normal(round(self._config.pad_seconds * SAMPLE_RATE), np.float32)
        return noise * np.float32(self._config.pad_level * window.samples.std())


def _trimmed(window: Window, margin: float) -> Window:
    times = np.flatnonzero(window.speech >= WINDOWS.speech_threshold) * FRAME_SECONDS
    return window.between(times[0] - margin, times[-1] + FRAME_SECONDS + margin) if len(times) else window
