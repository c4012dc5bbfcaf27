"""Follows a recording's language from window to window."""

from collections import defaultdict
from dataclasses import dataclass

from asr.audio import Samples
from asr.audio.windows import Window
from asr.families.base.model import LanguageGuess


@dataclass(frozen=True)
class LanguageConfig:
    clear_speech: float = 0.9  # VAD probability; noise that barely passes for speech gets a random language
    min_speech: float = 1.2  # seconds of it; less names no language reliably
    # Accents mislead, so a new language needs this probability, while those met so far fall below the second.
    likely: float = 0.8
    ruled_out: float = 0.05


class LanguageTracker:
    """The languages that one recording has held so far. It is slow to take up another."""

    def __init__(self, config: LanguageConfig = LanguageConfig()) -> None:
        self._config = config
        self._seconds = defaultdict[str, float](float)  # of clear speech, shared out by probability
        self._established: list[str] = []
        self.example: Samples | None = None  # a few seconds of the recording, in the language that was asked for

    def choose(self, guess: LanguageGuess, window: Window) -> str:
        config, probability = self._config, guess.languages.__getitem__
        seconds = window.speech_seconds(threshold=config.clear_speech)
        for code in guess.languages:
            self._seconds[code] += probability(code) * (seconds + 0.01) * (1 - guess.no_speech)
        known = [max(self._seconds, key=self._seconds.__getitem__), *self._established]
        likeliest = max(guess.languages, key=probability)
        is_clear = probability(likeliest) >= config.likely and seconds >= config.min_speech
        if (
            is_clear
            and likeliest not in self._established
            and (likeliest in known or max(map(probability, known)) < config.ruled_out)
        ):
            self._established.append(likeliest)
        return max([*known, *self._established], key=probability)
