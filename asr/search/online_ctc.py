"""CTC's prefix scores for one hypothesis, over frames that are still coming. Shapes: T frames, V vocabulary."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.float64]
_CLEARLY = 1.0  # nats


class CtcPrefix:
    """As in `ctc_prefix.py`. The empty hypothesis has the blank for its last token."""

    def __init__(self, token: int, blank: int) -> None:
        self._token, self._blank = token, blank
        self._ready = np.zeros(0)  # [T]: that the frames before each spell all but the last token
        # [T + 1]: that the first t frames spell the hypothesis, and end in a blank or in any way.
        self._in_blank = self._spelled = np.zeros(1)
        self.spike = 0  # where that token most likely begins

    def extend(self, scores: Scores, parent: Self | None) -> None:
        """To all the log-probabilities [T, V] so far. Without its `parent`, the last token is taken to have begun."""
        own = scores[:, self._token]
        if self._token == self._blank:
            self._in_blank = self._spelled = np.append(0.0, own.cumsum())
            return
        if parent:
            self._ready = (parent._in_blank if parent._token == self._token else parent._spelled)[:-1]
        ready = np.pad(self._ready, (0, len(own) - len(self._ready)), constant_values=-np.inf)
        in_token = _absorb(ready, own)
        self._in_blank = _absorb(in_token[:-1], scores[:, self._blank])
        self._spelled, self.spike = np.logaddexp(self._in_blank, in_token), int(np.argmax(ready + own))

    def whole(self, slack: int) -> float:
        """log P(the frames spell just this hypothesis), where up to `slack` of the last may hold anything."""
        return float(self._spelled[-1 - slack :].max())

    def is_left_by(self, frame: int) -> bool:
        """Whether a further token has clearly begun before that frame."""
        return frame > self.spike and self._spelled[frame] < self._spelled[: frame + 1].max() - _CLEARLY

    def followed(self, scores: Scores) -> Scores:
        """[V]: log P(the labelling begins with this hypothesis and that token)."""
        ready = self._spelled[:-1]
        frames = np.flatnonzero(ready > ready.max() - 30)  # the others add nothing
        totals = np.logaddexp.reduce(ready[frames, None] + scores[frames], initial=-np.inf)
        totals[self._token] = np.logaddexp.reduce(self._in_blank[:-1] + scores[:, self._token])  # needs a blank between
        return totals


def _absorb(arriving: Scores, emissions: Scores) -> Scores:
    """Solves r[t + 1] = logaddexp(r[t], arriving[t]) + emissions[t], from r[0] = -inf."""
    sums = emissions.cumsum()
    return np.append(-np.inf, sums + np.logaddexp.accumulate(arriving - (sums - emissions)))
