"""Parakeet's own checks.

Its encoder alone settles what is written. It can take a whole window for silence, or for another language, and no
search then finds the words. Penalising the blank only invents text. But a small change to what it hears around the
speech often tips it back.
"""

import math
from collections.abc import Iterator

import numpy as np

from asr.audio import SAMPLE_RATE
from asr.audio.windows import CLEAR_SPEECH, SPEECH_THRESHOLD
from asr.judge.decoded import Decoded
from asr.judge.verdict import Accept, Check, Retry, Verdict, Way

MIN_WORD_SPEECH = 0.2  # seconds of clear speech: a short word
TRIM_MARGIN = 0.05  # seconds that are kept around the speech
PAD_SECONDS, PAD_LEVEL = 0.32, 0.03  # of the window's own level; digital silence would skew the normalisation

WRONG_LANGUAGE = 0.02  # probability of the asked language, given the text; a word or two leave it near 0.04
MIN_KEPT = 0.5  # of the first text's length; a shorter text in the right language has lost words

MIN_TAIL_WORD_SECONDS = 0.1  # of speech; real words have more, on average
DOUBTFUL = 0.5  # probability of the first token of the first invented word
INVENTED = 0.3  # and the geometric mean of that over all of them; a faint word that the VAD missed is surer


def taken_for_silence(decoded: Decoded) -> Iterator[Verdict]:
    window = decoded.window
    if decoded.words or window.speech_seconds(threshold=CLEAR_SPEECH) < MIN_WORD_SPEECH:
        return
    if (trimmed := window.trimmed(TRIM_MARGIN)).seconds < window.seconds:
        yield Retry([trimmed], Way("trimmed"))


def wrong_language(decoded: Decoded) -> Iterator[Verdict]:
    """It is tried again amid faint noise. The first text stays, unless the second is whole and in the language."""
    first, languages = decoded.previous, decoded.guess.languages
    if first and _is_foreign(first):
        is_right = languages[decoded.language or ""] == max(languages.values())
        yield Accept(decoded if is_right and len(decoded.text) >= MIN_KEPT * len(first.text) else first)
    elif _is_foreign(decoded):
        noise = np.random.default_rng(0).standard_normal(round(PAD_SECONDS * SAMPLE_RATE), np.float32)
        yield Retry([decoded.window], Way("padded", noise * np.float32(PAD_LEVEL * decoded.window.samples.std())))


def invented_tail(decoded: Decoded) -> Iterator[Verdict]:
    """Where speech breaks off, a transducer may finish the sentence by itself, at the last frames."""
    words, scores, peaks = decoded.words, decoded.hypothesis.scores, decoded.hypothesis.times.peaks
    for place, word in enumerate(words[1:], start=1):
        tail = [scores[each.first] for each in words[place:]]
        if tail[0] < math.log(DOUBTFUL) and sum(tail) / len(tail) < math.log(INVENTED):
            left = decoded.window.speech_seconds(peaks[word.first], threshold=SPEECH_THRESHOLD)
            if left < MIN_TAIL_WORD_SECONDS * len(tail):
                yield Accept(decoded.keeping(range(word.first)))


CHECKS: dict[str, Check] = {
    "wrong language": wrong_language,
    "taken for silence": taken_for_silence,
    "invented tail": invented_tail,
}


def _is_foreign(decoded: Decoded) -> bool:
    probability = decoded.guess.languages.get(decoded.language or "", 1.0)
    return decoded.is_language_asked and bool(decoded.words) and probability < WRONG_LANGUAGE
