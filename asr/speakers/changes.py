"""Finds a change of speaker inside a phrase, where a quick turn left neither a pause nor a full stop."""

from collections.abc import Sequence

import numpy as np

from asr.speakers.phrases import Embedded, TimedWord, seconds_of, unit

_MIN_SIDE = 0.5  # seconds of words
_SAME_VOICE = 0.55  # the least cosine between two sides; it may err on the high side, as clustering joins them again


def split_at_change(phrase: Embedded, words: Sequence[TimedWord]) -> list[Embedded]:
    """The phrase, or its two sides. Each is embedded as the mean of its words, so it costs no further pass."""
    seconds = np.array([word.end - word.start for word in words], np.float32)
    elapsed, sums = seconds.cumsum(), (seconds[:, None] * phrase.words).cumsum(0)
    before, after = unit(sums), unit(sums[-1] - sums)
    cosines = np.where(np.minimum(elapsed, elapsed[-1] - elapsed) > _MIN_SIDE, (before * after).sum(1), 1)
    if cosines[last := int(cosines.argmin())] >= _SAME_VOICE:
        return [phrase]
    sides = (before[last], slice(last + 1)), (after[last], slice(last + 1, None))
    return [Embedded(mean.astype(np.float16), phrase.words[side], seconds_of(words[side])) for mean, side in sides]
