"""Follows a recording's language from window to window."""

from collections import defaultdict, deque
from collections.abc import Collection
from dataclasses import dataclass, replace

from asr.audio import Samples
from asr.audio.windows import FRAME_SECONDS, Window
from asr.families.base.model import LanguageGuess


@dataclass(frozen=True)
class LanguageConfig:
    clear_speech: float = 0.9  # VAD probability; noise that barely passes for speech gets a random language
    min_speech: float = 1.2  # seconds of it; less names no language reliably
    # Accents mislead, so a new language needs this probability, while those met so far fall below the second.
    likely: float = 0.8
    ruled_out: float = 0.05
    ample_speech: float = 3.0  # seconds; a detector is too sure of less, so `ruled_out` falls with the square of it
    # Prior odds. English with an accent or an echo is taken for another language far more often than the reverse.
    english: float = 2.5
    neighbour: float = 4.0  # for the language of the nearest clear window, since people seldom switch for a few words
    remembered: int = 256  # clear windows; more than are decoded out of order


class LanguageTracker:
    """The languages that one recording has held so far. It is slow to take up another."""

    def __init__(self, config: LanguageConfig = LanguageConfig()) -> None:
        self._config = config
        self._seconds = defaultdict[str, float](float)  # of clear speech, shared out by probability
        self._established: list[str] = []
        self._clear = deque[tuple[float, float, str]](maxlen=config.remembered)  # start, end, language; newest first
        self.example: Samples | None = None  # a few seconds of the recording, in the language that was asked for

    def choose(self, guess: LanguageGuess, window: Window) -> str:
        config, probability = self._config, guess.languages.__getitem__
        seconds = window.speech_seconds(threshold=config.clear_speech)
        for code in guess.languages:
            prior = config.english if code == "en" else 1.0
            self._seconds[code] += prior * probability(code) * (seconds + 0.01) * (1 - (guess.no_speech or 0.0))
        known = [max(self._seconds, key=self._seconds.__getitem__), *self._established]
        likeliest = max(guess.languages, key=probability)
        is_clear = probability(likeliest) >= config.likely and seconds >= config.min_speech
        ruled_out = config.ruled_out * min(1.0, seconds / config.ample_speech) ** 2
        start, end = window.start, window.start + len(window.speech) * FRAME_SECONDS
        if is_clear and (likeliest in known or max(map(probability, known)) < ruled_out):
            self._established += [likeliest] * (likeliest not in self._established)
            self._clear.appendleft((start, end, likeliest))
            return likeliest
        *_, nearest = min(self._clear, key=lambda each: max(each[0] - end, start - each[1], 0), default=(0, 0, ""))
        return max(known, key=lambda code: probability(code) * (config.neighbour if code == nearest else 1.0))


def among(guess: LanguageGuess, possible: Collection[str | None]) -> LanguageGuess:
    """Given that the language is one of those."""
    weights = {code: probability + 1e-30 for code, probability in guess.languages.items() if code in possible}
    return replace(guess, languages={code: weight / sum(weights.values()) for code, weight in weights.items()})
