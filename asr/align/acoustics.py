"""How well each stretch of a window fits each letter, or a pause. Shapes: T hops, C classes of `align/letters.py`."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from asr.align.letters import HOP_SECONDS, SILENCE, letter_features, likelihood_ratios
from asr.align.pauses import Span
from asr.audio.windows import FRAME_SECONDS, Window

Scores = NDArray[np.float64]

_CERTAIN = 1e3  # nats for each hop, which nothing else outweighs

_MIN_RATIO = 0.02  # added to each likelihood ratio, so that a silent or a misheard letter costs only 4 nats
_VAD_WEIGHT = 0.6  # of the VAD's log-odds of a pause; it tells noise from speech, and the letters often cannot
_VAD_FLOOR = 0.007  # added to its probabilities, which bounds those odds at 5 nats


def running_scores(window: Window, empty: Sequence[Span] = ()) -> Scores:
    """[C + 1, T + 1] in nats. A class scores its value at the end of a stretch, less that at the start.

    `SILENCE` stands for any pause. The `empty` spans count as pauses, since none of the words lies in them.
    """
    scores = (likelihood_ratios(letter_features(window.samples)) + _MIN_RATIO).log().T.double().numpy()
    times = (np.arange(scores.shape[1]) + 0.5) * HOP_SECONDS
    speech = np.interp(times, (np.arange(len(window.speech)) + 0.5) * FRAME_SECONDS, window.speech)
    scores[SILENCE] += _VAD_WEIGHT * np.log((1 - speech + _VAD_FLOOR) / (speech + _VAD_FLOOR))
    for start, end in empty:
        scores[SILENCE, (start <= times) & (times < end)] = _CERTAIN
    sums = np.zeros((len(scores), len(times) + 1))
    np.cumsum(scores, 1, out=sums[:, 1:])
    return sums
