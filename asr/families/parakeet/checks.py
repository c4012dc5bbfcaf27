"""Parakeet's own checks.

Its encoder alone settles what is written. It can take a whole window for silence, and no search then finds the words.
Penalising the blank only invents text. But a small change to what it hears around the speech often tips it back.
"""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from asr.align.words import WordTokens
from asr.audio.windows import CLEAR_SPEECH, SPEECH_THRESHOLD
from asr.judge.decoded import Decoded
from asr.judge.language import is_foreign
from asr.judge.verdict import Accept, Check, Retry, Verdict, Way
from asr.text.normalise import fold

MIN_WORD_SPEECH = 0.2  # seconds of clear speech: a short word
TRIM_MARGIN = 0.05  # seconds that are kept around the speech

MIN_TAIL_WORD_SECONDS = 0.1  # of speech; real words have more, on average
DOUBTFUL = 0.5  # probability of the first token of the first invented word
INVENTED = 0.3  # and the geometric mean of that over all of them; a faint word that the VAD missed is surer


def taken_for_silence(decoded: Decoded) -> Iterator[Verdict]:
    window = decoded.window
    if decoded.words or is_foreign(decoded) or window.speech_seconds(threshold=CLEAR_SPEECH) < MIN_WORD_SPEECH:
        return
    if (trimmed := window.trimmed(TRIM_MARGIN)).seconds < window.seconds:
        yield Retry([trimmed], Way("trimmed"))


def stuck(decoded: Decoded) -> Iterator[Verdict]:
    """It can write one word again and again at a single frame, with high confidence, until the search moves it on."""
    peaks, kept = decoded.hypothesis.times.peaks, list[WordTokens]()
    for _, group in groupby(decoded.words, lambda word: fold(word.text)):
        run = list(group)
        frames = Counter(peaks[word.first] for word in run)
        kept += [word for word in run if frames[peaks[word.first]] == 1] or run[-1:]
    if len(kept) < len(decoded.words):
        yield Accept(decoded.keeping([place for word in kept for place in range(word.first, word.end)]))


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
    "taken for silence": taken_for_silence,
    "stuck": stuck,
    "invented tail": invented_tail,
}
