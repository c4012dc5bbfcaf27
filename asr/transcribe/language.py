"""Follows a recording's language from window to window."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from asr.audio.windows import CLEAR_SPEECH, Window
from asr.judge.decoded import LanguageGuess
from asr.transcribe.options import Options

MIN_SPEECH = 1.2  # seconds of clear speech; less names no language reliably, and noise gets a random one
# Accents mislead, so a new language needs the first probability, while those met so far fall below the second.
LIKELY, RULED_OUT = 0.8, 0.05
AMPLE_SPEECH = 3.0  # seconds; a detector is too sure of less, so `RULED_OUT` falls with the square of it
ENGLISH_ODDS = 2.5  # English with an accent or an echo is taken for another language far more often than the reverse
LAST_ODDS = 4.0  # for the language of the last clear window, since people seldom switch for a few words


def asked_languages(options: Options, check: Callable[[str | None], str | None]) -> tuple[str | None, set[str]]:
    """The code of the language, or None if it is to be detected; and the codes, if any, to detect it among."""
    possible = set(filter(None, map(check, options.languages)))
    unstated = None if not possible else options.languages[0] if len(possible) == 1 else "auto"
    return check(options.language or unstated), possible


@dataclass
class LanguageTracker:
    """The languages that one recording has held so far. It is slow to take up another."""

    seconds: dict[str, float] = field(default_factory=dict)  # of clear speech, shared out by probability
    established: list[str] = field(default_factory=list)  # the one that was last heard clearly comes last

    def copy(self) -> "LanguageTracker":
        return LanguageTracker(self.seconds.copy(), self.established.copy())

    def bears_out(self, guess: LanguageGuess, language: str) -> bool:
        """Whether the guess leaves little doubt of that language, given those that the recording has held."""
        odds = dict.fromkeys(self.established, LAST_ODDS)
        odds["en"] = ENGLISH_ODDS * odds.get("en", 1.0)
        weights = {code: probability * odds.get(code, 1.0) for code, probability in guess.languages.items()}
        return weights.get(language, 0.0) >= LIKELY * sum(weights.values())

    def choose(self, guess: LanguageGuess, window: Window, possible: Collection[str | None] = ()) -> str | None:
        """The language to decode the next window in, of the `possible` ones if any are given."""
        if not (languages := _among(guess.languages, possible) if possible else guess.languages):
            return None
        languages = defaultdict(float, languages)  # another model may have heard one that this model lacks
        seconds, probability = window.speech_seconds(threshold=CLEAR_SPEECH), languages.__getitem__
        for code in languages:
            weight = (ENGLISH_ODDS if code == "en" else 1.0) * (seconds + 0.01) * (1 - (guess.no_speech or 0.0))
            self.seconds[code] = self.seconds.get(code, 0.0) + weight * probability(code)
        known, likeliest = (
            [max(self.seconds, key=self.seconds.__getitem__), *self.established],
            max(languages, key=probability),
        )
        ruled_out = RULED_OUT * min(1.0, seconds / AMPLE_SPEECH) ** 2
        is_clear = probability(likeliest) >= LIKELY and seconds >= MIN_SPEECH
        if is_clear and (likeliest in known or max(map(probability, known)) < ruled_out):
            self.established = [*(code for code in self.established if code != likeliest), likeliest]
            return likeliest
        return max(known, key=lambda code: probability(code) * (LAST_ODDS if [code] == self.established[-1:] else 1.0))


def _among(languages: Mapping[str, float], possible: Collection[str | None]) -> dict[str, float]:
    weights = {code: probability + 1e-30 for code, probability in languages.items() if code in possible}
    return {code: weight / sum(weights.values()) for code, weight in weights.items()}
